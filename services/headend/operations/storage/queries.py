"""Reading operations and their responses."""

import grpc
from sqlalchemy import ColumnElement, Connection, func, or_, select

from headend.operations.envelopes import Event
from headend.operations.protocol import Lane, State, is_one_line
from headend.operations.storage.records import Operation, OperationSummary
from headend.operations.storage.rows import event_from, operation_from, summary_from
from headend.operations.storage.tables import OPERATION, RESPONSE
from headend.rpc.refusal import RefusalError
from headend.serving.filters import TEXT, Term, parse_filter
from headend.serving.paging import key_after, page_size, page_token

DEFAULT_PAGE, LARGEST_PAGE = 100, 500

_OP = OPERATION.c
_FIELDS = {TEXT: None, "id": None, "source": None, "event_type": None, "state": [state.value for state in State]}
_LISTED = [column for column in _OP if column.name not in ("context", "data", "notes", "fingerprint")]


def find(sql: Connection, request_id: str, source: str | None) -> Operation:
    """Returns the operation with this id. Raises RefusalError if there is none, or several and no `source`."""
    wanted = [_OP.id == request_id] + ([] if source is None else [_OP.source == source])
    rows = (
        [] if not is_one_line(f"{request_id}{source}") else sql.execute(select(OPERATION).where(*wanted).limit(2)).all()
    )
    if not rows:
        raise RefusalError(grpc.StatusCode.NOT_FOUND, f"there is no operation with the id {request_id!r}")
    if len(rows) > 1:
        message = f"more than one source has used the id {request_id!r}, such as {rows[0].source!r}: name the source"
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message)
    return operation_from(rows[0])


def events_of(sql: Connection, operation: Operation, after: int = 0) -> list[Event]:
    """Returns an operation's responses in order, from the one that follows the sequence `after`."""
    its = select(RESPONSE).where(RESPONSE.c.operation == operation.number, RESPONSE.c.sequence > after)
    return [event_from(operation, response) for response in sql.execute(its.order_by(RESPONSE.c.sequence))]


def page(sql: Connection, asked_size: int, token: str, filter_text: str) -> tuple[list[OperationSummary], str]:
    """Returns one page of operations, newest first, and the next page's token."""
    size = page_size(asked_size, DEFAULT_PAGE, LARGEST_PAGE)
    wanted = list(map(_condition, parse_filter(filter_text, _FIELDS)))
    if (last := key_after(token, filter_text)).isdecimal():
        wanted.append(_OP.number < int(last[:18]))
    rows = sql.execute(select(*_LISTED).where(*wanted).order_by(_OP.number.desc()).limit(size + 1)).all()
    next_token = page_token(str(rows[size - 1].number), filter_text) if len(rows) > size else ""
    return list(map(summary_from, rows[:size])), next_token


def _condition(term: Term) -> ColumnElement[bool]:
    """A bare word is looked for, in any case, in the id, the source and the type."""
    if term.field == TEXT:
        anywhere = term._replace(pieces=("", *(term.pieces or [term.value]), "")).like()
        return or_(*(column.ilike(anywhere, escape="\\") for column in (_OP.id, _OP.source, _OP.event_type)))
    return _OP[term.field].like(term.like(), escape="\\") if term.is_pattern else _OP[term.field] == term.value


def count_open(sql: Connection, lane: Lane) -> int:
    return sql.execute(select(func.count()).where(_OP.lane == lane.value, _OP.due_time.is_not(None))).scalar_one()

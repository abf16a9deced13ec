"""Every change to an operation, each in one transaction with the responses that tell of it.

An operation's row is locked for each change, and a worker's change needs the latest lease. So responses have no gap and
no twin, and there is exactly one ending.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Row, bindparam, select

from headend.operations.data import Terms
from headend.operations.engine.handler import Lane, handler_for
from headend.operations.engine.results import Change, canceled, failed, storable
from headend.operations.envelopes import key_of
from headend.operations.errors import OperationError, our_fault
from headend.operations.protocol import (
    ACKNOWLEDGE,
    NEXT,
    PERCENT,
    Json,
    Request,
    Response,
    State,
    dumps,
    is_muted,
    loads,
)
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.tables import OPERATION, PUSH, RESPONSE
from headend.sql.bulk import insert_new
from headend.sql.database import Database, DatabaseDownError
from headend.telemetry.spans import onward, span
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

KEEP_SECONDS = 30 * 86_400
_AT_ONCE = 1_000
_RETRY_SECONDS = 0.5

T = TypeVar("T")
OperationRow = Row[Any]

_OP = OPERATION.c
_LOCK = select(OPERATION).where(_OP.number == bindparam("key")).with_for_update()
_UPDATE = OPERATION.update().where(_OP.number == bindparam("key")).returning(OPERATION)
_DUE = (
    select(OPERATION)
    .where(_OP.lane == bindparam("lane"), _OP.due_time <= bindparam("now"))
    .order_by(_OP.due_time)
    .limit(bindparam("most"))
)
_CLAIM = _DUE.with_for_update(skip_locked=True)
_NEW = {"notes": "{}", "state": State.QUEUED.value, "cancel_requested": False, "detail": "", "failure_code": ""}
_NEW |= dict.fromkeys(("lease", "setbacks", "sequence", "percent"), 0)


class LeaseLostError(Exception):
    """Another worker has the operation, or it has ended."""


class Accepted(NamedTuple):
    row: OperationRow
    duplicate: bool


@dataclass(frozen=True, slots=True)
class Lease:
    row: OperationRow  # as it was claimed
    notes: Json
    told: list[Response] = field(default_factory=list)  # in this run, whether they are stored yet or not

    @property
    def key(self) -> str:
        return key_of(self.row.source, self.row.id)


class OperationStore:
    def __init__(self, database: Database, outbox: Outbox, trace_url: str = "") -> None:
        self.database = database
        self.trace_url = trace_url
        self._outbox = outbox
        self._listeners: set[asyncio.Event] = set()

    @contextmanager
    def changes(self) -> Iterator[asyncio.Event]:
        """An event that this process's writes set. Those of other processes must be polled for."""
        self._listeners.add(event := asyncio.Event())
        try:
            yield event
        finally:
            self._listeners.discard(event)

    async def write(self, work: Callable[[Connection], T]) -> T:
        result = await self.database.write(work)
        for event in self._listeners:
            event.set()
        return result

    async def accept(self, requests: Sequence[tuple[Request, str]]) -> list[Accepted]:
        """Each comes with its caller's traceparent, or with none. All are stored, or none."""
        traced = [(request, _begin_trace(request, parent)) for request, parent in requests]
        return await self.write(lambda sql: self._accept(sql, traced)) if traced else []

    async def claim(self, places: Mapping[Lane, int], seconds: float) -> list[Lease]:
        wanted = [{"lane": lane.value, "now": time.time(), "most": most} for lane, most in places.items() if most]

        def take(sql: Connection) -> list[Lease]:
            return [_lease(sql, row, seconds) for each in wanted for row in sql.execute(_CLAIM, each).all()]

        # Looking first keeps an idle worker from writing.
        if await self.database.read(lambda sql: any(sql.execute(_DUE, each | {"most": 1}).all() for each in wanted)):
            return await self.write(take)
        return []

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[OperationRow | None]:
        """None for each that is lost."""

        def extend(sql: Connection, lease: Lease) -> OperationRow | None:
            mine = (_OP.lease == lease.row.lease) & (_OP.state == State.RUNNING.value)
            return sql.execute(
                _UPDATE.where(mine), {"key": lease.row.number, "due_time": time.time() + seconds}
            ).first()

        return await self.database.write(lambda sql: [extend(sql, lease) for lease in leases])

    async def record(self, lease: Lease, change: Change) -> None:
        """Stores the change, after what the lease has told and is not stored yet. Raises LeaseLostError.

        It waits for a database that is down: hours of work must not be lost to a restart of it.
        """
        notes, told = dumps(lease.notes), list(lease.told)

        def work(sql: Connection) -> None:
            row = sql.execute(_LOCK, {"key": lease.row.number}).first()
            if row is None or row.lease != lease.row.lease or row.state != State.RUNNING:
                raise LeaseLostError
            lets_go = change.state in (State.QUEUED, State.WAITING)
            made = canceled(row.event_type) if lets_go and row.cancel_requested else change
            owed = told[row.sequence - lease.row.sequence :]  # under a lease, nobody else adds a response
            percent = made.percent or max([row.percent, *(each.data.get(PERCENT, 0) for each in owed)])
            self._change(sql, row, replace(made, responses=[*owed, *made.responses], percent=percent), notes)

        while True:
            with suppress(DatabaseDownError):
                return await self.write(work)
            await asyncio.sleep(_RETRY_SECONDS)

    async def cancel(self, number: int) -> OperationRow:
        """What runs is only marked: its worker stops the work first, and then ends it."""

        def work(sql: Connection) -> OperationRow:
            row = sql.execute(_LOCK, {"key": number}).one()
            if State(row.state).final:
                return row
            row = sql.execute(_UPDATE, {"key": number, "cancel_requested": True}).one()
            return row if row.state == State.RUNNING else self._change(sql, row, canceled(row.event_type))

        return await self.write(work)

    async def forget_old(self) -> bool:
        """True if there may be more."""

        def work(sql: Connection) -> bool:
            old = select(_OP.number).where(_OP.end_time < time.time() - KEEP_SECONDS).limit(_AT_ONCE)
            numbers = sql.scalars(old).all()
            for column in (PUSH.c.operation, RESPONSE.c.operation, _OP.number) if numbers else ():
                sql.execute(column.table.delete().where(column.in_(numbers)))
            return len(numbers) == _AT_ONCE

        return await self.database.write(work)

    def _accept(self, sql: Connection, requests: Sequence[tuple[Request, str]]) -> list[Accepted]:
        """In a few statements however many there are, since leases cannot be renewed meanwhile."""
        arrivals: dict[tuple[str, str], tuple[Json, list[Response]]] = {}
        for request, traceparent in requests:
            if (name := (request.source, request.id)) not in arrivals:
                arrivals[name] = _arrival(request, traceparent, self.trace_url)
        inserted = sql.execute(insert_new(sql, OPERATION).returning(OPERATION), [row for row, _ in arrivals.values()])
        new = {(row.source, row.id): row for row in inserted}
        self._outbox.respond(sql, [(row, arrivals[name][1]) for name, row in new.items()], time.time())
        rows, ids = dict(new), [request_id for source, request_id in arrivals.keys() - new]
        for start in range(0, len(ids), _AT_ONCE):
            known = sql.execute(select(OPERATION).where(_OP.id.in_(ids[start : start + _AT_ONCE])))
            rows |= {(row.source, row.id): row for row in known}
        names = [(request.source, request.id) for request, _ in requests]
        return [Accepted(rows[name], new.pop(name, None) is None) for name in names]

    def _change(self, sql: Connection, row: OperationRow, change: Change, notes: str | None = None) -> OperationRow:
        responses = [response for response in change.responses if not is_muted(response, row.context)]
        columns = ({} if notes is None else {"notes": notes}) | _columns(State(row.state), change)
        row = sql.execute(_UPDATE, {"key": row.number, "sequence": row.sequence + len(responses), **columns}).one()
        self._outbox.respond(sql, [(row, responses)] if responses else [], time.time())
        return row


def _arrival(request: Request, traceparent: str, trace_url: str) -> tuple[Json, list[Response]]:
    """A new operation's row, and its first responses."""
    now, refusal = time.time(), None
    row = {name: getattr(request, name) for name in ("id", "source", "event_type", "data_version", "subject")}
    row |= {"context": dumps(request.context or {}), "data": dumps(request.data), "traceparent": traceparent}
    row |= _NEW | {"lane": Lane.SHORT.value, "due_time": now, "create_time": now, "end_time": None}
    responses = [Response(ACKNOWLEDGE, {"eventType": request.event_type})]
    try:
        handler = handler_for(request.event_type, request.data_version)
        Terms.read(request.data)
        handler.data.read(request.data)
        row["lane"] = handler.lane.value
        responses += [Response(f"{handler.family}.dispatched", {})] if handler.dispatched else []
    except OperationError as error:
        refusal = error
    except Exception:  # on Kafka the same request would come again, and stop every worker in turn
        log.exception("checking the data of %s broke", request.event_type)
        refusal = our_fault()
    if refusal:
        change = failed(SimpleNamespace(**row), refusal, trace_url)
        row |= _columns(State.QUEUED, change)
        responses += change.responses
    return row | {"sequence": len(responses)}, responses


def _columns(state: State, change: Change) -> Json:
    columns: Json = {name: getattr(change, name) for name in ("due_time", "percent", "failure_code", "setbacks")}
    columns["detail"] = change.detail and storable(change.detail)
    columns = {name: value for name, value in columns.items() if value is not None}
    if change.state:
        if change.state not in NEXT[state]:
            raise ValueError(f"an operation cannot go from {state} to {change.state}")
        columns["state"] = change.state.value
        if change.state.final:
            columns |= {"due_time": None, "end_time": time.time(), "data": "", "notes": "{}"}
    return columns


def _begin_trace(request: Request, parent: str) -> str:
    with span("operations.accept", {TRACEPARENT: parent}, {"headend.request": request.event_type}):
        return onward({})[TRACEPARENT]


def _lease(sql: Connection, row: OperationRow, seconds: float) -> Lease:
    now = time.time()
    columns = {"state": State.RUNNING.value, "lease": row.lease + 1, "due_time": now + seconds}
    columns |= {"setbacks": row.setbacks + (row.state == State.RUNNING), "start_time": row.start_time or now}
    return Lease(sql.execute(_UPDATE, {"key": row.number, **columns}).one(), loads(row.notes))

"""Reads the outbox in pages, and merges its writes by key, so that memory does not grow with the number of writes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgpack
from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, select

from headend.inventory.storage.store import OutboxEntry
from headend.inventory.storage.tables import OUTBOX
from headend.telemetry.trace_context import TraceContext, joined

_PAGE_ROWS = 500
_PAGE_BYTES = 2**20  # the row that crosses it is read whole

_REVISION = OUTBOX.c.revision


def _page(beyond: ColumnElement[bool], *, newest_first: bool) -> Select[Any]:
    order = _REVISION.desc() if newest_first else _REVISION
    sizes = select(_REVISION, func.length(OUTBOX.c.records).label("size")).where(beyond).order_by(order)
    rows = sizes.limit(_PAGE_ROWS).subquery()
    total = func.sum(rows.c.size).over(order_by=rows.c.revision.desc() if newest_first else rows.c.revision)
    starts = select(rows.c.revision, (total - rows.c.size).label("start")).subquery()
    return (
        select(OUTBOX)
        .where(_REVISION.in_(select(starts.c.revision).where(starts.c.start < _PAGE_BYTES)))
        .order_by(order)
    )


SELECT_PAGE_AFTER = _page(bindparam("after") < _REVISION, newest_first=False)
SELECT_PAGE_BEFORE = _page(bindparam("before") > _REVISION, newest_first=True)


class Merged(NamedTuple):
    """Several writes as one: the last value of each key."""

    values: Mapping[str, bytes | None]
    last: OutboxEntry
    writes: int
    trace_context: TraceContext


def entries_after(sql: Connection, revision: int) -> Iterator[OutboxEntry]:
    """Yield the rows that follow the revision, oldest first.

    Use all of them or none, from one snapshot: compaction leaves a key only in the last row that wrote it.
    """
    while page := sql.execute(SELECT_PAGE_AFTER, {"after": revision}).all():
        for row in page:
            records, trace_context = msgpack.unpackb(row.records), msgpack.unpackb(row.trail)
            yield OutboxEntry(row.revision, row.follows, row.write_id, records, trace_context)
        revision = page[-1].revision


def merge(entries: Iterable[OutboxEntry]) -> Merged | None:
    values: dict[str, bytes | None] = {}
    traces: list[TraceContext] = []
    last, writes = None, 0
    for last in entries:
        writes += 1
        values.update(last.records)
        traces.append(last.trace_context)
        if len(traces) > _PAGE_ROWS:
            traces = [joined(traces)]
    return Merged(values, last, writes, joined(traces)) if last else None

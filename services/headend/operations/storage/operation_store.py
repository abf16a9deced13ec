"""Makes every change to an operation, each in one transaction with the responses that report it.

An operation's row is locked for each change, and a worker's change needs the latest lease. So the responses are
numbered with no gap and no duplicate, and exactly one of them is final.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import grpc
from sqlalchemy import Connection, bindparam, select

from headend.operations.protocol import NEXT, PERCENT, Json, Lane, State, dumps, is_muted, loads, storable
from headend.operations.storage.audit_queue import delete_old_records, queue_records
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.queries import count_open
from headend.operations.storage.records import Accepted, Change, Lease, NewOperation, Operation
from headend.operations.storage.rows import operation_from
from headend.operations.storage.tables import OPERATION, PUSH, RESPONSE
from headend.rpc.refusal import RefusalError, exhausted
from headend.sql.bulk import insert_new
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import OnError, retry
from headend.v1.audit_pb2 import AuditRecord

KEEP_SECONDS = 30 * 86_400
MAX_OPEN_PER_LANE = 50_000
_CANCEL = "request.operation.cancel"  # a full queue takes it, since it makes room
_AT_ONCE = 1_000
_RETRY_SECONDS = 0.5

T = TypeVar("T")

_OP = OPERATION.c
_LOCK = select(OPERATION).where(_OP.number == bindparam("key")).with_for_update()
_UPDATE = OPERATION.update().where(_OP.number == bindparam("key")).returning(OPERATION)
_DUE = (
    select(OPERATION)
    .where(_OP.lane == bindparam("lane"), _OP.due_time <= bindparam("now"), _OP.state != bindparam("spared"))
    .order_by(_OP.due_time)
    .limit(bindparam("most"))
)
_CLAIM = _DUE.with_for_update(skip_locked=True)
_NEW = {"notes": "{}", "state": State.QUEUED.value, "cancel_requested": False, "detail": "", "failure_code": ""}
_NEW |= dict.fromkeys(("lease", "setbacks", "sequence", "percent"), 0)


class LeaseLostError(Exception):
    """Another worker has the operation, or it has ended."""


class QueueFullError(RefusalError):
    """A lane holds as many open operations as it may."""

    def __init__(self, lane: Lane) -> None:
        message = f"the {lane} lane holds its limit of {MAX_OPEN_PER_LANE:,} open operations: send again later"
        super().__init__(grpc.StatusCode.RESOURCE_EXHAUSTED, message)


class OperationStore:
    """Stores operations and leases them to workers. Callers decide what a change is, and pass it as a `Change`."""

    def __init__(self, database: Database, outbox: Outbox) -> None:
        self.database = database
        self.full = ""  # why callers may submit nothing for now
        self._outbox = outbox
        self._listeners: set[asyncio.Event] = set()

    @contextmanager
    def changes(self) -> Iterator[asyncio.Event]:
        """Yields an event that each write of this process sets. Writes of other processes must be polled for."""
        self._listeners.add(event := asyncio.Event())
        try:
            yield event
        finally:
            self._listeners.discard(event)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` in a transaction, and then wakes those who wait on `changes`."""
        result = await self.database.write(work)
        for event in self._listeners:
            event.set()
        return result

    def check_room(self) -> None:
        """Raises RefusalError while the outbox is full."""
        if self.full:
            raise exhausted(self.full)

    async def insert(self, operations: Sequence[NewOperation]) -> list[Accepted]:
        """Stores all the operations or none. One whose source and id are known is a duplicate, and changes nothing.

        Raises QueueFullError.
        """
        return await self.write(lambda sql: self._insert(sql, operations)) if operations else []

    async def claim(self, slots: Mapping[Lane, int], seconds: float, *, take_over: bool = True) -> list[Lease]:
        """Leases the operations that have been due longest, up to the number of free slots in each lane.

        Without `take_over`, it leaves those whose lease has run out.
        """
        due = {"now": time.time(), "spared": "" if take_over else State.RUNNING.value}
        wanted = [due | {"lane": lane.value, "most": most} for lane, most in slots.items() if most]

        def take(sql: Connection) -> list[Lease]:
            rows = [row for each in wanted for row in sql.execute(_CLAIM, each).all()]
            return [_lease(sql, operation_from(row), seconds) for row in rows]

        # Reading first keeps an idle worker from writing.
        if await self.database.read(lambda sql: any(sql.execute(_DUE, each | {"most": 1}).all() for each in wanted)):
            return await self.write(take)
        return []

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Operation | None]:
        """Extends the leases, and returns each one's operation, or None where the lease is lost."""

        def extend(sql: Connection, lease: Lease) -> Operation | None:
            update = _UPDATE.where(_OP.lease == lease.operation.lease, _OP.state == State.RUNNING.value)
            row = sql.execute(update, {"key": lease.operation.number, "due_time": time.time() + seconds}).first()
            return operation_from(row) if row else None

        return await self.database.write(lambda sql: [extend(sql, lease) for lease in leases])

    async def save(self, lease: Lease, while_down: OnError | None = None) -> None:
        """Stores the run's notes and new responses, and keeps the lease. Raises LeaseLostError.

        `while_down` gets the error of each try that finds the database down, and may raise it to end the wait.
        """
        await self._record(lease, Change(), Change(), while_down)

    async def release(self, lease: Lease, change: Change, if_canceled: Change) -> None:
        """Ends a run: stores what `save` does, and then `change`. Raises LeaseLostError.

        If `change` leaves the operation open and a cancel was requested meanwhile, `if_canceled` is stored instead.
        """
        await self._record(lease, change, if_canceled if change.state in (State.QUEUED, State.WAITING) else change)

    async def cancel(self, number: int, canceled: Change, audit: AuditRecord | None = None) -> Operation:
        """Ends an open operation with `canceled`. A running one is only marked, since its worker must stop first."""

        def work(sql: Connection) -> Operation:
            operation = operation_from(sql.execute(_LOCK, {"key": number}).one())
            if operation.state.final:
                return operation
            queue_records(sql, [audit] if audit and not operation.cancel_requested else [])
            operation = _update(sql, number, {"cancel_requested": True})
            return operation if operation.state is State.RUNNING else self._change(sql, operation, canceled)

        return await self.write(work)

    async def delete_expired(self) -> bool:
        """Deletes a batch of the operations that ended over `KEEP_SECONDS` ago. Returns whether there may be more."""

        def work(sql: Connection) -> bool:
            old = select(_OP.number).where(_OP.end_time < time.time() - KEEP_SECONDS).limit(_AT_ONCE)
            numbers = sql.scalars(old).all()
            for column in (PUSH.c.operation, RESPONSE.c.operation, _OP.number) if numbers else ():
                sql.execute(column.table.delete().where(column.in_(numbers)))
            delete_old_records(sql)
            return len(numbers) == _AT_ONCE

        return await self.database.write(work)

    async def _record(
        self, lease: Lease, change: Change, if_canceled: Change, while_down: OnError | None = None
    ) -> None:
        """Writes under a lease. It waits for a database that is down, so that a restart loses no hours of work."""
        claimed, notes, responses = lease.operation, dumps(lease.notes), list(lease.responses)

        def work(sql: Connection) -> None:
            row = sql.execute(_LOCK, {"key": claimed.number}).first()
            if row is None or row.lease != claimed.lease or row.state != State.RUNNING:
                raise LeaseLostError
            operation = operation_from(row)
            made = if_canceled if operation.cancel_requested else change
            unstored = responses[operation.sequence - claimed.sequence :]  # under a lease, nobody else adds a response
            percent = made.percent or max([operation.percent, *(each.data.get(PERCENT, 0) for each in unstored)])
            self._change(sql, operation, replace(made, responses=[*unstored, *made.responses], percent=percent), notes)

        await retry(lambda: self.write(work), on=DatabaseDownError, pause=_RETRY_SECONDS, on_error=while_down)

    def _insert(self, sql: Connection, operations: Sequence[NewOperation]) -> list[Accepted]:
        """Takes a few statements however many operations there are, since leases cannot be renewed meanwhile."""
        names = [(each.request.source, each.request.id) for each in operations]
        firsts: dict[tuple[str, str], NewOperation] = {}
        for name, operation in zip(names, operations, strict=True):
            firsts.setdefault(name, operation)
        inserted = sql.execute(insert_new(sql, OPERATION).returning(OPERATION), list(map(_new_row, firsts.values())))
        new = {(row.source, row.id): operation_from(row) for row in inserted}
        _check_queues(sql, list(new.values()))
        answered = [(each, firsts[name].change.responses) for name, each in new.items() if each.sequence]
        self._outbox.respond(sql, answered, time.time())
        queue_records(sql, [audit for name in new if (audit := firsts[name].audit)])
        stored, ids = dict(new), [request_id for source, request_id in firsts.keys() - new]
        for start in range(0, len(ids), _AT_ONCE):
            known = sql.execute(select(OPERATION).where(_OP.id.in_(ids[start : start + _AT_ONCE])))
            stored |= {(row.source, row.id): operation_from(row) for row in known}
        return [Accepted(stored[name], new.pop(name, None) is None) for name in names]

    def _change(self, sql: Connection, operation: Operation, change: Change, notes: str | None = None) -> Operation:
        responses = [response for response in change.responses if not is_muted(response, operation.context)]
        columns = ({} if notes is None else {"notes": notes}) | _columns(operation.state, change)
        operation = _update(sql, operation.number, {"sequence": operation.sequence + len(responses), **columns})
        self._outbox.respond(sql, [(operation, responses)] if responses else [], time.time())
        return operation


def _check_queues(sql: Connection, inserted: Sequence[Operation]) -> None:
    """Refuses work for a lane that was full before it came. So a batch of any size is taken once there is room."""
    added = Counter(each.lane for each in inserted if not each.state.final)
    for lane in {each.lane for each in inserted if not each.state.final and each.event_type != _CANCEL}:
        if count_open(sql, lane) - added[lane] >= MAX_OPEN_PER_LANE:
            raise QueueFullError(lane)


def _update(sql: Connection, number: int, columns: Json) -> Operation:
    return operation_from(sql.execute(_UPDATE, {"key": number, **columns}).one())


def _new_row(new: NewOperation) -> Json:
    request, now = new.request, time.time()
    row = {name: getattr(request, name) for name in ("id", "source", "event_type", "data_version", "subject")}
    row |= {"context": dumps(request.context or {}), "data": dumps(request.data), "traceparent": new.traceparent}
    row["fingerprint"] = new.fingerprint
    row["actor"] = new.audit.actor.SerializeToString() if new.audit else None
    row |= _NEW | {"lane": new.lane.value, "due_time": now, "create_time": now, "end_time": None}
    return row | _columns(State.QUEUED, new.change) | {"sequence": len(new.change.responses)}


def _columns(state: State, change: Change) -> Json:
    """Returns the columns that a change sets. Raises ValueError if `state` cannot lead to the change's state."""
    columns: Json = {"due_time": change.due_time, "percent": change.percent, "failure_code": change.failure_code}
    columns |= {"setbacks": change.failed_attempts, "detail": change.detail and storable(change.detail)}
    columns = {name: value for name, value in columns.items() if value is not None}
    if change.state:
        if change.state not in NEXT[state]:
            raise ValueError(f"an operation cannot go from {state} to {change.state}")
        columns["state"] = change.state.value
        if change.state.final:
            columns |= {"due_time": None, "end_time": time.time(), "data": "", "notes": "{}"}
    return columns


def _lease(sql: Connection, operation: Operation, seconds: float) -> Lease:
    """Leases a locked operation. If it is still running, its last worker crashed, which is a failed attempt."""
    now = time.time()
    start_time, crashed = operation.start_time or now, operation.state is State.RUNNING
    columns = {"state": State.RUNNING.value, "lease": operation.lease + 1, "due_time": now + seconds}
    columns |= {"setbacks": operation.failed_attempts + crashed, "start_time": start_time}
    return Lease(_update(sql, operation.number, columns), start_time, loads(operation.notes))

"""Inventory as a process runs it: the RPCs, the sweep for silent streamers, the relay and the housekeeping."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable
from datetime import timedelta

import grpc
from sqlalchemy import Connection, func, select

from headend.access.keyring import Keyring
from headend.audit.records import KEEP_DAYS
from headend.eventlog.log import EventLog
from headend.inventory.api.rotation import take_due_steps
from headend.inventory.api.servicer import InventoryServicer
from headend.inventory.auth.token_feed import DatabaseTokenFeed
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.heartbeats.pulse import send_pulses
from headend.inventory.heartbeats.reports import Reports
from headend.inventory.metrics import inventory_readings, start_counting
from headend.inventory.outbox.backlog import Backlog
from headend.inventory.outbox.relay import Relay
from headend.inventory.storage.audit_log import forget_records
from headend.inventory.storage.edit_log import forget_old_edits
from headend.inventory.storage.restores import note_restore
from headend.inventory.storage.store import LOCK_CLUSTER, SCHEMA, Store, Write
from headend.inventory.storage.streams import SELECT_GRACE_OVER, STREAMS
from headend.inventory.storage.tables import CLUSTER, METADATA, REQUEST, STREAMER
from headend.serving.service import Health
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.sql.reencryption import Reencryption, require_keys
from headend.tasks.retries import ErrorLog, repeat, retry
from headend.telemetry.metrics import Reading
from headend.v1.inventory_pb2_grpc import add_InventoryServiceServicer_to_server

log = logging.getLogger(__name__)

REMEMBER_REQUESTS_SECONDS = 86_400
_HOUSEKEEPING_SECONDS = 1
_EXPIRE_SECONDS = 3_600
_RETRY_SECONDS = 0.5
# Of one core. It is low because a process that is short of cores is overloaded at a small share.
_BUSY_SHARE = 0.3


class Inventory:
    """Runs one replica of inventory. `restored` says that the operator has just restored its database from a backup."""

    name = "headend.v1.InventoryService"

    def __init__(
        self,
        database: Database,
        events: EventLog,
        timeouts: Timeouts,
        *,
        restored: bool = False,
        keyring: Keyring | None = None,
        archive_grace: timedelta = timedelta(days=1),
        audit_retention: timedelta = timedelta(days=KEEP_DAYS),
    ) -> None:
        self._audit_seconds = audit_retention.total_seconds()
        self._grace_seconds = archive_grace.total_seconds()
        self._restored = restored
        self._operator_problems: list[str] = []
        self._events = events
        self._timeouts = timeouts
        self._store = Store(database)
        self._relay = Relay(self._store, events, timeouts.signal_lost_after, key_file=database.key_file)
        self._reencryption = Reencryption(database, METADATA, "inventory", lambda sql: sql.execute(LOCK_CLUSTER).one())
        self._backlog = Backlog(self._store)
        self._reports = Reports(self._store, timeouts)
        self._token_feed = DatabaseTokenFeed(database, keyring or Keyring())
        self._servicer = InventoryServicer(
            self._store, self._reports, self._relay, self._backlog, self._token_feed, self.health, self._grace_seconds
        )

    def register(self, server: grpc.aio.Server) -> None:
        add_InventoryServiceServicer_to_server(self._servicer, server)

    def health(self) -> Health:
        problems = [
            text
            for text in (self._servicer.why_not, self._reports.database_error, self._relay.cluster_mismatch)
            if text
        ]
        ready = not problems
        if self._backlog.full:
            problems.append(self._backlog.full)
        elif not self._events.reachable:
            problems.append("the event log does not answer: writes are stored, and take effect when it is back")
        if self._events.refusal:
            problems.append(self._events.refusal)
        problems += self._reencryption.problems()
        if self._reports.liveness.braking:
            problems.append("the brake is on: most of the fleet is silent, and is held at signal lost")
        return Health(ready, (*problems, *self._operator_problems))

    def readings(self) -> AsyncIterator[Reading]:
        braking, opened = self._reports.liveness.braking, not self._servicer.why_not
        calls = self._servicer.report_calls
        return inventory_readings(self._store.database, self._relay, braking=braking, opened=opened, report_calls=calls)

    async def run(self) -> None:
        start_counting()
        await self._open()
        async with asyncio.TaskGroup() as tasks:
            for work in (self._relay.run, self._reports.keep_storing, self._sweep, self._housekeep, self._expire):
                tasks.create_task(work())
            tasks.create_task(self._token_feed.run())
            tasks.create_task(repeat(self._forget_audit_records, on=DatabaseDownError, pause=_EXPIRE_SECONDS))
            tasks.create_task(self._reencryption.run())
            tasks.create_task(send_pulses(self._store.database, self._events))
            tasks.create_task(repeat(self._rotate_keys, on=DatabaseDownError, pause=_HOUSEKEEPING_SECONDS))
            tasks.create_task(repeat(self._check_backlog, on=DatabaseDownError, pause=_HOUSEKEEPING_SECONDS))
            tasks.create_task(repeat(self._end_retention_grace, on=DatabaseDownError, pause=_HOUSEKEEPING_SECONDS))

    async def _open(self) -> None:
        """Wait for the database, migrate it and load the tokens. No call is answered before that."""
        log_once = ErrorLog(log, "waiting: %s")

        async def attempt() -> None:
            await self._store.database.write(SCHEMA.migrate)
            # The cluster's row is encrypted first, so it tells whether any is.
            tables = METADATA.sorted_tables if self._store.database.key_file.path else [CLUSTER]
            await self._store.database.read(lambda sql: require_keys(sql, tables))
            if self._restored:
                await self._store.write(note_restore)
            await self._token_feed.refresh()

        def failed(error: Exception) -> None:
            log_once(error)
            self._servicer.why_not = str(error)

        await retry(attempt, on=DatabaseDownError, pause=_RETRY_SECONDS, on_error=failed)
        self._servicer.why_not = ""

    async def _sweep(self) -> None:
        """Look for silent streamers at each interval, and tell liveness how this process spent the time between."""
        busy, waited, interval = False, 0.0, self._timeouts.sweep_interval
        while True:
            start, worked = time.monotonic(), time.process_time()
            sweep = self._reports.sweep(can_act=self._events.reachable, busy=busy, waited=waited)
            waited = await time_awake(sweep, interval)
            await asyncio.sleep(interval)
            busy = time.process_time() - worked > _BUSY_SHARE * (time.monotonic() - start)

    async def _housekeep(self) -> None:
        """Trim the outbox, and refresh the problems that health reports."""
        while True:
            await asyncio.sleep(_HOUSEKEEPING_SECONDS)
            await self._relay.trim()
            with contextlib.suppress(DatabaseDownError):
                self._operator_problems = await self._store.database.read(_operator_problems)

    async def _check_backlog(self) -> None:
        await self._backlog.check(log_reachable=self._events.reachable)

    async def _end_retention_grace(self) -> None:
        await end_retention_grace(self._store, self._grace_seconds)

    async def _rotate_keys(self) -> None:
        """It waits while the log is down, so that streamers do not get several steps of a rotation at once."""
        if self._events.reachable:
            await take_due_steps(self._store)

    async def _forget_audit_records(self) -> None:
        before = self._store.clock() - self._audit_seconds
        while await self._store.database.write(lambda sql: forget_records(sql, before)):
            pass

    async def _expire(self) -> None:
        """Drop old request ids, old edits and the rows of streams that were deleted long ago."""
        await repeat(lambda: self._store.write(_forget_old), on=DatabaseDownError, pause=_EXPIRE_SECONDS)


async def time_awake(work: Awaitable[None], tick: float) -> float:
    """Await `work`, and return for how many seconds the event loop was seen running meanwhile, so not paused."""
    seconds = 0.0

    async def count() -> None:
        nonlocal seconds
        while True:
            start = time.monotonic()
            await asyncio.sleep(tick)
            seconds += min(time.monotonic() - start, 2 * tick)

    counting = asyncio.create_task(count())
    try:
        await work
    finally:
        counting.cancel()
    return seconds


async def end_retention_grace(store: Store, grace_seconds: float) -> None:
    """Let each shortened retention take effect once it has waited out the grace period."""
    due = store.clock() - grace_seconds
    if await store.database.read(lambda sql: sql.execute(SELECT_GRACE_OVER, {"due": due}).first()):
        await store.write(lambda write: STREAMS.end_retention_grace(write, due))


def _forget_old(write: Write) -> None:
    STREAMS.forget_old_deletes(write)
    forget_old_edits(write.sql, write.now)
    write.sql.execute(REQUEST.delete().where(REQUEST.c.create_time < write.now - REMEMBER_REQUESTS_SECONDS))


def _operator_problems(sql: Connection) -> list[str]:
    """Return the problems that only an operator can resolve."""
    problems, columns = [], STREAMER.c
    if names := sql.scalars(select(columns.name).where(columns.duplicated).order_by(columns.name).limit(10)).all():
        problems.append(f"two processes report under one name: {', '.join(names)}")
    if restored := sql.scalar(select(CLUSTER.c.restore_time)):
        unapproved = func.coalesce(columns.cleanup_approve_time, 0) < restored
        if held := sql.scalar(select(func.count()).where(unapproved)):
            problems.append(
                f"the database was restored, so {held} streamers delete no recordings: "
                "bring the settings up to date, then run `headend approve-cleanup --all`"
            )
    return problems

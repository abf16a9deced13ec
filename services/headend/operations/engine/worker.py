"""Takes operations that are due, keeps their leases while they run, and hands them back when the process stops."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headend.operations.engine.run import Run, StopReason
from headend.operations.engine.scratch import own_scratch
from headend.operations.handler import Lane
from headend.operations.job import Dependencies
from headend.operations.storage.records import Lease
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import repeat

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
SHORT_SLOTS = 16
_RENEW_SECONDS = 1.0  # also how soon running work hears that it is canceled
_HAND_BACK_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Capacity:
    """How much a worker runs at once, and its time limits."""

    encodes: int = 1
    transfers: int = 4
    lease_seconds: float = 15.0
    finish_seconds: float = 20.0  # after SIGTERM
    stall_seconds: float = 600.0


class Worker:
    """Runs due operations, as many at once as each lane has slots."""

    def __init__(self, dependencies: Dependencies, capacity: Capacity, scratch: Path) -> None:
        self._dependencies = dependencies
        self._store = dependencies.operations
        self._capacity = capacity
        self._scratch = scratch
        self._runs: dict[Run, asyncio.Task[None]] = {}
        self._claiming = asyncio.Lock()
        self._finishing = False
        self._take_over_from = 0.0
        self.outage = ""  # of the database, as the last search for work found it

    async def run(self) -> None:
        renew_seconds = min(_RENEW_SECONDS, self._capacity.lease_seconds / 4)
        with own_scratch(self._scratch) as scratch:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(
                    repeat(self._renew, on=DatabaseDownError, pause=renew_seconds, on_error=self.note_outage)
                )
                tasks.create_task(repeat(self._check_limits, pause=POLL_SECONDS))
                await self._start_due_operations(tasks, scratch)

    def note_outage(self, _: Exception) -> None:
        """Leave run-out leases alone for the length of one, since their workers could not renew them either."""
        self._take_over_from = time.monotonic() + self._capacity.lease_seconds

    async def finish(self) -> None:
        """Take nothing new, let what runs finish if it can in time, and hand back the rest. `run` must go on."""
        self._finishing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self._capacity.finish_seconds), self._claiming:
                await self._all_ended(None)
        for run in self._runs:
            run.stop(StopReason.HANDED_BACK)
        await self._all_ended(_HAND_BACK_SECONDS)

    async def _all_ended(self, timeout: float | None) -> None:
        if self._runs:
            await asyncio.wait(self._runs.values(), timeout=timeout)

    async def _start_due_operations(self, tasks: asyncio.TaskGroup, scratch: Path) -> None:
        capacity = self._capacity
        slots = Counter({Lane.SHORT: SHORT_SLOTS, Lane.TRANSFER: capacity.transfers, Lane.ENCODE: capacity.encodes})
        with self._store.changes() as changed:
            while not self._finishing:
                changed.clear()
                free = slots - Counter(run.lease.operation.lane for run in self._runs)
                async with self._claiming:
                    for lease in await self._claim(free):
                        run = Run(lease, self._dependencies, scratch)
                        self._runs[run] = tasks.create_task(self._complete(run, changed))
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await changed.wait()

    async def _claim(self, slots: Counter[Lane]) -> list[Lease]:
        try:
            take_over = not self.outage and time.monotonic() >= self._take_over_from
            leases = await self._store.claim(slots, self._capacity.lease_seconds, take_over=take_over)
        except DatabaseDownError as error:
            self.note_outage(error)
            if not self.outage:
                log.warning("operations wait: %s", error)
            self.outage = str(error)
            return []
        if self.outage:
            log.info("the database answers, and operations go on")
        self.outage = ""
        return leases

    async def _complete(self, run: Run, changed: asyncio.Event) -> None:
        try:
            await run.complete()
        finally:
            del self._runs[run]
            changed.set()

    async def _renew(self) -> None:
        """Renews the lease of every run, and stops those that are canceled or have lost theirs."""
        if runs := list(self._runs):
            began = time.monotonic()
            operations = await self._store.renew([run.lease for run in runs], self._capacity.lease_seconds)
            for run, operation in zip(runs, operations, strict=True):
                run.renewed = began
                if operation is None or operation.cancel_requested:
                    run.stop(StopReason.CANCELED if operation else StopReason.LEASE_LOST)

    async def _check_limits(self) -> None:
        """Stops the runs that are past their deadline, have stalled, or have not had their lease renewed in time.

        It is separate from renewing, which can hang on the database, since work must not go on beside a successor's.
        An encode may: it works in its own folder, and checks its lease before it stores each file.
        """
        for run in self._runs:
            run.check_limits(self._capacity.stall_seconds)
            expired = time.monotonic() - run.renewed > self._capacity.lease_seconds
            if expired and run.lease.operation.lane != Lane.ENCODE:
                run.stop(StopReason.HANDED_BACK)

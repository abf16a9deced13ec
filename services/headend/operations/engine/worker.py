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
from headend.sql.database import DatabaseDownError

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25
SHORT_SLOTS = 16
_RENEW_SECONDS = 1.0  # also how soon running work hears that it is canceled
_HAND_BACK_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Capacity:
    encodes: int = 1
    transfers: int = 4
    lease_seconds: float = 15.0
    finish_seconds: float = 20.0  # after SIGTERM
    stall_seconds: float = 600.0


class Worker:
    def __init__(self, dependencies: Dependencies, capacity: Capacity, scratch: Path) -> None:
        self._dependencies = dependencies
        self._store = dependencies.operations
        self._capacity = capacity
        self._scratch = scratch
        self._runs: dict[Run, asyncio.Task[None]] = {}
        self._claiming = asyncio.Lock()
        self._finishing = False
        self.outage = ""  # of the database, as the last look for work found it

    async def run(self) -> None:
        with own_scratch(self._scratch) as scratch:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._renew())
                tasks.create_task(self._watch())
                await self._take(tasks, scratch)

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

    async def _take(self, tasks: asyncio.TaskGroup, scratch: Path) -> None:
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
            leases = await self._store.claim(slots, self._capacity.lease_seconds)
        except DatabaseDownError as error:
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
        seconds = self._capacity.lease_seconds
        while True:
            await asyncio.sleep(min(_RENEW_SECONDS, seconds / 4))
            if runs := list(self._runs):
                asked = time.monotonic()
                with suppress(DatabaseDownError):
                    operations = await self._store.renew([run.lease for run in runs], seconds)
                    for run, operation in zip(runs, operations, strict=True):
                        run.renewed = asked
                        if operation is None or operation.cancel_requested:
                            run.stop(StopReason.CANCELED if operation else StopReason.LEASE_LOST)

    async def _watch(self) -> None:
        """Apart from renewing, which can hang on the database. Work must not go on beside a successor's."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            for run in self._runs:
                run.watch(self._capacity.stall_seconds)
                if time.monotonic() - run.renewed > self._capacity.lease_seconds:
                    run.stop(StopReason.HANDED_BACK)

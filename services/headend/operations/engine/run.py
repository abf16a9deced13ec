"""One run of one operation, from its lease to the change that it leaves in the ledger."""

import asyncio
import logging
import shutil
import time
from enum import Enum, auto
from pathlib import Path

from headend.operations.data import Terms
from headend.operations.engine.handler import handler_for
from headend.operations.engine.job import Dependencies, Job
from headend.operations.engine.outcomes import MAX_SETBACKS, after_failure, after_wait, handed_back
from headend.operations.engine.results import Change, canceled, failed, succeeded
from headend.operations.errors import Code, NotYetError, OperationError, our_fault
from headend.operations.protocol import State, dumps, loads
from headend.operations.storage.operation_store import Lease, LeaseLostError
from headend.sql.database import DatabaseDownError
from headend.telemetry.metrics import OPERATIONS
from headend.telemetry.spans import span
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

# A run that begins at its deadline has this long to take its last look.
_LAST_LOOK_SECONDS = 5.0


class Stop(Enum):
    CANCELED = auto()
    HANDED_BACK = auto()
    LEASE_LOST = auto()
    DEADLINE = auto()
    STALLED = auto()


class Run:
    def __init__(self, lease: Lease, surroundings: Dependencies, scratch: Path) -> None:
        self.lease = lease
        self.renewed = time.monotonic()
        self._surroundings = surroundings
        self._scratch = scratch / f"{lease.key}-{lease.row.lease}"
        self._began = time.time()
        self._deadline = float("inf")
        self._job: Job | None = None
        self._stop = Stop.CANCELED if lease.row.cancel_requested else None
        self._work: asyncio.Task[Change] | None = None

    def stop(self, why: Stop) -> None:
        if self._stop is None or why is Stop.LEASE_LOST:
            if self._work and self._stop is None:
                self._work.cancel()
            self._stop = why

    def watch(self, stall_seconds: float) -> None:
        if time.time() > max(self._deadline, self._began + _LAST_LOOK_SECONDS * (self.lease.row.lease > 1)):
            self.stop(Stop.DEADLINE)
        elif self._job and time.monotonic() - self._job.last_sign > stall_seconds:
            self.stop(Stop.STALLED)

    async def complete(self) -> None:
        row = self.lease.row
        with span("operations.run", {TRACEPARENT: row.traceparent}, {"headend.request": row.event_type}):
            try:
                change = await self._outcome()
                await self._surroundings.ledger.record(self.lease, change)
            except LeaseLostError:
                log.warning("lost the lease of the operation %r", row.id)
                return
            if change.state is State.FAILED:
                log.warning("the operation %r (%s) failed: %r", row.id, row.event_type, change.detail)
            if change.state and change.state.final:
                OPERATIONS.add(1, {"lane": row.lane, "state": change.state.value})

    async def _outcome(self) -> Change:
        row, trace_url = self.lease.row, self._surroundings.ledger.trace_url
        try:
            return await self._attempt()
        except NotYetError as wait:
            return after_wait(row, wait, time.time(), self._deadline, trace_url)
        except OperationError as error:
            return after_failure(row, error, time.time(), self._deadline, trace_url)
        except DatabaseDownError:
            return handed_back(row)
        except LeaseLostError:
            raise
        except Exception:
            log.exception("the handler of %s broke", row.event_type)
            self.lease.notes.clear()  # these may be what broke it, by being no JSON
            self.lease.told.clear()
            return failed(row, our_fault(), trace_url)

    async def _attempt(self) -> Change:
        if self._stop is None:
            self._work = asyncio.create_task(self._handle())
            try:
                await asyncio.wait([self._work])
            finally:
                self._work.cancel()
            # Work that was asked to stop may clean up by failing. It may also have finished first.
            if self._stop is None or not (self._work.cancelled() or self._work.exception()):
                return self._work.result()
        match self._stop:
            case Stop.CANCELED:
                return canceled(self.lease.row.event_type)
            case Stop.HANDED_BACK:
                return handed_back(self.lease.row)
            case Stop.DEADLINE:
                raise OperationError(Code.DEADLINE_EXCEEDED, "the deadline passed before the work was done")
            case Stop.STALLED:
                raise OperationError(Code.STALLED, "the work made no progress")
        raise LeaseLostError

    async def _handle(self) -> Change:
        row = self.lease.row
        if row.setbacks >= MAX_SETBACKS:
            raise OperationError(Code.INTERNAL, f"gave up after {row.setbacks} runs that did not finish")
        handler, given = handler_for(row.event_type, row.data_version), loads(row.data)
        self._deadline = row.start_time + (Terms.read(given).deadline_seconds or handler.deadline_seconds)
        self._job = Job(self.lease, handler, self._surroundings, self._scratch)
        try:
            return succeeded(handler, (await handler.run(handler.data.read(given), self._job)).written())
        except (NotYetError, OperationError):
            dumps(self.lease.notes)  # if they are no JSON, that ends this operation and not the worker
            raise
        finally:
            if self._scratch.exists():
                await asyncio.shield(asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True))

"""Runs an operation's handler once under a lease, and stores the result."""

import asyncio
import logging
import shutil
import time
from enum import Enum, auto
from pathlib import Path

from headend.operations.data import RequestOptions
from headend.operations.engine.results import canceled, failed, succeeded
from headend.operations.engine.retries import MAX_FAILED_ATTEMPTS, after_failure, after_wait, handed_back
from headend.operations.errors import Code, NotYetError, OperationError, internal_error
from headend.operations.handler import handler_for
from headend.operations.job import Dependencies, Job
from headend.operations.protocol import State, dumps, loads
from headend.operations.storage.operation_store import LeaseLostError
from headend.operations.storage.records import Change, Lease
from headend.sql.errors import DatabaseDownError
from headend.tasks.supervision import race
from headend.telemetry.metrics import OPERATIONS
from headend.telemetry.spans import span
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

# A run that begins at its deadline has this long to check for the last time.
_FINAL_CHECK_SECONDS = 5.0


class StopReason(Enum):
    """Why a run was stopped before its handler had ended."""

    CANCELED = auto()
    HANDED_BACK = auto()
    LEASE_LOST = auto()
    DEADLINE = auto()
    STALLED = auto()


class Run:
    """One run of one operation. The worker calls `complete`, and may call `stop` meanwhile."""

    def __init__(self, lease: Lease, dependencies: Dependencies, scratch: Path) -> None:
        self.lease = lease
        self.renewed = time.monotonic()
        self._dependencies = dependencies
        self._scratch = scratch / f"{lease.key}-{lease.operation.lease}"
        self._began = time.time()
        self._deadline = float("inf")
        self._job: Job | None = None
        self._stop = StopReason.CANCELED if lease.operation.cancel_requested else None
        self._stopped = asyncio.Event()
        self._success: Change | None = None

    def stop(self, reason: StopReason) -> None:
        """Cancels the handler. The first reason given decides the result, unless the lease is lost later."""
        if self._stop is None or reason is StopReason.LEASE_LOST:
            self._stop = reason
            self._stopped.set()

    def check_limits(self, stall_seconds: float) -> None:
        """Stops the run if it is past its deadline, or has reported no activity for `stall_seconds`."""
        if time.time() > max(self._deadline, self._began + _FINAL_CHECK_SECONDS * (self.lease.operation.lease > 1)):
            self.stop(StopReason.DEADLINE)
        elif self._job and time.monotonic() - self._job.last_activity > stall_seconds:
            self.stop(StopReason.STALLED)

    async def complete(self) -> None:
        """Runs the handler and stores the result, unless the lease is lost."""
        operation = self.lease.operation
        with span("operations.run", {TRACEPARENT: operation.traceparent}, {"headend.request": operation.event_type}):
            try:
                change = await self._outcome()
                await self._dependencies.operations.release(self.lease, change, canceled(operation.event_type))
            except LeaseLostError:
                log.warning("lost the lease of the operation %r", operation.id)
                return
            if change.state is State.FAILED:
                log.warning("the operation %r (%s) failed: %r", operation.id, operation.event_type, change.detail)
            if change.state and change.state.final:
                OPERATIONS.add(1, {"lane": operation.lane, "state": change.state.value})

    async def _outcome(self) -> Change:
        """Turns whatever the attempt returns or raises into the change to store."""
        operation, trace_url = self.lease.operation, self._dependencies.trace_url
        try:
            return await self._attempt()
        except NotYetError as wait:
            return after_wait(self.lease, wait, time.time(), self._deadline, trace_url)
        except OperationError as error:
            return after_failure(operation, error, time.time(), self._deadline, trace_url)
        except DatabaseDownError:
            return handed_back(operation)
        except LeaseLostError:
            raise
        except Exception:
            log.exception("the handler of %s broke", operation.event_type)
            self.lease.notes.clear()  # these may be what broke it, by being no JSON
            self.lease.responses.clear()
            return failed(operation.event_type, operation.traceparent, internal_error(), trace_url)

    async def _attempt(self) -> Change:
        async def work() -> None:
            try:
                self._success = await self._handle()
            except Exception:
                if self._stop is None:  # work that was asked to stop may clean up by failing
                    raise

        if self._stop is None:
            await race(work(), self._stopped.wait())
        if self._success:  # even if it was asked to stop meanwhile
            return self._success
        match self._stop:
            case StopReason.CANCELED:
                return canceled(self.lease.operation.event_type)
            case StopReason.HANDED_BACK:
                return handed_back(self.lease.operation)
            case StopReason.DEADLINE:
                raise OperationError(Code.DEADLINE_EXCEEDED, "the deadline passed before the work was done")
            case StopReason.STALLED:
                raise OperationError(Code.STALLED, "the work made no progress")
        raise LeaseLostError

    async def _handle(self) -> Change:
        operation = self.lease.operation
        if operation.failed_attempts >= MAX_FAILED_ATTEMPTS:
            raise OperationError(Code.INTERNAL, f"gave up after {operation.failed_attempts} runs that did not finish")
        handler, given = handler_for(operation.event_type, operation.data_version), loads(operation.data)
        self._deadline = self.lease.start_time + (
            RequestOptions.read(given).deadline_seconds or handler.deadline_seconds
        )
        self._job = Job(self.lease, handler, self._dependencies, self._scratch)
        try:
            result = await handler.run(handler.data.read(given), self._job)
            return succeeded(handler, None if result is None else result.written())
        except (NotYetError, OperationError):
            dumps(self.lease.notes)  # if they are no JSON, that ends this operation and not the worker
            raise
        finally:
            if self._scratch.exists():
                await asyncio.shield(asyncio.to_thread(shutil.rmtree, self._scratch, ignore_errors=True))

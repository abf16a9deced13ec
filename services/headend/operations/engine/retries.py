"""Decides what follows a run that did not succeed: the operation waits, is tried again, or fails."""

from headend.operations.engine.results import failed
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.protocol import State
from headend.operations.storage.records import Change, Lease, Operation

MAX_FAILED_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 1.0
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.25, 60.0


def after_failure(operation: Operation, error: OperationError, now: float, deadline: float, trace_url: str) -> Change:
    """Schedules a retry, with a doubling pause, if the error is transient and time and attempts are left.

    Otherwise it fails the operation.
    """
    due_time = now + _FIRST_PAUSE_SECONDS * 2**operation.failed_attempts
    if error.code.transient and operation.failed_attempts + 1 < MAX_FAILED_ATTEMPTS and due_time < deadline:
        detail = f"trying again: {error}"
        return Change(State.WAITING, due_time=due_time, detail=detail, failed_attempts=operation.failed_attempts + 1)
    return failed(operation.event_type, operation.traceparent, error, trace_url)


def after_wait(lease: Lease, wait: NotYetError, now: float, deadline: float, trace_url: str) -> Change:
    """Schedules the next run of a waiting operation, or fails it at its deadline.

    The longer it has waited, the longer the pause, and the last run is at the deadline. The count of failed attempts is
    cleared, or five short outages in the hours of a rehydration would end it.
    """
    operation = lease.operation
    if now >= deadline:
        error = OperationError(Code.DEADLINE_EXCEEDED, f"the deadline passed while waiting for {wait}", wait.details)
        return failed(operation.event_type, operation.traceparent, error, trace_url)
    pause = min(max((now - lease.start_time) / 10, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
    return Change(State.WAITING, due_time=min(now + pause, deadline), detail=f"waiting for {wait}", failed_attempts=0)


def handed_back(operation: Operation) -> Change:
    """Returns an operation to the position in the queue that it had at first."""
    return Change(State.QUEUED, due_time=operation.create_time)

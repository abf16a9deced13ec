"""What becomes of an operation whose run has not succeeded: it waits, is tried again, or fails."""

from headend.operations.engine.results import failed
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.protocol import State
from headend.operations.storage.records import Change, Lease, Operation

MAX_FAILED_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 1.0
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.25, 60.0


def after_failure(operation: Operation, error: OperationError, now: float, deadline: float, trace_url: str) -> Change:
    due_time = now + _FIRST_PAUSE_SECONDS * 2**operation.failed_attempts
    if error.code.transient and operation.failed_attempts + 1 < MAX_FAILED_ATTEMPTS and due_time < deadline:
        detail = f"trying again: {error}"
        return Change(State.WAITING, due_time=due_time, detail=detail, failed_attempts=operation.failed_attempts + 1)
    return failed(operation.event_type, operation.traceparent, error, trace_url)


def after_wait(lease: Lease, wait: NotYetError, now: float, deadline: float, trace_url: str) -> Change:
    """The longer it has waited, the less often it looks. Its last look is at the deadline.

    A look that worked clears the failed_attempts, or five short outages in the hours of a rehydration would end it.
    """
    operation = lease.operation
    if now >= deadline:
        error = OperationError(Code.DEADLINE_EXCEEDED, f"the deadline passed while waiting for {wait}", wait.details)
        return failed(operation.event_type, operation.traceparent, error, trace_url)
    pause = min(max((now - lease.start_time) / 10, _MIN_PAUSE_SECONDS), _MAX_PAUSE_SECONDS)
    return Change(State.WAITING, due_time=min(now + pause, deadline), detail=f"waiting for {wait}", failed_attempts=0)


def handed_back(operation: Operation) -> Change:
    """It goes to the place in the queue that it had at first."""
    return Change(State.QUEUED, due_time=operation.create_time)

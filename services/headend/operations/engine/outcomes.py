"""What becomes of an operation whose run has not succeeded: it waits, is tried again, or fails."""

from typing import Any

from headend.operations.engine.results import Change, failed
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.protocol import State

MAX_SETBACKS = 5
_FIRST_PAUSE_SECONDS = 1.0
_SOONEST_SECONDS, _LATEST_SECONDS = 0.25, 60.0


def after_failure(operation: Any, error: OperationError, now: float, deadline: float, trace_url: str) -> Change:
    due_time = now + _FIRST_PAUSE_SECONDS * 2**operation.setbacks
    if error.code.passing and operation.setbacks + 1 < MAX_SETBACKS and due_time < deadline:
        detail = f"trying again: {error}"
        return Change(State.WAITING, due_time=due_time, detail=detail, setbacks=operation.setbacks + 1)
    return failed(operation, error, trace_url)


def after_wait(operation: Any, wait: NotYetError, now: float, deadline: float, trace_url: str) -> Change:
    """The longer it has waited, the less often it looks. Its last look is at the deadline.

    A look that worked clears the setbacks, or five short outages in the hours of a rehydration would end it.
    """
    if now >= deadline:
        error = OperationError(Code.DEADLINE_EXCEEDED, f"the deadline passed while waiting for {wait}", wait.details)
        return failed(operation, error, trace_url)
    pause = min(max((now - operation.start_time) / 10, _SOONEST_SECONDS), _LATEST_SECONDS)
    return Change(State.WAITING, due_time=min(now + pause, deadline), detail=f"waiting for {wait}", setbacks=0)


def handed_back(operation: Any) -> Change:
    """It goes to the place in the queue that it had at first."""
    return Change(State.QUEUED, due_time=operation.create_time)

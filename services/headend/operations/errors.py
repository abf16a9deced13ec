"""How a handler ends its operation as failed, or leaves it for later."""

from collections.abc import Sequence
from enum import Enum


class Code(Enum):
    """Why an operation failed.

    A failure's `code` is the name in lower case, and its `logEventId` the number. Both are promises.
    """

    INTERNAL = 1000
    UNKNOWN_REQUEST = 1001
    INVALID_DATA = 1002
    NOT_FOUND = 1003
    ALREADY_EXISTS = 1004
    FORBIDDEN = 1005
    CONFLICT = 1006
    UNSUPPORTED = 1007
    UNAVAILABLE = 1008
    DEADLINE_EXCEEDED = 1009
    STALLED = 1010
    BAD_MEDIA = 1011

    @property
    def word(self) -> str:
        return self.name.lower()

    @property
    def transient(self) -> bool:
        """Whether the worker tries again by itself, a few times."""
        return self in (Code.UNAVAILABLE, Code.STALLED)

    @property
    def retryable(self) -> bool:
        """Whether the same request, with a new id, may succeed."""
        return self.transient or self is Code.DEADLINE_EXCEEDED


class OperationError(Exception):
    """Fails an operation.

    The message and the details go to the caller and to read-only operators, so they must hold no secret.
    """

    def __init__(self, code: Code, message: str, details: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.details = details


def internal_error() -> OperationError:
    """Returns the error to report for an unexpected exception, whose own text could quote a secret."""
    return OperationError(Code.INTERNAL, "internal error: the log has the details")


class NotYetError(Exception):
    """The operation waits without holding a worker, and its handler is run again from the top.

    If the deadline comes first, the failure has this message and these details.
    """

    def __init__(self, waiting_for: str, details: Sequence[str] = ()) -> None:
        super().__init__(waiting_for)
        self.details = details

"""How a handler says no: it raises a RefusalError, and the server turns that into a status."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from headend.model.errors import Violation

# A status travels in the trailers, which gRPC caps at 8 KiB.
_MAX_VIOLATIONS = 5
_MAX_TEXT_BYTES = 240

_HTTP_STATUSES = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.FAILED_PRECONDITION: 409,
    grpc.StatusCode.ABORTED: 412,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
    grpc.StatusCode.UNAVAILABLE: 503,
}

T = TypeVar("T")


class RefusalError(Exception):
    """Refuses a call with a gRPC status, whose message is safe to show to the caller."""

    def __init__(self, code: grpc.StatusCode, message: str, violations: Sequence[Violation] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.violations = violations[:_MAX_VIOLATIONS]

    def status(self) -> grpc.Status:
        status = status_pb2.Status(code=self.code.value[0], message=_clip(str(self), 3 * _MAX_TEXT_BYTES))
        if self.violations:
            details = error_details_pb2.BadRequest()
            for violation in self.violations:
                details.field_violations.add(field=_clip(violation.field), description=_clip(violation.message))
            status.details.add().Pack(details)
        return rpc_status.to_status(status)

    def http_status(self, otherwise: int) -> int:
        return _HTTP_STATUSES.get(self.code, otherwise)


def invalid(field: str, message: str) -> RefusalError:
    return bad_request([Violation(field, message)])


def bad_request(violations: Sequence[Violation]) -> RefusalError:
    more = f" (and {len(violations) - 1} more)" if violations[1:] else ""
    message = f"{violations[0].field}: {violations[0].message}{more}"
    return RefusalError(grpc.StatusCode.INVALID_ARGUMENT, message, violations)


def checked(field: str, text: str, valid: Callable[[str], T]) -> T:
    """Return what `valid` makes of a field's text, and turn its ValueError into INVALID_ARGUMENT."""
    try:
        return valid(text)
    except ValueError as error:
        raise invalid(field, str(error)) from None


def denied(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.PERMISSION_DENIED, message)


def exhausted(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message)


def unavailable(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.UNAVAILABLE, message)


def not_found(noun: str, name: str, more: str = "") -> RefusalError:
    return RefusalError(grpc.StatusCode.NOT_FOUND, f"there is no {noun} named {name!r}" + (more and f". {more}"))


def _clip(text: str, size: int = _MAX_TEXT_BYTES) -> str:
    return text.encode()[:size].decode(errors="ignore")

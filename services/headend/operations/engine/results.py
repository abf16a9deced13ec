"""The three ways in which an operation ends, each as its change to the ledger."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headend.operations.engine.handler import Handler, all_handlers
from headend.operations.errors import Code, OperationError
from headend.operations.protocol import FAILURE, MAX_DATA_BYTES, REQUEST, RESPONSE, Json, Response, State, dumps

MAX_MESSAGE_LENGTH = 1_000
_MOST_DETAILS = 20


@dataclass(frozen=True, slots=True)
class Change:
    """What one transaction does to an operation. A field that is None stays as it is."""

    state: State | None = None
    responses: Sequence[Response] = ()
    due_time: float | None = None
    percent: int | None = None
    detail: str | None = None
    failure_code: str | None = None
    setbacks: int | None = None


def succeeded(handler: Handler, data: Json) -> Change:
    """Raises OperationError."""
    if len(dumps(data)) > MAX_DATA_BYTES:
        raise OperationError(Code.UNSUPPORTED, f"the result is larger than the limit of {MAX_DATA_BYTES // 1024} KiB")
    return Change(State.SUCCEEDED, [Response(handler.success, data)], percent=100, detail="")


def canceled(event_type: str) -> Change:
    handler = all_handlers().get(event_type)
    family = handler.family if handler else RESPONSE + event_type.removeprefix(REQUEST)
    return Change(State.CANCELED, [Response(f"{family}.canceled", {})], detail="")


def failed(operation: Any, error: OperationError, trace_url: str) -> Change:
    """`operation` is its row. `trace_url` is empty, or holds `{trace_id}`."""
    handler = all_handlers().get(operation.event_type)
    name, trace_id = handler.name if handler else "", trace_id_in(operation.traceparent)
    data = {
        "code": error.code.word,
        "retryable": error.code.retryable,
        "logEventId": error.code.value,
        "logEventMessage": storable(str(error)),
        "logRecordId": trace_id,
        "logRecordUrl": trace_url.replace("{trace_id}", trace_id),
        "eventHandlerClassName": name,
        "handlerId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"headend:{operation.event_type}")),
        "details": list(map(storable, error.details[:_MOST_DETAILS])),
    }
    return Change(State.FAILED, [Response(FAILURE, data)], detail=str(error), failure_code=error.code.word)


def trace_id_in(traceparent: str) -> str:
    return traceparent[3:35]


def storable(message: str) -> str:
    """It may quote a caller's text, and a database takes neither a NUL nor half a character."""
    return message[:MAX_MESSAGE_LENGTH].replace("\0", "\\0").encode(errors="backslashreplace").decode()

"""Builds the `Change` for each of the three ways in which an operation ends."""

import uuid

from headend.operations.errors import Code, OperationError
from headend.operations.handler import Handler, all_handlers
from headend.operations.protocol import (
    FAILURE,
    MAX_DATA_BYTES,
    REQUEST,
    RESPONSE,
    Json,
    Response,
    State,
    dumps,
    storable,
)
from headend.operations.storage.records import Change

_MAX_DETAILS = 20


def succeeded(handler: Handler, data: Json | None) -> Change:
    """Returns the change that reports a handler's result, if any. Raises OperationError if the result is too large."""
    if len(dumps(data)) > MAX_DATA_BYTES:
        raise OperationError(Code.UNSUPPORTED, f"the result is larger than the limit of {MAX_DATA_BYTES // 1024} KiB")
    responses = [] if data is None else [Response(handler.success, data)]
    return Change(State.SUCCEEDED, responses, percent=100, detail="")


def canceled(event_type: str) -> Change:
    """Returns the change that ends an operation of this type as canceled."""
    handler = all_handlers().get(event_type)
    family = handler.family if handler else RESPONSE + event_type.removeprefix(REQUEST)
    return Change(State.CANCELED, [Response(f"{family}.canceled", {})], detail="")


def failed(event_type: str, traceparent: str, error: OperationError, trace_url: str) -> Change:
    """Returns the change that ends an operation with `error`. `trace_url` is empty, or holds `{trace_id}`."""
    handler = all_handlers().get(event_type)
    name, trace_id = handler.name if handler else "", trace_id_in(traceparent)
    data = {
        "code": error.code.word,
        "retryable": error.code.retryable,
        "logEventId": error.code.value,
        "logEventMessage": storable(str(error)),
        "logRecordId": trace_id,
        "logRecordUrl": trace_url.replace("{trace_id}", trace_id),
        "eventHandlerClassName": name,
        "handlerId": str(uuid.uuid5(uuid.NAMESPACE_URL, f"headend:{event_type}")),
        "details": list(map(storable, error.details[:_MAX_DETAILS])),
    }
    return Change(State.FAILED, [Response(FAILURE, data)], detail=str(error), failure_code=error.code.word)


def trace_id_in(traceparent: str) -> str:
    return traceparent[3:35]

"""Checks new requests against their handlers, and stores them as operations."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from headend.access.callers import CURRENT_CALLER
from headend.audit.records import actor_of
from headend.operations.data import RequestOptions
from headend.operations.engine.auditing import request_record
from headend.operations.engine.results import failed
from headend.operations.errors import OperationError, internal_error
from headend.operations.handler import handler_for
from headend.operations.protocol import ACKNOWLEDGE, Lane, Request, Response
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.records import Accepted, Change, NewOperation
from headend.telemetry.spans import next_trace_context, span
from headend.telemetry.trace_context import TRACEPARENT
from headend.v1.audit_pb2 import Actor

log = logging.getLogger(__name__)


async def accept(
    store: OperationStore, requests: Sequence[tuple[Request, str]], trace_url: str = "", actor: Actor | None = None
) -> list[Accepted]:
    """Stores all the requests or none, with their audit records. `actor` is by default the current caller.

    Each comes with its caller's traceparent, which may be empty. An invalid request is stored too, as failed, so that
    its caller gets a response. The checks run in a thread, since thousands of them would hold up the event loop.
    """
    traced = [(request, _begin_trace(request, parent)) for request, parent in requests]
    sender = actor or actor_of(CURRENT_CALLER.get())
    return await store.insert(await asyncio.to_thread(lambda: [_checked(*each, trace_url, sender) for each in traced]))


def _checked(request: Request, traceparent: str, trace_url: str, actor: Actor) -> NewOperation:
    """Chooses a request's lane and its first responses."""
    responses = [Response(ACKNOWLEDGE, {"eventType": request.event_type})]
    try:
        handler = handler_for(request.event_type, request.data_version)
        RequestOptions.read(request.data)
        handler.data.read(request.data)
        audit = request_record(request, actor)
    except OperationError as error:
        refusal = error
    except Exception:  # on Kafka the same request would come again, and stop every worker in turn
        log.exception("checking the data of %s broke", request.event_type)
        refusal = internal_error()
    else:
        responses += [Response(f"{handler.family}.dispatched", {})] if handler.dispatched else []
        return NewOperation(request, traceparent, handler.lane, Change(responses=responses), audit)
    failure = failed(request.event_type, traceparent, refusal, trace_url)
    return NewOperation(request, traceparent, Lane.SHORT, replace(failure, responses=[*responses, *failure.responses]))


def _begin_trace(request: Request, parent: str) -> str:
    with span("operations.accept", {TRACEPARENT: parent}, {"headend.request": request.event_type}):
        return next_trace_context({})[TRACEPARENT]

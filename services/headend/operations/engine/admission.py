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
from headend.operations.envelopes import key_of
from headend.operations.errors import Code, OperationError, internal_error
from headend.operations.handler import handler_for
from headend.operations.protocol import ACKNOWLEDGE, MAX_ATTRIBUTE_LENGTH, NOTIFICATION, Lane, Request, Response
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.records import Accepted, Change, NewOperation, Operation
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
    Raises QueueFullError.
    """
    traced = [(request, _begin_trace(request, parent)) for request, parent in requests]
    sender = actor or actor_of(CURRENT_CALLER.get())
    checked = await asyncio.to_thread(lambda: [_checked(*each, trace_url, sender) for each in traced])
    accepted = [
        replace(each, conflict=_conflict(new, each.operation))
        for new, each in zip(checked, await store.insert(checked), strict=True)
    ]
    conflicts = [(new, each.conflict) for new, each in zip(checked, accepted, strict=True) if each.conflict]
    await store.insert([_conflict_report(*each, trace_url) for each in conflicts])
    return accepted


def _conflict(new: NewOperation, stored: Operation) -> str:
    """Says how a request differs from the one that has its id. An operation of an older release has no fingerprint."""
    if new.request.event_type != stored.event_type:
        difference = f"of the type {stored.event_type}"
    elif stored.fingerprint not in ("", new.fingerprint):
        difference = "with other data"
    else:
        return ""
    return f"the id {stored.id!r} belongs to an earlier request {difference}: send this one with a new id"


def _conflict_report(new: NewOperation, conflict: str, trace_url: str) -> NewOperation:
    """Returns a failed operation that carries the request's context, since a caller on Kafka can be told no other way.

    It has an id of its own, so that the responses of the first request stay as they are.
    """
    suffix = f"~conflict-{key_of(new.request.event_type, new.fingerprint)[:8]}"
    request = replace(new.request, id=new.request.id[: MAX_ATTRIBUTE_LENGTH - len(suffix)] + suffix)
    return _refused(request, new.traceparent, OperationError(Code.CONFLICT, conflict), trace_url)


def _checked(request: Request, traceparent: str, trace_url: str, actor: Actor) -> NewOperation:
    """Chooses a request's lane and its first responses."""
    try:
        handler = handler_for(request.event_type, request.data_version)
        RequestOptions.read(request.data)
        handler.data.read(request.data)
        audit = None if request.event_type.startswith(NOTIFICATION) else request_record(request, actor)
    except OperationError as error:
        refusal = error
    except Exception:  # on Kafka the same request would come again, and stop every worker in turn
        log.exception("checking the data of %s broke", request.event_type)
        refusal = internal_error()
    else:
        responses = _acknowledgement(request)
        responses += [Response(f"{handler.family}.dispatched", {})] if handler.dispatched else []
        change = Change(responses=responses)
        return NewOperation(request, traceparent, handler.lane, change, audit, request.fingerprint())
    return _refused(request, traceparent, refusal, trace_url)


def _refused(request: Request, traceparent: str, refusal: OperationError, trace_url: str) -> NewOperation:
    failure = failed(request.event_type, traceparent, refusal, trace_url)
    change = replace(failure, responses=[*_acknowledgement(request), *failure.responses])
    return NewOperation(request, traceparent, Lane.SHORT, change, None, request.fingerprint())


def _acknowledgement(request: Request) -> list[Response]:
    """A notification gets none, since nobody waits for it."""
    if request.event_type.startswith(NOTIFICATION):
        return []
    return [Response(ACKNOWLEDGE, {"eventType": request.event_type})]


def _begin_trace(request: Request, parent: str) -> str:
    with span("operations.accept", {TRACEPARENT: parent}, {"headend.request": request.event_type}):
        return next_trace_context({})[TRACEPARENT]

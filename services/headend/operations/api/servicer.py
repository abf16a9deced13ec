"""The calls of `OperationsService`."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import Any

import grpc
from sqlalchemy import Connection

from headend.audit.calls import call_record
from headend.audit.records import add_details
from headend.operations.api import alerts
from headend.operations.delivery import webhooks
from headend.operations.engine.admission import accept
from headend.operations.engine.results import canceled, trace_id_in
from headend.operations.envelopes import Event
from headend.operations.protocol import DEFAULT_VERSION, REQUEST, Request, State, UnreadableError, dumps, loads
from headend.operations.storage import queries
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.records import Operation, OperationSummary
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError, exhausted, invalid, unavailable
from headend.sql.errors import DatabaseDownError
from headend.telemetry.spans import next_trace_context
from headend.telemetry.trace_context import TRACEPARENT
from headend.v1 import operations_pb2 as api
from headend.v1.operations_pb2_grpc import OperationsServiceServicer
from headend.wire.enums import paired

MAX_WATCHES = 500
_MIN_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.02, 1.0
_STATE_TO_PROTO, _ = paired(State, api.OperationState.Value, "OPERATION_STATE")

_NamesOperation = api.GetOperationRequest | api.WatchOperationRequest | api.CancelOperationRequest


class Servicer(OperationsServiceServicer):
    """Implements `OperationsService`. `opened` returns the store, or raises RefusalError while it is not ready."""

    def __init__(self, opened: Callable[[], OperationStore], trace_url: str) -> None:
        self._trace_url = trace_url
        self._opened = opened
        self._watches = 0

    async def SubmitOperation(self, request: api.SubmitOperationRequest, context: Any) -> api.SubmitOperationResponse:
        if not request.event_type.startswith(REQUEST):
            raise invalid("event_type", f"must begin with {REQUEST!r}")
        try:
            data = loads(request.data_json)
        except UnreadableError as error:
            raise invalid("data_json", str(error)) from None
        request_id, version = request.id or str(uuid.uuid4()), request.data_version or DEFAULT_VERSION
        try:
            asked = Request(request_id, request.source, request.event_type, version, request.subject, data)
        except UnreadableError as error:
            raise invalid("request", str(error)) from None
        with self._store() as store:
            store.check_room()
            (accepted,) = await accept(store, [(asked, next_trace_context({}).get(TRACEPARENT, ""))], self._trace_url)
        if accepted.conflict:
            raise RefusalError(grpc.StatusCode.ALREADY_EXISTS, accepted.conflict)
        return api.SubmitOperationResponse(operation=_operation(accepted.operation), duplicate=accepted.duplicate)

    async def GetOperation(self, request: api.GetOperationRequest, context: Any) -> api.GetOperationResponse:
        stored, events = await self._read(request, 0)
        latest, size = [], 0
        while events and size < CHUNK_BYTES:
            latest.append(_event(events.pop()))
            size += latest[-1].ByteSize()
        return api.GetOperationResponse(operation=_operation(stored), events=latest[::-1])

    async def ListOperations(self, request: api.ListOperationsRequest, context: Any) -> api.ListOperationsResponse:
        with self._store() as store:
            operations, token = await store.database.read(
                lambda sql: queries.page(sql, request.page_size, request.page_token, request.filter)
            )
        return api.ListOperationsResponse(operations=map(_operation, operations), next_page_token=token)

    async def WatchOperation(
        self, request: api.WatchOperationRequest, context: Any
    ) -> AsyncIterator[api.WatchOperationResponse]:
        if self._watches >= MAX_WATCHES:
            raise exhausted(f"too many watches of operations: the limit is {MAX_WATCHES}")
        self._watches += 1
        last_sent, after, pause = None, request.after_sequence, _MIN_PAUSE_SECONDS
        try:
            while True:
                stored, events = await self._read(request, after)
                request.source = stored.source  # another source may use the id later
                operation = _operation(stored)
                for event in events:
                    yield api.WatchOperationResponse(operation=operation, event=_event(event))
                    after, last_sent, pause = event.sequence, operation, _MIN_PAUSE_SECONDS
                if (final := stored.state.final) or last_sent != operation:
                    yield api.WatchOperationResponse(operation=(last_sent := operation))
                if final:
                    return
                await asyncio.sleep(pause := min(2 * pause, _MAX_PAUSE_SECONDS))
        finally:
            self._watches -= 1

    async def CancelOperation(self, request: api.CancelOperationRequest, context: Any) -> api.CancelOperationResponse:
        with self._store() as store:
            stored = await store.database.read(partial(_find, request=request))
            add_details(audit := call_record(), {"source": stored.source, "type": stored.event_type})
            stored = await store.cancel(stored.number, canceled(stored.event_type), audit)
        if stored.state in (State.SUCCEEDED, State.FAILED):
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"the operation has already {stored.state}")
        return api.CancelOperationResponse(operation=_operation(stored))

    async def CreateWebhook(self, request: api.CreateWebhookRequest, context: Any) -> api.CreateWebhookResponse:
        with self._store() as store:
            return await webhooks.create(store.database, request)

    async def ListWebhooks(self, request: api.ListWebhooksRequest, context: Any) -> api.ListWebhooksResponse:
        with self._store() as store:
            return api.ListWebhooksResponse(webhooks=await store.database.read(webhooks.listed))

    async def DeleteWebhook(self, request: api.DeleteWebhookRequest, context: Any) -> api.DeleteWebhookResponse:
        with self._store() as store:
            await store.database.write(partial(webhooks.delete, name=request.name))
        return api.DeleteWebhookResponse()

    async def ListAlerts(self, request: api.ListAlertsRequest, context: Any) -> api.ListAlertsResponse:
        with self._store() as store:
            return await store.database.read(partial(alerts.page, request=request))

    async def _read(self, request: _NamesOperation, after: int) -> tuple[Operation, list[Event]]:
        with self._store() as store:
            return await store.database.read(
                lambda sql: (stored := _find(sql, request), queries.events_of(sql, stored, after))
            )

    @contextmanager
    def _store(self) -> Iterator[OperationStore]:
        """Yields the store, and reports an outage of the database as UNAVAILABLE."""
        try:
            yield self._opened()
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None


def _find(sql: Connection, request: _NamesOperation) -> Operation:
    return queries.find(sql, request.id, request.source if request.HasField("source") else None)


def _operation(stored: OperationSummary) -> api.Operation:
    message = api.Operation(
        id=stored.id,
        source=stored.source,
        event_type=stored.event_type,
        subject=stored.subject,
        state=_STATE_TO_PROTO[stored.state],
        percent_complete=stored.percent,
        detail=stored.detail,
        failure_code=stored.failure_code,
        cancel_requested=stored.cancel_requested,
        trace_id=trace_id_in(stored.traceparent),
    )
    message.create_time.FromDatetime(datetime.fromtimestamp(stored.create_time, UTC))
    if stored.end_time is not None:
        message.end_time.FromDatetime(datetime.fromtimestamp(stored.end_time, UTC))
    return message


def _event(event: Event) -> api.OperationEvent:
    message = api.OperationEvent(
        id=event.id, sequence=event.sequence, event_type=event.event_type, data_json=dumps(event.data())
    )
    message.event_time.FromDatetime(datetime.fromtimestamp(event.time, UTC))
    return message

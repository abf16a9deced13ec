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

from headend.operations.delivery import webhooks
from headend.operations.engine.results import trace_id_in
from headend.operations.envelopes import Event
from headend.operations.protocol import DEFAULT_VERSION, REQUEST, Request, State, UnreadableError, dumps, loads
from headend.operations.storage import lookup
from headend.operations.storage.operation_store import OperationRow, OperationStore
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError, exhausted, invalid, unavailable
from headend.sql.database import DatabaseDownError
from headend.telemetry.spans import onward
from headend.telemetry.trace_context import TRACEPARENT
from headend.v1 import operations_pb2 as api
from headend.v1.operations_pb2_grpc import OperationsServiceServicer
from headend.wire.enums import paired

MAX_WATCHES = 500
_SOONEST_SECONDS, _LATEST_SECONDS = 0.02, 1.0
_STATE_TO_PROTO, _ = paired(State, api.OperationState.Value, "OPERATION_STATE")

_Naming = api.GetOperationRequest | api.WatchOperationRequest | api.CancelOperationRequest


class Servicer(OperationsServiceServicer):
    def __init__(self, opened: Callable[[], OperationStore]) -> None:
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
        with self._ledger() as ledger:
            ((row, duplicate),) = await ledger.accept([(asked, onward({}).get(TRACEPARENT, ""))])
        return api.SubmitOperationResponse(operation=_operation(row), duplicate=duplicate)

    async def GetOperation(self, request: api.GetOperationRequest, context: Any) -> api.GetOperationResponse:
        row, events = await self._read(request, 0)
        latest, size = [], 0
        while events and size < CHUNK_BYTES:
            latest.append(_event(events.pop()))
            size += latest[-1].ByteSize()
        return api.GetOperationResponse(operation=_operation(row), events=latest[::-1])

    async def ListOperations(self, request: api.ListOperationsRequest, context: Any) -> api.ListOperationsResponse:
        with self._ledger() as ledger:
            rows, token = await ledger.database.read(
                lambda sql: lookup.page(sql, request.page_size, request.page_token, request.filter)
            )
        return api.ListOperationsResponse(operations=map(_operation, rows), next_page_token=token)

    async def WatchOperation(
        self, request: api.WatchOperationRequest, context: Any
    ) -> AsyncIterator[api.WatchOperationResponse]:
        if self._watches >= MAX_WATCHES:
            raise exhausted(f"too many watches of operations: the limit is {MAX_WATCHES}")
        self._watches += 1
        told, after, pause = None, request.after_sequence, _SOONEST_SECONDS
        try:
            while True:
                row, events = await self._read(request, after)
                request.source = row.source  # another source may use the id later
                operation = _operation(row)
                for event in events:
                    yield api.WatchOperationResponse(operation=operation, event=_event(event))
                    after, told, pause = event.sequence, operation, _SOONEST_SECONDS
                if (final := State(row.state).final) or told != operation:
                    yield api.WatchOperationResponse(operation=(told := operation))
                if final:
                    return
                await asyncio.sleep(pause := min(2 * pause, _LATEST_SECONDS))
        finally:
            self._watches -= 1

    async def CancelOperation(self, request: api.CancelOperationRequest, context: Any) -> api.CancelOperationResponse:
        with self._ledger() as ledger:
            row = await ledger.cancel((await ledger.database.read(partial(_find, request=request))).number)
        if row.state in (State.SUCCEEDED, State.FAILED):
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"the operation has already {row.state}")
        return api.CancelOperationResponse(operation=_operation(row))

    async def CreateWebhook(self, request: api.CreateWebhookRequest, context: Any) -> api.CreateWebhookResponse:
        with self._ledger() as ledger:
            return await webhooks.create(ledger.database, request)

    async def ListWebhooks(self, request: api.ListWebhooksRequest, context: Any) -> api.ListWebhooksResponse:
        with self._ledger() as ledger:
            return api.ListWebhooksResponse(webhooks=await ledger.database.read(webhooks.listed))

    async def DeleteWebhook(self, request: api.DeleteWebhookRequest, context: Any) -> api.DeleteWebhookResponse:
        with self._ledger() as ledger:
            await ledger.database.write(partial(webhooks.delete, name=request.name))
        return api.DeleteWebhookResponse()

    async def _read(self, request: _Naming, after: int) -> tuple[OperationRow, list[Event]]:
        with self._ledger() as ledger:
            return await ledger.database.read(
                lambda sql: (row := _find(sql, request), lookup.events_of(sql, row, after))
            )

    @contextmanager
    def _ledger(self) -> Iterator[OperationStore]:
        try:
            yield self._opened()
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None


def _find(sql: Connection, request: _Naming) -> OperationRow:
    return lookup.find(sql, request.id, request.source if request.HasField("source") else None)


def _operation(row: OperationRow) -> api.Operation:
    message = api.Operation(
        id=row.id,
        source=row.source,
        event_type=row.event_type,
        subject=row.subject,
        state=_STATE_TO_PROTO[State(row.state)],
        percent_complete=row.percent,
        detail=row.detail,
        failure_code=row.failure_code,
        cancel_requested=row.cancel_requested,
        trace_id=trace_id_in(row.traceparent),
    )
    message.create_time.FromDatetime(datetime.fromtimestamp(row.create_time, UTC))
    if row.end_time is not None:
        message.end_time.FromDatetime(datetime.fromtimestamp(row.end_time, UTC))
    return message


def _event(event: Event) -> api.OperationEvent:
    message = api.OperationEvent(
        id=event.id, sequence=event.sequence, event_type=event.event_type, data_json=dumps(event.data())
    )
    message.event_time.FromDatetime(datetime.fromtimestamp(event.time, UTC))
    return message

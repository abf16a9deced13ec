"""The operations service: its ways in, its worker, and its ways out."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import grpc
from aiohttp import web
from sqlalchemy import Connection, func, select

from headend.eventlog.log import Broker, Delivery, LogError
from headend.events.topics import OPERATION_DEAD_LETTERS, OPERATION_REQUESTS, OPERATION_RESPONSES
from headend.operations.api.kafka_intake import GROUP, take_in
from headend.operations.api.servicer import Servicer
from headend.operations.api.web import event_routes
from headend.operations.blobstores.registry import Stores
from headend.operations.delivery.relay import relay
from headend.operations.delivery.webhook_push import Pusher
from headend.operations.engine.handler import Lane, all_handlers
from headend.operations.engine.job import Dependencies
from headend.operations.engine.worker import Capacity, Worker
from headend.operations.media.web import locator_routes
from headend.operations.protocol import State
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.tables import OPERATION, SCHEMA
from headend.rpc.refusal import unavailable
from headend.rpc.upstream import Upstream
from headend.serving.service import Health
from headend.sql.database import Database, DatabaseDownError
from headend.sql.engine import UnusableDatabaseError
from headend.telemetry.metrics import OPERATIONS, Gauge, Reading
from headend.v1.operations_pb2_grpc import add_OperationsServiceServicer_to_server

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_FORGET_EVERY_SECONDS = 3_600
_KAFKA_DOWN = "Kafka does not answer: responses are stored, and published when it is back"


class Operations:
    """With no broker there are no topics: requests come, and responses go, over HTTP and gRPC alone."""

    name = "headend.v1.OperationsService"

    def __init__(
        self,
        database: Database,
        broker: Broker | None,
        cluster: Upstream,
        stores: Stores,
        *,
        scratch: Path,
        public_url: str,
        capacity: Capacity,
        trace_url: str = "",
    ) -> None:
        all_handlers()  # a broken one should stop the start, not the first request
        self._broker = broker
        self._outbox = Outbox(topics=broker is not None)
        self._ledger = OperationStore(database, self._outbox, trace_url)
        self._surroundings = Dependencies(cluster, stores, database, self._ledger, public_url)
        self._worker = Worker(self._surroundings, capacity, scratch)
        self._why_not = "operations is opening its database"
        self._unread = ""

    def register(self, server: grpc.aio.Server) -> None:
        add_OperationsServiceServicer_to_server(Servicer(self._opened), server)

    def routes(self) -> list[web.RouteDef]:
        stores = self._surroundings.stores
        return [*event_routes(self._opened), *stores.routes(), *locator_routes(self._opened, stores)]

    def health(self) -> Health:
        problems = [self._why_not, self._worker.outage, self._unread]
        if self._broker and (self._broker.refusal or not self._broker.reachable):
            problems += [self._broker.refusal or _KAFKA_DOWN]
        return Health(not self._why_not, tuple(filter(None, problems)))

    async def readings(self) -> AsyncIterator[Reading]:
        if not self._why_not:
            with suppress(DatabaseDownError):
                for lane in Lane:
                    count = await self._ledger.database.read(partial(_open_in, lane=lane))
                    yield Reading(Gauge.OPEN_OPERATIONS, count, {"lane": lane.value})

    async def run(self) -> None:
        for lane, state in product(Lane, State):  # Prometheus sees no increase in a series that begins above 0
            if state.final:
                OPERATIONS.add(0, {"lane": lane.value, "state": state.value})
        await self._open()
        async with asyncio.TaskGroup() as tasks:
            for work in (self._worker.run, Pusher(self._ledger, self._outbox).run, self._forget):
                tasks.create_task(work())
            if self._broker:
                tasks.create_task(self._consume(self._broker))
                for topic in (OPERATION_RESPONSES, OPERATION_DEAD_LETTERS):
                    tasks.create_task(relay(self._ledger, self._broker, topic))

    async def finish(self) -> None:
        await self._worker.finish()

    def _opened(self) -> OperationStore:
        if self._why_not:
            raise unavailable(self._why_not)
        return self._ledger

    async def _open(self) -> None:
        while self._why_not:
            try:
                await self._ledger.database.write(SCHEMA.migrate)
                self._why_not = ""
            except DatabaseDownError as error:
                self._why_not = str(error)
                await asyncio.sleep(_RETRY_SECONDS)

    async def _consume(self, broker: Broker) -> None:
        async def store(deliveries: Sequence[Delivery]) -> None:
            while True:
                with suppress(DatabaseDownError):
                    await take_in(self._ledger, self._outbox, deliveries)
                    self._unread = ""
                    return
                await asyncio.sleep(_RETRY_SECONDS)

        while True:
            try:
                await broker.consume(OPERATION_REQUESTS, GROUP, store)
            except LogError as error:
                log.warning("reading requests starts over: %s", error)
            except UnusableDatabaseError:
                raise
            except Exception:  # the record would come again after a restart, so ending the process would not help
                if not self._unread:
                    log.exception("cannot read the requests topic")
                self._unread = "a record of the requests topic cannot be read, and holds up those behind it"
            await asyncio.sleep(_RETRY_SECONDS)

    async def _forget(self) -> None:
        while True:
            with suppress(DatabaseDownError):
                while await self._ledger.forget_old():
                    pass
            await asyncio.sleep(_FORGET_EVERY_SECONDS)


def _open_in(sql: Connection, lane: Lane) -> int:
    unended = OPERATION.c.lane == lane.value, OPERATION.c.due_time.is_not(None)
    return sql.execute(select(func.count()).where(*unended)).scalar_one()

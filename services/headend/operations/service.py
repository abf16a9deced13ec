"""Wires the operations service together: its API, its worker and the delivery of responses."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import grpc
from aiohttp import web

from headend.audit.sender import Send
from headend.eventlog.log import Broker, Delivery, EventLog, LogError
from headend.events.topics import ALERTS, OPERATION_DEAD_LETTERS, OPERATION_REQUESTS, OPERATION_RESPONSES
from headend.operations.api.folder_intake import FolderWatch
from headend.operations.api.kafka_intake import GROUP, store_deliveries
from headend.operations.api.servicer import Servicer
from headend.operations.api.web import event_routes
from headend.operations.blobstores.registry import Stores
from headend.operations.delivery.alert_intake import take_alerts
from headend.operations.delivery.alert_push import AlertPusher
from headend.operations.delivery.audit_relay import relay_audit
from headend.operations.delivery.relay import relay
from headend.operations.delivery.webhook_push import Pusher
from headend.operations.engine.own_changes import StoredOwnChanges
from headend.operations.engine.worker import Capacity, Worker
from headend.operations.handler import Lane
from headend.operations.job import Dependencies
from headend.operations.media.web import locator_routes
from headend.operations.protocol import State
from headend.operations.storage.alerts import alert_backlogs, delete_expired_alerts
from headend.operations.storage.blob_changes import delete_expired_changes
from headend.operations.storage.operation_store import OperationStore, QueueFullError
from headend.operations.storage.outbox import Outbox, why_full
from headend.operations.storage.queries import count_open
from headend.operations.storage.tables import METADATA, SCHEMA
from headend.rpc.refusal import unavailable
from headend.rpc.upstream import Upstream
from headend.serving.service import Health
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError, UnusableDatabaseError
from headend.sql.reencryption import Reencryption, require_keys
from headend.tasks.retries import ErrorLog, repeat, retry
from headend.telemetry.metrics import OPERATIONS, Gauge, Reading
from headend.v1.operations_pb2_grpc import add_OperationsServiceServicer_to_server

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_MEASURE_EVERY_SECONDS = 5
_EXPIRE_EVERY_SECONDS = 3_600
_KAFKA_DOWN = "Kafka does not answer: responses are stored, and published when it is back"


class Operations:
    """The operations service. With no broker there are no topics, and it uses HTTP and gRPC alone."""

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
        alerts_from: EventLog | None = None,
        send_audit: Send | None = None,
    ) -> None:
        self._broker, self._alerts_from = broker, alerts_from
        self._send_audit = send_audit  # without it, audit records wait in the database
        self._outbox = Outbox(topics=broker is not None)
        self._store = OperationStore(database, self._outbox)
        self._reencryption = Reencryption(database, METADATA, "operations")
        self._trace_url = trace_url
        stores.note_own_changes_in(StoredOwnChanges(database))
        self._dependencies = Dependencies(cluster, stores, database, self._store, public_url, trace_url)
        self._worker = Worker(self._dependencies, capacity, scratch)
        self._not_ready = "operations is opening its database"
        self._consume_problem = ""

    def register(self, server: grpc.aio.Server) -> None:
        add_OperationsServiceServicer_to_server(Servicer(self._opened, self._trace_url), server)

    def routes(self) -> list[web.RouteDef]:
        stores = self._dependencies.stores
        events = event_routes(self._opened, self._outbox, self._trace_url)
        return [*events, *stores.routes(), *locator_routes(self._opened, stores)]

    def health(self) -> Health:
        problems = [self._not_ready, self._worker.outage, self._consume_problem, self._store.full]
        problems += self._reencryption.problems()
        if self._broker and (self._broker.refusal or not self._broker.reachable):
            problems += [self._broker.refusal or _KAFKA_DOWN]
        return Health(not (self._not_ready or self._worker.outage), tuple(filter(None, problems)))

    async def readings(self) -> AsyncIterator[Reading]:
        if not self._not_ready:
            with suppress(DatabaseDownError):
                for lane in Lane:
                    count = await self._store.database.read(partial(count_open, lane=lane))
                    yield Reading(Gauge.OPEN_OPERATIONS, count, {"lane": lane.value})
                owed = await self._store.database.read(alert_backlogs)
                yield Reading(Gauge.ALERT_BACKLOG, max(owed.values(), default=0))

    async def run(self) -> None:
        """Opens the database and runs the background tasks. If one of them fails, the service ends with its error."""
        for lane, state in product(Lane, State):  # Prometheus sees no increase in a series that begins above 0
            if state.final:
                OPERATIONS.add(0, {"lane": lane.value, "state": state.value})
        await self._open()
        async with asyncio.TaskGroup() as tasks:
            for work in (self._worker.run, Pusher(self._store, self._outbox).run, self._delete_expired):
                tasks.create_task(work())
            tasks.create_task(self._reencryption.run())
            for store, container in self._dependencies.stores.watched():
                tasks.create_task(FolderWatch(self._store, store, container).run())
            if self._alerts_from:
                tasks.create_task(take_alerts(self._alerts_from, self._store, self._outbox))
                tasks.create_task(AlertPusher(self._store, self._outbox).run())
            if self._send_audit:
                tasks.create_task(relay_audit(self._store.database, self._send_audit))
            if self._broker:
                tasks.create_task(self._consume(self._broker))
                tasks.create_task(repeat(self._measure_outbox, on=DatabaseDownError, pause=_MEASURE_EVERY_SECONDS))
                for topic in (OPERATION_RESPONSES, OPERATION_DEAD_LETTERS, ALERTS):
                    tasks.create_task(relay(self._store, self._broker, topic))

    async def finish(self) -> None:
        await self._worker.finish()

    def _opened(self) -> OperationStore:
        """Returns the store. Raises RefusalError until the database is migrated."""
        if self._not_ready:
            raise unavailable(self._not_ready)
        return self._store

    async def _open(self) -> None:
        """Migrates the database, and waits for it as long as it is down."""
        log_once = ErrorLog(log, "waiting: %s")

        def report(error: Exception) -> None:
            log_once(error)
            self._not_ready = str(error)
            self._worker.note_outage(error)

        async def attempt() -> None:
            await self._store.database.write(SCHEMA.migrate)
            await self._store.database.read(partial(require_keys, tables=METADATA.sorted_tables))

        await retry(attempt, on=DatabaseDownError, pause=_RETRY_SECONDS, on_error=report)
        self._not_ready = ""

    async def _consume(self, broker: Broker) -> None:
        """Stores the requests that come on the topic, for as long as the service runs."""

        async def store(deliveries: Sequence[Delivery]) -> None:
            attempt = partial(store_deliveries, self._store, self._outbox, deliveries, self._trace_url)
            log_once = ErrorLog(log, "the requests topic waits: %s")
            await retry(attempt, on=(DatabaseDownError, QueueFullError), pause=_RETRY_SECONDS, on_error=log_once)
            self._consume_problem = ""

        def report(error: Exception) -> None:
            if isinstance(error, UnusableDatabaseError):
                raise error
            if isinstance(error, LogError):
                log.warning("reading requests starts over: %s", error)
            elif not self._consume_problem:  # the record would come again after a restart, so the process goes on
                log.error("cannot read the requests topic", exc_info=error)
                self._consume_problem = "a record of the requests topic cannot be read, and holds up those behind it"

        await repeat(
            lambda: broker.consume(OPERATION_REQUESTS, GROUP, store),
            on=Exception,
            pause=_RETRY_SECONDS,
            on_error=report,
        )

    async def _measure_outbox(self) -> None:
        full = await self._store.database.read(why_full)
        if full and not self._store.full:
            log.warning("%s", full)
        self._store.full = full

    async def _delete_expired(self) -> None:
        async def delete_all() -> None:
            while await self._store.delete_expired():
                pass
            await self._store.database.write(delete_expired_alerts)
            await self._store.database.write(delete_expired_changes)

        await repeat(delete_all, on=DatabaseDownError, pause=_EXPIRE_EVERY_SECONDS)

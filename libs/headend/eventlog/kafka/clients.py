"""Starting and stopping aiokafka's producers, consumers and admin clients."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from headend.eventlog.kafka.brokers import REQUEST_SECONDS, Brokers
from headend.eventlog.kafka.failures import FAILURES
from headend.eventlog.kafka.internals.abandon import abandon
from headend.eventlog.kafka.internals.connections import JOIN_SECONDS
from headend.eventlog.kafka.internals.corrections import corrected

_BATCH_BYTES = 512 * 1024  # a larger record travels alone
_TRANSACTION_MS = 120_000
_METADATA_MS = 10_000
_STOP_SECONDS = 2
_COMMITTED = {"isolation_level": "read_committed", "enable_auto_commit": False}


class Clients:
    """Each client starts from a broker that has just answered, and stops in the background, where it delays no one."""

    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._running: set[Any] = set()
        self._stopping: set[asyncio.Task[None]] = set()
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry of an outage that we tell of once

    async def producer(self, topic: str, compression: str | None) -> AIOKafkaProducer:
        """Starting it takes the topic's transactional id, which fences every earlier producer."""
        options = {"transaction_timeout_ms": _TRANSACTION_MS, "max_batch_size": _BATCH_BYTES} | self._options()
        return await self._start(AIOKafkaProducer(transactional_id=topic, compression_type=compression, **options))

    async def consumer(self, partition: TopicPartition, fetch_wait: float) -> AIOKafkaConsumer:
        """It is paused. Its other requests queue behind a fetch, for up to `fetch_wait` seconds."""
        options = {"auto_offset_reset": "none", "fetch_max_wait_ms": round(fetch_wait * 1000)} | self._options()
        consumer = await self._start(AIOKafkaConsumer(**_COMMITTED, **options))
        consumer.assign([partition])
        consumer.seek(partition, 0)
        consumer.pause(partition)
        return consumer

    async def group_member(self, topic: str, group: str, session_ms: int) -> AIOKafkaConsumer:
        options = self._options() | {
            "auto_offset_reset": "earliest",
            "session_timeout_ms": session_ms,
            "heartbeat_interval_ms": 1_000,
            "request_timeout_ms": JOIN_SECONDS * 1000,
            "retry_backoff_ms": 100,
        }
        return await self._start(AIOKafkaConsumer(topic, group_id=group, **_COMMITTED, **options))

    @asynccontextmanager
    async def admin(self) -> AsyncIterator[AIOKafkaAdminClient]:
        admin = await self._start(AIOKafkaAdminClient(**self._options()))
        try:
            yield admin
        finally:
            self.discard(admin)

    def discard(self, client: Any) -> None:
        if client in self._running:
            self._running.remove(client)
            self._stopping.add(task := asyncio.create_task(_stop(client)))
            task.add_done_callback(self._stopping.remove)

    async def close(self) -> None:
        for client in list(self._running):
            self.discard(client)
        if self._stopping:
            await asyncio.wait(self._stopping)

    def _options(self) -> dict[str, Any]:
        self._brokers.check_open()
        host, port = self._brokers.any_broker()
        return {
            "bootstrap_servers": f"[{host}]:{port}" if ":" in host else f"{host}:{port}",
            "client_id": "headend",
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            "metadata_max_age_ms": _METADATA_MS,
            "retry_backoff_ms": 50,
            **self._brokers.security.connection_options(),
        }

    async def _start(self, client: Any) -> Any:
        try:
            with corrected():
                await client.start()
            self._brokers.check_open()
        except BaseException:
            self._running.add(client)
            self.discard(client)
            raise
        self._running.add(client)
        return client


async def _stop(client: Any) -> None:
    with suppress(*FAILURES):
        async with asyncio.timeout(_STOP_SECONDS):
            if isinstance(client, AIOKafkaProducer):
                await abandon(client)
            else:
                await (client.stop() if isinstance(client, AIOKafkaConsumer) else client.close())

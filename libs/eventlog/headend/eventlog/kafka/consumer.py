"""Reading a topic that others write, as a member of a consumer group. It may have any number of partitions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from aiokafka import AIOKafkaConsumer

from headend.eventlog.kafka.brokers import FAILURES, Brokers, describe
from headend.eventlog.kafka.election import SESSION_MS
from headend.eventlog.kafka.partition import ensure_topic
from headend.eventlog.kafka.records import record_of
from headend.eventlog.log import Delivery, LogError

_BATCH_RECORDS = 200
_STOP_SECONDS = 2


async def consume(
    brokers: Brokers, topic: str, group: str, store: Callable[[Sequence[Delivery]], Awaitable[None]]
) -> None:
    await brokers.persist(lambda: ensure_topic(brokers, topic))
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry of an outage that `brokers` tells of
    consumer = AIOKafkaConsumer(
        topic,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        session_timeout_ms=SESSION_MS,
        heartbeat_interval_ms=1_000,
        **brokers.client_options(),
    )
    try:
        await consumer.start()
        while True:
            fetched = await consumer.getmany(timeout_ms=1_000, max_records=_BATCH_RECORDS)
            for partition, records in fetched.items():
                await store([Delivery(record_of(r), f"{topic}/{r.partition}/{r.offset}") for r in records])
                await consumer.commit({partition: records[-1].offset + 1})
    except FAILURES as error:
        raise LogError(f"cannot read {topic}: {describe(error)}") from error
    finally:
        with suppress(*FAILURES):
            async with asyncio.timeout(_STOP_SECONDS):  # it hangs while the broker is down
                await consumer.stop()

"""Reading a topic that others write, as a member of a consumer group. It may have any number of partitions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from headend.eventlog.kafka.brokers import FAILURES, Brokers, describe
from headend.eventlog.kafka.partition import ensure_topic
from headend.eventlog.kafka.records import record_of
from headend.eventlog.log import Delivery, LogError, Record

_BATCH_RECORDS = 200
_POLL_MS = 1_000
_STOP_SECONDS = 2
_UNDECODABLE = "it, or a record before it in its batch, has a header whose name is not UTF-8"

Store = Callable[[Sequence[Delivery]], Awaitable[None]]


async def consume(brokers: Brokers, topic: str, group: str, store: Store, session_ms: int) -> None:
    """Pass each batch to `store`, and commit its offset only after `store` has returned."""
    await brokers.until_answered(lambda: ensure_topic(brokers, topic))
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs each retry of an outage that `brokers` tells of
    consumer = AIOKafkaConsumer(
        topic,
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        isolation_level="read_committed",
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=1_000,
        **brokers.client_options(),
    )
    try:
        await consumer.start()
        while True:
            try:
                fetched = await consumer.getmany(timeout_ms=_POLL_MS, max_records=_BATCH_RECORDS)
            except UnicodeDecodeError:
                for partition in consumer.assignment():
                    await _consume_singly(consumer, partition, store)
                continue
            for partition, records in fetched.items():
                await store(list(map(_delivery, records)))
                await consumer.commit({partition: records[-1].offset + 1})
    except FAILURES as error:
        raise LogError(f"cannot read {topic}: {describe(error)}") from error
    finally:
        with suppress(*FAILURES):
            async with asyncio.timeout(_STOP_SECONDS):  # it hangs while the broker is down
                await consumer.stop()


async def _consume_singly(consumer: AIOKafkaConsumer, partition: TopicPartition, store: Store) -> None:
    """Repeat a failed poll record by record, since it lost what it had gathered and did not say where it broke."""
    position = await consumer.committed(partition) or (await consumer.beginning_offsets([partition]))[partition]
    consumer.seek(partition, position)
    for _ in range(_BATCH_RECORDS):
        try:
            fetched = await consumer.getmany(partition, timeout_ms=_POLL_MS, max_records=1)
        except UnicodeDecodeError:
            await store([Delivery(Record("", None), _place(partition, position), _UNDECODABLE)])
            consumer.seek(partition, position := position + 1)
        else:
            if not fetched:
                return
            [record] = fetched[partition]
            await store([_delivery(record)])
            position = record.offset + 1
        await consumer.commit({partition: position})


def _delivery(record: ConsumerRecord) -> Delivery:
    return Delivery(record_of(record), _place(record, record.offset))


def _place(where: TopicPartition | ConsumerRecord, offset: int) -> str:
    return f"{where.topic}/{where.partition}/{offset}"

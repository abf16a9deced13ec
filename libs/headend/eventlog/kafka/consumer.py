"""Reading a topic that others write, as a member of a consumer group. It may have any number of partitions."""

from collections.abc import Awaitable, Callable, Sequence

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from headend.eventlog.kafka.failures import FAILURES, describe
from headend.eventlog.kafka.records import has_undecodable_header, record_of
from headend.eventlog.kafka.topics import Topic, ensure_topic
from headend.eventlog.log import Delivery, LogError

_BATCH_RECORDS = 200
_POLL_MS = 1_000

Store = Callable[[Sequence[Delivery]], Awaitable[None]]


async def consume(topic: Topic, group: str, store: Store, session_ms: int) -> None:
    """Pass each batch to `store`, and commit its offset only after `store` has returned."""

    async def join() -> AIOKafkaConsumer:
        await ensure_topic(topic)
        return await topic.clients.group_member(topic.name, group, session_ms)

    consumer = await topic.brokers.until_answered(join)
    try:
        while True:
            fetched = await consumer.getmany(timeout_ms=_POLL_MS, max_records=_BATCH_RECORDS)
            topic.brokers.check_open()
            for partition, records in fetched.items():
                await store(list(map(_delivery, records)))
                await consumer.commit({partition: records[-1].offset + 1})
    except FAILURES as error:
        raise LogError(f"cannot read {topic.name}: {describe(error)}") from error
    finally:
        topic.clients.discard(consumer)


def _delivery(record: ConsumerRecord) -> Delivery:
    damage = "it has a header whose name is not UTF-8" if has_undecodable_header(record) else ""
    return Delivery(record_of(record), f"{record.topic}/{record.partition}/{record.offset}", damage)

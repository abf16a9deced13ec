"""Reading a topic's committed records."""

import time
from collections.abc import AsyncGenerator

from aiokafka import ConsumerRecord

from headend.eventlog.kafka.partition import SHORT_POLL_SECONDS, Partition
from headend.eventlog.kafka.records import has_undecodable_header, record_of
from headend.eventlog.kafka.topics import UNCOMPACTED_SECONDS, Topic
from headend.eventlog.log import Batch, LogError, Record

_LONG_POLL_SECONDS = 1.0
_FETCH_WAIT_SECONDS = 0.5


async def follow(topic: Topic) -> AsyncGenerator[Batch, None]:
    """Replay the topic and then follow it, going on at the same position after each outage."""
    partition = Partition(topic, _FETCH_WAIT_SECONDS)
    checked_at = time.monotonic()

    async def locate() -> tuple[int, int]:
        async with partition.connected():
            return await partition.start(), await partition.end()

    async def poll() -> tuple[list[ConsumerRecord], int]:
        nonlocal checked_at
        async with partition.connected():
            polled = await partition.poll(position, _LONG_POLL_SECONDS if caught_up else SHORT_POLL_SECONDS)
            await partition.verify()
            # Only when idle, since the question waits for the fetch that is under way.
            if not polled[0] and time.monotonic() - checked_at > _LONG_POLL_SECONDS:
                await partition.start()
                checked_at = time.monotonic()
            return polled

    try:
        position, replay_end = await topic.brokers.until_answered(locate)
        at_end_at = time.time()  # the wall clock, since compaction goes on while this machine sleeps
        if caught_up := position >= replay_end:
            yield Batch((), caught_up=True)
        while True:
            stored, after = await topic.brokers.until_answered(poll)
            if after > position and time.time() - at_end_at > UNCOMPACTED_SECONDS:
                raise LogError(f"a reader of {topic.name} fell so far behind that compaction may have passed it")
            position = after
            if partition.is_at_end(position):
                at_end_at = time.time()
            records = [record_of(record) for record in stored if not has_undecodable_header(record)]
            if records or (not caught_up and position >= replay_end):
                caught_up = position >= replay_end
                yield Batch(records, caught_up)
    finally:
        partition.disconnect()


async def newest(topic: Topic) -> Record | None:
    """Return the last committed record.

    It looks back from the end in growing steps, since markers and aborted records take up offsets too.
    """
    partition = Partition(topic)
    try:
        async with partition.connected():
            start, end, step = await partition.start(), await partition.end(), 2
            while end > start:
                for record in reversed(await partition.between(end - step, end)):
                    if not has_undecodable_header(record):
                        return record_of(record)
                end, step = end - step, step * 8
            await partition.verify()
            return None
    finally:
        partition.disconnect()

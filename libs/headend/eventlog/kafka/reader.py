"""Reading a topic's committed records."""

import asyncio
import time
from collections.abc import AsyncGenerator

from aiokafka import ConsumerRecord

from headend.eventlog.kafka.partition import SHORT_POLL_SECONDS, Partition
from headend.eventlog.kafka.records import has_undecodable_header, record_of, records_of
from headend.eventlog.kafka.topics import UNCOMPACTED_SECONDS, Topic
from headend.eventlog.log import Batch, LogError, Record

_LONG_POLL_SECONDS = 1.0
_FETCH_WAIT_SECONDS = 0.5


async def follow(topic: Topic) -> AsyncGenerator[Batch, None]:
    """Replay the topic and then follow it, going on at the same position after each outage.

    While this process is the writer, appends come from memory. When none has come for a second it asks the broker,
    since another program may have written to the topic, or the topic may be lost.
    """
    partition = Partition(topic, _FETCH_WAIT_SECONDS)
    checked_at = time.monotonic()

    async def locate() -> tuple[int, int]:
        async with partition.connected():
            await partition.verify()
            return await partition.start(), await partition.end()

    async def poll() -> tuple[list[ConsumerRecord], int]:
        nonlocal checked_at
        async with partition.connected():
            polled = await partition.poll(position, SHORT_POLL_SECONDS if position < end else _LONG_POLL_SECONDS)
            await partition.verify()
            # Only when idle, since the question waits for the fetch that is under way.
            if not polled[0] and time.monotonic() - checked_at > _LONG_POLL_SECONDS:
                await partition.start()
                checked_at = time.monotonic()
            return polled

    try:
        position, end = await topic.brokers.until_answered(locate)
        at_end_at = time.time()  # the wall clock, since compaction goes on while this machine sleeps
        with (handoff := partition.handoff).reading() as inbox:
            if caught_up := position >= end:
                yield Batch((), caught_up=True)
            while True:
                if idle := position >= end and handoff.will_hand(position):
                    partition.pause()
                if caught_up and (span := await inbox.take(position, _LONG_POLL_SECONDS if idle else 0)):
                    position, at_end_at = span.end, max(at_end_at, span.time)
                    for batch in span.batches():
                        yield Batch(batch, caught_up=True)
                        await asyncio.sleep(0)
                    span, batch = None, ()  # they may be large, and the wait long
                    continue
                if idle and handoff.will_hand(position):
                    asked_at = time.time()
                    _, end = await topic.brokers.until_answered(locate)
                    if end == position:
                        at_end_at = asked_at
                        continue
                stored, after = await topic.brokers.until_answered(poll)
                if after > position and time.time() - at_end_at > UNCOMPACTED_SECONDS:
                    raise LogError(f"a reader of {topic.name} fell so far behind that compaction may have passed it")
                position = after
                if partition.is_at_end(position):
                    at_end_at = time.time()
                records = records_of(stored)
                if records or (not caught_up and position >= end):
                    caught_up = caught_up or position >= end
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

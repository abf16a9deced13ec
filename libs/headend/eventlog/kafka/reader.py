"""Reading a topic's committed records."""

import asyncio
import time
from collections.abc import AsyncGenerator

from headend.eventlog.kafka.brokers import FAILURES, Brokers
from headend.eventlog.kafka.partition import UNCOMPACTED_SECONDS, Identity, open_partition
from headend.eventlog.log import Batch, LogError, Record

_LONG_POLL_SECONDS = 1.0


async def follow(brokers: Brokers, topic: str) -> AsyncGenerator[Batch, None]:
    """Replay the topic and then follow it, reconnecting after each outage at the same position."""

    async def locate_end() -> tuple[Identity, int]:
        async with open_partition(brokers, topic) as partition:
            return partition.identity, await partition.end()

    identity, replay_end = await brokers.until_answered(locate_end)
    position = identity.start
    if caught_up := position >= replay_end:
        yield Batch((), caught_up=True)
    answered_at = time.monotonic()
    at_end_at = time.time()  # the wall clock, since compaction goes on while this machine sleeps
    while True:
        try:
            async with open_partition(brokers, topic, identity) as partition:
                while True:
                    fetched = await partition.fetch(position, _LONG_POLL_SECONDS)
                    await partition.verify()
                    brokers.answered()
                    answered_at = time.monotonic()
                    if fetched.position > position and time.time() - at_end_at > UNCOMPACTED_SECONDS:
                        raise LogError(f"a reader of {topic} fell so far behind that compaction may have passed it")
                    position = fetched.position
                    if position >= fetched.end:
                        at_end_at = time.time()
                    if fetched.records or (not caught_up and position >= replay_end):
                        caught_up = position >= replay_end
                        yield Batch(fetched.records, caught_up)
        except FAILURES as error:
            await asyncio.sleep(brokers.pause_after(error, failing_since=answered_at))


async def newest(brokers: Brokers, topic: str) -> Record | None:
    """Return the last committed record.

    It looks back from the end in growing steps, since markers and aborted records take up offsets too.
    """
    async with open_partition(brokers, topic) as partition:
        end, step = await partition.end(), 2
        found = None
        while found is None and end > partition.identity.start:
            position = start = max(partition.identity.start, end - step)
            while position < end:
                records, position, _ = await partition.fetch(position, _LONG_POLL_SECONDS)
                found = records[-1] if records else found
            end, step = start, step * 8
        await partition.verify()
        return found

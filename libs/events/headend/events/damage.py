"""Finds the records that a topic's writer must write again.

A running reader skips an unreadable record and keeps the value before it. One that replays has no such value.
"""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing

from google.protobuf.message import DecodeError, Message

from headend.eventlog.log import EventLog


async def damaged_keys(
    events: EventLog, topic: str, kinds: Mapping[str, type[Message]]
) -> AsyncGenerator[set[str], None]:
    """Follow the topic, and give the keys whose latest value is unreadable. `kinds` goes by a key or its prefix."""
    damaged: set[str] = set()
    async with aclosing(events.read(topic)) as batches:
        async for batch in batches:
            for key, value, _ in batch.records:
                damaged.discard(key)
                if value and (kind := kinds.get(key[: key.find("/") + 1] or key)):
                    try:
                        kind.FromString(value)
                    except DecodeError:
                        damaged.add(key)
            if damaged and batch.caught_up:
                yield damaged
                damaged = set()

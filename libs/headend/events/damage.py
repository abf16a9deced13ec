"""Finds the records that a topic's writer must write again.

A reader skips an unreadable record and keeps the value before it. After compaction there would be no such value.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from headend.eventlog.log import EventLog
from headend.events.validation import is_damaged, may_be_ours


async def damaged_keys(
    events: EventLog, topic: str, own_writes: dict[str, bytes | None] | None = None
) -> AsyncGenerator[set[str], None]:
    """Follow the topic, and give the keys whose latest value is unreadable.

    The writer may put what it is about to append in `own_writes`. Such a value is taken out again, and not parsed.
    """
    damaged: set[str] = set()
    own_writes = {} if own_writes is None else own_writes
    async with aclosing(events.read(topic)) as batches:
        async for batch in batches:
            for key, value, _ in batch.records:
                is_own = key in own_writes and own_writes.pop(key) == value
                if not is_own and may_be_ours(key) and is_damaged(topic, key, value):
                    damaged.add(key)
                elif damaged:
                    damaged.discard(key)
            if damaged and batch.caught_up:
                yield damaged
                damaged = set()

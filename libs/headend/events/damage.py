"""Finds the records that a topic's writer must write again.

A reader skips an unreadable record and keeps the value before it. After compaction there would be no such value.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from headend.eventlog.log import EventLog, Record
from headend.events.validation import is_damaged, may_be_ours

_REPLAYED_PER_SECOND = 50_000


class OwnWrites:
    """What a writer has appended and not yet read back. A batch that is the next part of it needs no parsing."""

    def __init__(self) -> None:
        self._records: deque[Record] = deque()

    def expect(self, records: Sequence[Record]) -> None:
        self._records.extend(records)

    def confirm(self, records: Sequence[Record]) -> bool:
        """Tell whether these come next. If not, all are forgotten: compaction may have taken any of them."""
        take = self._records.popleft
        if len(records) <= len(self._records) and [take() for _ in records] == list(records):
            return True
        self._records.clear()
        return False


async def damaged_keys(events: EventLog, topic: str, own: OwnWrites | None = None) -> AsyncGenerator[set[str], None]:
    """Follow the topic, and give the keys whose latest value is unreadable.

    The replay is paced. At a start the other services of the process parse the same records, and callers wait for them.
    """
    damaged: set[str] = set()
    async with aclosing(events.read(topic)) as batches:
        async for records, caught_up in batches:
            is_own = own is not None and own.confirm(records)
            if damaged or not is_own:
                for key, value, _ in records:
                    if not is_own and is_damaged(topic, key, value) and may_be_ours(key):
                        damaged.add(key)
                    elif damaged:
                        damaged.discard(key)
            if not caught_up:
                await asyncio.sleep(len(records) / _REPLAYED_PER_SECOND)
            elif damaged:
                yield damaged
                damaged = set()

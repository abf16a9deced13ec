"""Ending other tasks' waits early."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Interruptions:
    """`interrupt` raises TimeoutError in every `block` that is running."""

    def __init__(self) -> None:
        self._blocks: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def block(self, timeout: float | None = None) -> AsyncIterator[None]:
        async with asyncio.timeout(timeout) as limit:
            self._blocks.add(limit)
            try:
                yield
            finally:
                self._blocks.remove(limit)

    def interrupt(self) -> None:
        for limit in self._blocks:
            if not limit.expired():
                limit.reschedule(0)

"""Gathers the requests of many callers into few transactions."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, NoReturn, TypeVar

from headend.rpc.refusal import RefusalError

# Whoever else wants the database waits for one batch at most.
BATCH_SIZE = 250
LONGEST_PAUSE_SECONDS = 0.1

Item = TypeVar("Item")
Result = TypeVar("Result")


class Batches(Generic[Item, Result]):
    """Gives `work` the waiting items, in the order of their arrival, and each caller its own outcome.

    While items come faster than one at a time, each batch is followed by a pause of `pause_ratio` times its length.
    That leaves the database free for most of the time, and makes the next batch larger. A lone item is not kept
    waiting, and neither is a full batch.
    """

    def __init__(
        self, work: Callable[[list[Item]], Awaitable[Sequence[Result | RefusalError]]], pause_ratio: float = 0
    ) -> None:
        self._work = work
        self._pause_ratio = pause_ratio
        self._waiting: list[tuple[Item, asyncio.Future[Result]]] = []
        self._due = asyncio.Event()

    async def submit(self, item: Item) -> Result:
        """Return the item's result, or raise its refusal. The item is worked on even if the caller gives up."""
        outcome: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, outcome))
        self._due.set()
        return await outcome

    async def run(self) -> NoReturn:
        clock = asyncio.get_running_loop().time
        while True:
            await self._due.wait()
            start = clock()
            pending = await self._work_on_batch() + len(self._waiting)
            if not self._waiting:
                self._due.clear()
            if self._pause_ratio and pending > 1 and len(self._waiting) < BATCH_SIZE:
                await asyncio.sleep(min(self._pause_ratio * (clock() - start), LONGEST_PAUSE_SECONDS))

    async def _work_on_batch(self) -> int:
        batch = self._waiting[:BATCH_SIZE]
        del self._waiting[:BATCH_SIZE]
        results = await self._work([item for item, _ in batch])
        for (_, outcome), result in zip(batch, results, strict=True):
            if outcome.cancelled():
                continue
            if isinstance(result, RefusalError):
                outcome.set_exception(result)
            else:
                outcome.set_result(result)
        return len(batch)

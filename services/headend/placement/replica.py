"""One placement's scheduler, kept warm while another placement leads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from headend.events.commits import Commit
from headend.placement.scheduler.scheduler import Scheduler
from headend.placement.topics import Topics

T = TypeVar("T")

_FOLLOW_PAUSE_SECONDS = 0.05  # so that a busy topic is taken in batches


class Replica:
    """Holds the scheduler from term to term, and runs its long work on a thread that no caller's work can occupy."""

    def __init__(
        self, topics: Topics, make: Callable[[Commit | None], Scheduler], clock: Callable[[], float], thread: Executor
    ) -> None:
        self.topics = topics
        self.warm = False  # whether it has followed the topics, and so needs no replay to take over
        self._make, self._clock, self._thread = make, clock, thread
        self._scheduler: Scheduler | None = None
        self._work: asyncio.Future[Any] | None = None

    async def stand_by(self) -> None:
        """Keep the scheduler in step with both topics until cancelled."""
        self.topics.request_step()
        while True:
            await self.topics.news()
            await self._follow()
            await asyncio.sleep(_FOLLOW_PAUSE_SECONDS)

    async def take_over(self) -> Scheduler:
        """Return the scheduler, with all that has been read. Its next step is the first of a term."""
        await self._finish()
        if self._scheduler is None:
            stored, _ = self.topics.take_stored()
            await self.run(partial(self._start, stored))
        else:
            await self._follow()
        assert self._scheduler is not None
        return self._scheduler

    async def run(self, work: Callable[[], T]) -> T:
        """Run work on the scheduler. It goes on if the caller is cancelled, and the next work waits for it."""
        await self._finish()
        self._work = running = asyncio.get_running_loop().run_in_executor(self._thread, work)
        result = await asyncio.shield(running)
        self._work = None
        return result

    async def _finish(self) -> None:
        if self._work is not None:
            await asyncio.shield(self._work)
            self._work = None

    def _start(self, stored: Commit | None) -> Scheduler:
        self._scheduler = self._make(stored)
        return self._scheduler

    async def _follow(self) -> None:
        await self._finish()
        stored, changed = self.topics.take_stored()
        if self._scheduler is None and stored is None:
            self.warm = True  # there is no layout to follow yet
            return
        commit, now = self.topics.take_input(), self._clock()

        def follow() -> None:
            (self._scheduler or self._start(stored)).follow(commit, stored, changed, now)
            self.warm = True

        await self.run(follow)

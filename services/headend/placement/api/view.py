"""What readers are shown: the layouts that are safely in the log, for as long as this process leads."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from contextlib import asynccontextmanager
from itertools import islice

from headend.model.layout import Role
from headend.placement.api.watching import Watch
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.scheduler import Outcome, Scheduler
from headend.rpc.refusal import unavailable

NOT_LEADING = "this placement no longer leads"


class SortedNames:
    """Keeps a changing set of names in order. It catches up only when read, and then sorts only the new ones."""

    def __init__(self) -> None:
        self.stale = True
        self._names: list[str] = []

    def starting_at(self, first: str, names: Collection[str]) -> Iterator[str]:
        if self.stale:
            kept = [name for name in self._names if name in names]
            if len(kept) < len(names):
                kept += set(names).difference(kept)
                kept.sort()
            self._names, self.stale = kept, False
        return islice(self._names, bisect_left(self._names, first), None)


class View:
    """Holds what callers may see during one term as leader, and the locks that keep them apart from planning."""

    def __init__(self, scheduler: Scheduler, request_step: Callable[[], None]) -> None:
        self.layouts = dict(scheduler.layouts)
        self.scheduler = scheduler
        self.request_step = request_step  # has the scheduler take a step
        self.planner = scheduler.planner
        self.machines: Mapping[str, Machine] = {}
        # Held from the start of a step until its outcome is shown. Only its holder may touch the scheduler.
        self.planning = asyncio.Lock()
        self._reading = asyncio.Lock()
        self.revision = 0
        self.outcomes = 0  # how many have been shown. The layout can change with no new revision.
        self.next_outcome = asyncio.Event()  # set when one is shown, or the view closes
        self.closed = False
        self.watches: set[Watch] = set()
        self._order = SortedNames()
        self._waiting_order = SortedNames()

    def show(self, outcome: Outcome) -> None:
        """Make an outcome visible and pass it to the watches. Its records must be in the log."""
        self.revision, self.planner, self._waiting_order.stale = outcome.revision, self.scheduler.planner, True
        self.outcomes += 1
        self.next_outcome.set()
        self.next_outcome = asyncio.Event()
        self.machines = outcome.machines
        for name, value in outcome.layouts.items():
            if value is None or name not in self.layouts:
                self._order.stale = True
            if value is None:
                self.layouts.pop(name, None)
            else:
                self.layouts[name] = value
        for watch in self.watches:
            watch.add(outcome)

    @asynccontextmanager
    async def read_lock(self) -> AsyncIterator[None]:
        """Hold off planning so that the planner can be read. Readers queue apart, so a step waits for one at most."""
        async with self._reading, self.planning:
            if self.closed:
                raise unavailable(NOT_LEADING)
            yield

    def close(self) -> None:
        """End the view and wake all who wait on it, because this replica has stopped leading."""
        self.closed = True
        self.next_outcome.set()
        for watch in self.watches:
            watch.wakeup.set()

    def names_from(self, first: str) -> Iterator[str]:
        return self._order.starting_at(first, self.layouts)

    def waiting_from(self, first: str, role: Role | None) -> Iterator[str]:
        """Yield the names with unmet demands in order. With a role, it may leave out those that do not lack it."""
        names = self._waiting_order.starting_at(first, self.planner.waiting())
        blocked = self.planner.state.waiting.blocked
        return filter(blocked[role].__contains__, names) if role in blocked else names

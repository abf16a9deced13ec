"""What readers are shown: the layouts that are safely in the log, for as long as this process leads."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Collection, Generator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TypeVar

from headend.model.layout import Role
from headend.placement.api.health import Reported
from headend.placement.api.stream_labels import StreamLabels
from headend.placement.api.totals import HealthTotals
from headend.placement.api.watching import Watch
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.scheduler import Outcome, Scheduler
from headend.rpc.refusal import unavailable

NOT_LEADING = "this placement no longer leads"

T = TypeVar("T")
# A long read. It yields often, and a plan may be made wherever it does, so it goes through copies of collections.
Read = Generator[None, None, T]

_TURN_SECONDS = 0.004
_SHORTEST_REST_SECONDS = 0.0005
# A read that needs no planner waits for a step too, but only for as long as a failover should take.
_GIVE_WAY_SECONDS = 0.25
# After that it waits this many times as long as the last turn took, so a slow step still gets most of the core.
_GIVE_WAY_TURNS = 4
_MOST_NOTED = 1_000
_NAMES_PER_SLICE = 256


class _Turns:
    """Lets readers use the event loop one at a time, and leaves it to other work for a while after each."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._rest_until = 0.0
        self.last_seconds = 0.0

    @asynccontextmanager
    async def take(self, guard: AbstractAsyncContextManager[None]) -> AsyncIterator[None]:
        async with self._lock:
            if (rest := self._rest_until - time.monotonic()) > _SHORTEST_REST_SECONDS:
                await asyncio.sleep(rest)
            async with guard:
                began = time.monotonic()
                try:
                    yield
                finally:
                    self.last_seconds = (now := time.monotonic()) - began
                    self._rest_until = now + self.last_seconds / 4


class SortedNames:
    """Keeps a changing set of names in order. It catches up only when read, and then sorts only the new ones."""

    def __init__(self) -> None:
        self.stale = True  # any name may have come or gone
        self._names: list[str] = []
        self._noted: list[str] = []

    def note(self, names: Collection[str]) -> None:
        """Take note of names that may have come or gone. A few of them cost the next read no pass over all."""
        self.stale |= len(names) + len(self._noted) > _MOST_NOTED
        if not self.stale:
            self._noted += names

    def starting_at(self, first: str, names: Collection[str]) -> Iterator[str]:
        if self.stale:
            kept = [name for name in self._names if name in names]
            if len(kept) < len(names):
                kept += set(names).difference(kept)
                kept.sort()
            self._names, self.stale = kept, False
        else:
            for name in self._noted:
                place = bisect_left(self._names, name)
                listed = self._names[place : place + 1] == [name]
                self._names[place : place + listed] = [name] if name in names else []
        self._noted = []
        return self._from(first)

    def _from(self, first: str) -> Iterator[str]:
        """Yield the names a slice at a time, since another read may change the list in between."""
        while some := self._names[(place := bisect_left(self._names, first)) : place + _NAMES_PER_SLICE]:
            yield from some
            first = some[-1] + "\0"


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
        self._planner_turns, self._layout_turns = _Turns(), _Turns()
        self._step: tuple[float, asyncio.Event] | None = None  # until when readers wait for it, and its end
        self.revision = 0
        self.outcomes = 0  # how many have been shown. The layout can change with no new revision.
        self.stream_edits = 0  # how many of them may have changed the settings of streams
        self.next_outcome = asyncio.Event()  # set when one is shown, or the view closes
        self.closed = False
        self.watches: set[Watch] = set()
        self._order = SortedNames()
        self._waiting_order = SortedNames()
        self._stream_order = SortedNames()
        self._labels = StreamLabels()
        self._reported = Reported(self.machines)
        self.totals = HealthTotals()  # read it through `assessing.totals_of`

    @property
    def reported(self) -> Reported:
        if self._reported.machines is not self.machines:
            self._reported = Reported(self.machines)
        return self._reported

    def show(self, outcome: Outcome) -> None:
        """Make an outcome visible and pass it to the watches. Its records must be in the log."""
        self.stream_edits += bool(outcome.edited) or self.planner is not self.scheduler.planner
        for index in (self._stream_order, self._labels):
            index.stale |= self.planner is not self.scheduler.planner
            index.note(outcome.edited)
        self.totals.stale |= self.planner is not self.scheduler.planner
        self.totals.note(outcome.edited, outcome.layouts)
        self.revision, self.planner, self._waiting_order.stale = outcome.revision, self.scheduler.planner, True
        self.outcomes += 1
        self.next_outcome.set()
        self.next_outcome = asyncio.Event()
        self.machines = outcome.machines
        for name, value in outcome.layouts.items():
            if not self._order.stale and (value is None or name not in self.layouts):
                self._order.note((name,))
            if value is None:
                self.layouts.pop(name, None)
            else:
                self.layouts[name] = value
        for watch in self.watches:
            watch.add(outcome)

    @asynccontextmanager
    async def stepping(self) -> AsyncIterator[None]:
        """Keep readers off the planner for one step, and off the event loop while the step is young."""
        async with self.planning:
            self._step = _, ended = time.monotonic() + _GIVE_WAY_SECONDS, asyncio.Event()
            try:
                yield
            finally:
                self._step = None
                ended.set()

    @asynccontextmanager
    async def _after_short_step(self) -> AsyncIterator[None]:
        if self._step:
            until, ended = self._step
            left = max(until - time.monotonic(), _GIVE_WAY_TURNS * self._layout_turns.last_seconds)
            if left > _SHORTEST_REST_SECONDS:
                with suppress(TimeoutError):
                    async with asyncio.timeout(left):
                        await ended.wait()
        yield

    @asynccontextmanager
    async def read_lock(self) -> AsyncIterator[None]:
        """Hold off planning so that the planner can be read. Readers queue apart, so a step waits for one at most.

        The block must be brief, and must not wait. Work that grows with the streams belongs in `read`.
        """
        async with self._planner_turns.take(self.planning):
            if self.closed:
                raise unavailable(NOT_LEADING)
            yield

    async def read(self, work: Read[T], *, needs_planner: bool = True) -> T:
        """Run a long read in turns of a few milliseconds, between which plans are made. Return its result."""
        while True:
            async with self.read_lock() if needs_planner else self._layout_turns.take(self._after_short_step()):
                end = time.monotonic() + _TURN_SECONDS
                try:
                    next(work)
                    while time.monotonic() < end:
                        next(work)
                except StopIteration as finished:
                    result: T = finished.value
                    return result

    def close(self) -> None:
        """End the view and wake all who wait on it, because this replica has stopped leading."""
        self.closed = True
        self.next_outcome.set()
        for watch in self.watches:
            watch.wakeup.set()

    def names_from(self, first: str) -> Iterator[str]:
        return self._order.starting_at(first, self.layouts)

    def streams_from(self, first: str) -> Iterator[str]:
        """Yield the streams' names in order, also of those that have no layout."""
        return self._stream_order.starting_at(first, self.planner.state.streams)

    def labels(self) -> Read[StreamLabels]:
        """Return the streams' labels. They are up to date until the read next yields."""
        while self._labels.behind:
            yield
            self._labels.catch_up(self.planner.state.streams)
        return self._labels

    def waiting_from(self, first: str, role: Role | None) -> Iterator[str]:
        """Yield the names with unmet demands in order. With a role, it may leave out those that do not lack it."""
        names = self._waiting_order.starting_at(first, self.planner.waiting())
        blocked = self.planner.state.waiting.blocked
        return filter(blocked[role].__contains__, names) if role in blocked else names

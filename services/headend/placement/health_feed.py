"""Tells its listeners when a stream's condition or a streamer changes, for one term as leader.

A step of the scheduler only leaves a note here. The streams that it may have changed are assessed a little later, once
the plan has reached the streamers, and a few at a time. So a failover never waits for this, and a change that is undone
within `SETTLE_SECONDS` may go unseen.
"""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse
from math import inf
from time import monotonic
from typing import NamedTuple

from headend.model.layout import Role
from headend.model.stream import Stream
from headend.placement.api.assessing import assessor_now, assessor_of
from headend.placement.api.conditions import Answer, Cause, Condition, Conditions, missed_failover
from headend.placement.api.view import Read, View
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.scheduler import Outcome
from headend.rpc.refusal import RefusalError

SETTLE_SECONDS = 0.5

_SETTLE_SECONDS_PER_LAYOUT = 0.0001  # a large plan takes longer to reach the streamers
_STREAMS_PER_STEP, _NAMES_PER_STEP = 100, 1_000
_TURN_SECONDS = 0.002
_REST_SECONDS = 0.005  # after each turn
_MAX_UNNOTICED_SECONDS = 60
_RECHECK_SECONDS = 15.0  # time alone turns a role that is not applied into a failure


class StreamChange(NamedTuple):
    """The new condition of some streams that have changed alike. Each has one at the start of a term, with no `before`.

    Most streams of a streamer change together, and a listener then does its work once for them.
    """

    streams: dict[str, Stream | None]  # their settings, by name
    time: float  # of the plan that showed it, in seconds since the epoch
    condition: Condition | None  # None, like the settings, if the streams are deleted
    before: Condition | None
    before_time: float  # since when `before` had held
    unnoticed_seconds: float = 0.0  # if they have just lost their video: how long before `time`, by the ingest's word


class MachineChange(NamedTuple):
    """A streamer's new settings or status. Each streamer has one at the start of a term."""

    name: str
    time: float
    machine: Machine | None  # None if it is deleted


class _Note(NamedTuple):
    """What one plan may have changed, and when to look at it."""

    due: float  # by the loop's clock
    time: float
    edited: Collection[str]
    layouts: Collection[str]
    machines: Mapping[str, Machine]


class HealthFeed:
    """Follows the conditions of all streams. Add the listeners before `run`.

    A listener must be brief. It is called with planning held off, so it may read the planner.
    """

    def __init__(self, view: View, clock: Callable[[], float]) -> None:
        self.view = view
        self.on_stream: list[Callable[[StreamChange], None]] = []
        self.on_machine: list[Callable[[MachineChange], None]] = []
        self.complete = asyncio.Event()  # set once every stream has been assessed in this term
        self.conditions: dict[str, tuple[Condition, float]] = {}  # each with the time since which it holds
        self.machines: Mapping[str, Machine] = {}  # as the listeners were last told
        self._clock = clock
        self._notes: deque[_Note] = deque()
        self._noted = asyncio.Event()
        self._begun = False
        self._blocked: dict[Role, set[str]] = {}
        self._stale: dict[str, float] = {}  # the streams to assess, each with the time of its change
        self._stale_since = 0.0  # none of them has an earlier time
        self._marking = inf  # the time of the notes that are being taken
        self._starting: set[str] = set()
        self._assessing: tuple[int, Conditions] | None = None  # with the count of outcomes that it is good for

    def note(self, outcome: Outcome) -> None:
        """Take note of an outcome that has been shown, in constant time."""
        if self.on_stream or self.on_machine:
            now = asyncio.get_running_loop().time()
            settled = max(now, self._notes[-1].due if self._notes else now)
            due = max(now + SETTLE_SECONDS, settled + len(outcome.layouts) * _SETTLE_SECONDS_PER_LAYOUT)
            time = outcome.time.ToNanoseconds() / 1e9
            self._notes.append(_Note(due, time, outcome.edited, outcome.layouts, outcome.machines))
            self._noted.set()

    def assessed_until(self, now: float) -> float:
        """Return a time before which every change has been told."""
        if not self._begun:
            return 0.0
        noted, stale = self._notes[0].time if self._notes else now, self._stale_since if self._stale else now
        return min(now, noted, self._marking, stale)

    def present(self) -> Iterator[list[StreamChange]]:
        """Yield the conditions of all streams, with no `before`, some at a time. Plans may be made in between."""
        names = list(self.conditions)
        for start in range(0, len(names), _STREAMS_PER_STEP):
            streams, groups = self.view.planner.state.streams, dict[int, StreamChange]()
            for name in names[start : start + _STREAMS_PER_STEP]:
                if known := self.conditions.get(name):
                    if (group := groups.get(id(known))) is None:
                        group = groups[id(known)] = StreamChange({}, known[1], known[0], None, known[1])
                    group.streams[name] = stream.settings if (stream := streams.get(name)) else None
            yield list(groups.values())

    async def run(self) -> None:
        """Assess what changes, until the view is closed."""
        now = asyncio.get_running_loop().time
        recheck_at = now() + _RECHECK_SECONDS
        with suppress(RefusalError):
            while True:
                if self._notes and self._notes[0].due <= now():
                    await self.view.read(self._take_notes(now()))
                if now() >= recheck_at:
                    recheck_at = now() + _RECHECK_SECONDS
                    await self.view.read(self._mark(list(self._starting.difference(self._stale)), self._clock()))
                if self._stale:
                    await self._assess_some()
                    await asyncio.sleep(_REST_SECONDS)
                    continue
                if self._begun:
                    self.complete.set()
                if self._notes:
                    await asyncio.sleep(self._notes[0].due - now())
                    continue
                self._noted.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(recheck_at if self._starting else None):
                        await self._noted.wait()

    def _take_notes(self, now: float) -> Read[None]:
        """Mark the streams that the due notes may have changed."""
        time = 0.0
        while self._notes and self._notes[0].due <= now:
            _, time, edited, layouts, machines = self._notes.popleft()
            self._marking = min(self._marking, time)
            if self._begun:
                yield from self._mark([*layouts, *filterfalse(layouts.__contains__, edited)], time)
            else:
                yield from self._mark(list(self.view.planner.state.streams), time)
            before, self.machines = self.machines, machines
            if machines is not before:
                changed = [name for name, machine in machines.items() if before.get(name) is not machine]
                for name in (*changed, *sorted(before.keys() - machines.keys())):
                    for listener in self.on_machine:
                        listener(MachineChange(name, time, machines.get(name)))
                    if self._begun:
                        self._queue(self._touched_by(name, before.get(name), machines.get(name)), time)
                    yield
            self._begun = True
        for role, blocked in list(self.view.planner.state.waiting.blocked.items()):
            if blocked.keys() != (known := self._blocked.get(role, set())):
                self._blocked[role] = set(blocked)
                yield from self._mark(list(known ^ self._blocked[role]), time)
        self._marking = inf

    def _mark(self, names: Sequence[str], time: float) -> Read[None]:
        """Queue streams by their streamer, so that those which change alike are assessed in one turn."""
        by_streamer: defaultdict[str, list[str]] = defaultdict(list)
        for start in range(0, len(names), _NAMES_PER_STEP):
            streams = self.view.planner.state.streams
            for name in names[start : start + _NAMES_PER_STEP]:
                stream = streams.get(name)
                by_streamer[next(iter(stream.holders), "") if stream else ""].append(name)
            yield
        for alike in by_streamer.values():
            for start in range(0, len(alike), _NAMES_PER_STEP):
                self._queue(alike[start : start + _NAMES_PER_STEP], time)
                yield

    def _queue(self, names: Collection[str], time: float) -> None:
        """Put streams at the head of the queue, so that news never waits behind a pass over all streams."""
        if names:
            self._stale_since = min(self._stale_since, time) if self._stale else time
            for name in self._stale.keys() & names:
                del self._stale[name]
            self._stale.update(dict.fromkeys(names, time))

    def _touched_by(self, name: str, old: Machine | None, new: Machine | None) -> list[str]:
        """Return the streams whose condition may depend on how this streamer has changed."""
        was, now = (machine.reports.by_stream if machine and machine.reports else {} for machine in (old, new))
        if old and new and old.reports and new.reports and _standing(old) == _standing(new):
            differing = [each for each, report in now.items() if each not in was or was[each][:-1] != report[:-1]]
            return [*differing, *(was.keys() - now.keys()), *old.reports.troubled, *new.reports.troubled]
        if old and new and not old.reports and not new.reports and _standing(old) == _standing(new):
            return []
        streamer = self.view.planner.state.streamers.get(name)
        return [*(streamer.held if streamer else ()), *was, *now]

    async def _assess_some(self) -> None:
        view = self.view
        if self._assessing is None or self._assessing[0] != view.outcomes:
            await view.read(assessor_of(view, self._clock()))  # which indexes the new reports, in turns
        async with view.read_lock():
            if self._assessing is None or self._assessing[0] != view.outcomes:
                conditions = Conditions(assessor_now(view, self._clock()), view.planner.state, view.machines)
                self._assessing = view.outcomes, conditions
            end = monotonic() + _TURN_SECONDS
            self._assess(self._assessing[1])
            while self._stale and monotonic() < end:
                self._assess(self._assessing[1])
            if not self._stale:
                self._assessing, self._stale = None, {}  # its time grows old, and an emptied dict keeps its size

    def _assess(self, conditions: Conditions) -> None:
        """Assess the streams at the head of the queue, and tell of those together that have changed alike."""
        streams, stale, known = self.view.planner.state.streams, self._stale, self.conditions
        groups: dict[tuple[int, int, float], StreamChange] = {}
        for _ in range(min(_STREAMS_PER_STEP, len(stale))):
            name, time = stale.popitem()
            stream, earlier = streams.get(name), known.get(name)
            condition = conditions.of(stream) if stream else None
            if (group := groups.get(key := (id(condition), id(earlier), time))) is None:
                before, before_time = earlier or (None, time)
                group = groups[key] = StreamChange({}, max(time, before_time), condition, before, before_time)
            if stream:
                group.streams[stream.name] = stream.settings
            else:
                group.streams[name] = None
        for change in groups.values():
            condition = change.condition
            if condition and Cause.STARTING in (condition.video.cause, condition.recording.cause):
                self._starting.update(change.streams)
            elif self._starting:
                self._starting.difference_update(change.streams)
                self._starting = self._starting or set()  # an emptied set keeps its size
            if condition != change.before:
                for each in self._in_detail(change):
                    self._tell(each)

    def _in_detail(self, change: StreamChange) -> list[StreamChange]:
        """Add a failover that was too quick to be seen, or how long ago each stream lost its video."""
        before, condition, machines = change.before, change.condition, self.view.machines
        if not (before and condition):
            return [change]
        if between := missed_failover(before, condition, machines):
            return [change._replace(condition=between), change._replace(before=between, before_time=change.time)]
        if (before.video.answer, condition.video.answer) != (Answer.YES, Answer.NO):
            return [change]
        by_seconds: defaultdict[int, dict[str, Stream | None]] = defaultdict(dict)
        for name, settings in change.streams.items():
            by_seconds[_unnoticed(machines.get(condition.video.streamer), name)][name] = settings
        return [change._replace(streams=some, unnoticed_seconds=seconds) for seconds, some in by_seconds.items()]

    def _tell(self, change: StreamChange) -> None:
        if change.condition is None:
            for name in change.streams:
                del self.conditions[name]
        else:
            self.conditions.update(dict.fromkeys(change.streams, (change.condition, change.time)))
        for listener in self.on_stream:
            listener(change)


def _unnoticed(machine: Machine | None, name: str) -> int:
    if machine and machine.online and machine.reports and (report := machine.reports.by_stream.get(name)):
        return min(machine.reports.entry(report).unnoticed_seconds, _MAX_UNNOTICED_SECONDS)
    return 0


def _standing(machine: Machine) -> tuple[object, ...]:
    """Return what bears on all the streams of a streamer."""
    return machine.status.connection, machine.config_error, machine.status.archive_disks

"""Tells its listeners when a stream's condition or a streamer changes, for one term as leader.

A step of the scheduler only leaves a note here. The streams that it may have changed are assessed a little later, once
the plan has reached the streamers, and a few at a time. So a failover never waits for this, and a change that is undone
within `SETTLE_SECONDS` may go unseen.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from headend.events.commits import Commit
from headend.events.topics import STREAM_PREFIX
from headend.model.layout import Role
from headend.model.stream import Stream
from headend.placement.api.assessing import assessor_of
from headend.placement.api.conditions import Answer, Cause, Condition, condition_of, missed_failover
from headend.placement.api.health import Assessor, Health
from headend.placement.api.view import Read, View
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.scheduler import Outcome
from headend.rpc.refusal import RefusalError

SETTLE_SECONDS = 0.5

_SETTLE_SECONDS_PER_LAYOUT = 0.0001  # a large plan takes longer to reach the streamers
_STREAMS_PER_TURN = 100
_REST_SECONDS = 0.005  # after each turn
_MAX_UNNOTICED_SECONDS = 60
_RECHECK_SECONDS = 15.0  # time alone turns a role that is not applied into a failure


class StreamChange(NamedTuple):
    """A stream's new condition. Each stream has one at the start of a term, with no `before`."""

    name: str
    time: float  # of the plan that showed it, in seconds since the epoch
    condition: Condition | None  # None, like `settings` and `health`, if the stream is deleted
    settings: Stream | None
    health: Health | None
    before: Condition | None
    before_time: float  # since when `before` had held
    unnoticed_seconds: float = 0.0  # if it has just lost its video: how long before `time`, by its ingest's word


class MachineChange(NamedTuple):
    """A streamer's new settings or status. Each streamer has one at the start of a term."""

    name: str
    time: float
    machine: Machine | None  # None if it is deleted


class _Note(NamedTuple):
    """What one plan may have changed, and when to look at it."""

    due: float  # by the loop's clock
    time: float
    keys: list[Collection[str]]  # of inventory's records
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
        self._keys: list[Collection[str]] = []
        self._notes: deque[_Note] = deque()
        self._noted = asyncio.Event()
        self._begun = False
        self._blocked: dict[Role, set[str]] = {}
        self._stale: dict[str, float] = {}  # the streams to assess, each with the time of its change
        self._starting: set[str] = set()
        self._assessor: tuple[int, Assessor] | None = None  # with the count of outcomes that it is good for

    def note(self, commit: Commit | None, outcome: Outcome | None) -> None:
        """Take note of a step, in constant time. Its outcome must have been shown."""
        if not (self.on_stream or self.on_machine):
            return
        if commit is not None:
            self._keys.append(commit.values.keys())
        if outcome is not None:
            now = asyncio.get_running_loop().time()
            settled = max(now, self._notes[-1].due if self._notes else now)
            due = max(now + SETTLE_SECONDS, settled + len(outcome.layouts) * _SETTLE_SECONDS_PER_LAYOUT)
            keys, self._keys = self._keys, []
            self._notes.append(_Note(due, outcome.time.ToNanoseconds() / 1e9, keys, outcome.layouts, outcome.machines))
            self._noted.set()

    def assessed_until(self, now: float) -> float:
        """Return the time before which every change has been told. It looks at each stream that waits."""
        if not self._begun:
            return 0.0
        return min(now, self._notes[0].time if self._notes else now, min(self._stale.values(), default=now))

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
                    self._stale = dict.fromkeys(self._starting, self._clock()) | self._stale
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
            _, time, keys, layouts, machines = self._notes.popleft()
            if self._begun:
                edited = (key[len(STREAM_PREFIX) :] for some in keys for key in some if key.startswith(STREAM_PREFIX))
                yield from self._mark(edited, time)
                yield from self._mark(layouts, time)
            else:
                yield from self._mark(list(self.view.planner.state.streams), time)
            before, self.machines = self.machines, machines
            if machines is not before:
                changed = [name for name, machine in machines.items() if before.get(name) is not machine]
                for name in (*changed, *sorted(before.keys() - machines.keys())):
                    for listener in self.on_machine:
                        listener(MachineChange(name, time, machines.get(name)))
                    if self._begun:
                        yield from self._mark(self._touched_by(name, before.get(name), machines.get(name)), time)
                    yield
            self._begun = True
        for role, blocked in list(self.view.planner.state.waiting.blocked.items()):
            if blocked.keys() != (known := self._blocked.get(role, set())):
                self._blocked[role] = set(blocked)
                yield from self._mark(known ^ self._blocked[role], time)

    def _mark(self, names: Iterable[str], time: float) -> Read[None]:
        """Put streams at the head of the queue, so that news never waits behind a pass over all streams."""
        for name in names:
            self._stale.pop(name, None)
            self._stale[name] = time
            yield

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
        if self._assessor is None or self._assessor[0] != view.outcomes:
            await view.read(assessor_of(view, self._clock()))  # which indexes the new reports, in turns
        async with view.read_lock():
            if self._assessor is None or self._assessor[0] != view.outcomes:
                self._assessor = view.outcomes, Assessor(view.planner, view.layouts, view.machines, self._clock())
            for _ in range(min(_STREAMS_PER_TURN, len(self._stale))):
                self._assess(self._assessor[1], *self._stale.popitem())
            if not self._stale:
                self._assessor, self._stale = None, {}  # its time grows old, and an emptied dict keeps its size

    def _assess(self, assessor: Assessor, name: str, time: float) -> None:
        state = self.view.planner.state
        stream, health = state.streams.get(name), assessor.assess(name)
        condition = condition_of(stream, health, state, self.view.machines) if stream and health else None
        before, before_time = self.conditions.get(name) or (None, time)
        if condition and Cause.STARTING in (condition.video.cause, condition.recording.cause):
            self._starting.add(name)
        else:
            self._starting.discard(name)
        if condition == before:
            return
        machines, settings = self.view.machines, stream.settings if stream else None
        change = StreamChange(name, max(time, before_time), condition, settings, health, before, before_time)
        if before and condition:
            if between := missed_failover(before, condition, machines):
                self._tell(change._replace(condition=between))
                change = change._replace(before=between, before_time=change.time)
            elif (before.video.answer, condition.video.answer) == (Answer.YES, Answer.NO):
                change = change._replace(unnoticed_seconds=_unnoticed(machines.get(condition.video.streamer), name))
        self._tell(change)

    def _tell(self, change: StreamChange) -> None:
        if change.condition is None:
            del self.conditions[change.name]
        else:
            self.conditions[change.name] = change.condition, change.time
        for listener in self.on_stream:
            listener(change)


def _unnoticed(machine: Machine | None, name: str) -> int:
    if machine and machine.online and machine.reports and (report := machine.reports.by_stream.get(name)):
        return min(machine.reports.entry(report).unnoticed_seconds, _MAX_UNNOTICED_SECONDS)
    return 0


def _standing(machine: Machine) -> tuple[object, ...]:
    """Return what bears on all the streams of a streamer."""
    return machine.status.connection, machine.config_error, machine.status.archive_disks

"""Decides which problems are told of, when, and together with which others. Pure.

Each problem that is told of gets one alert for its beginning and then one for its end. `take` updates memory before its
records are written: if that write fails, discard the tracker, and make another from the topic.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count, islice
from math import inf
from typing import NamedTuple

from headend.eventlog.log import Record
from headend.events.alerts import ALERT_PREFIX, BEGINS, ENDS, TYPES, Alert, Item, Resolution, encoded
from headend.placement.alerts.observations import Observation, Slot
from headend.placement.alerts.problems import Problem, Timing

MAX_ITEM_BYTES = 800_000  # of one alert, which must fit a record
RELAPSE_SECONDS = 900  # a problem that is back within this time must stay away for longer
RELAPSE_FACTOR, MAX_CLEAR_FACTOR = 4, 16

_RECORDS_PER_WRITE = 2_000


class Write(NamedTuple):
    """Records to append together, and the alert among them, if any."""

    records: list[Record]
    alert: Alert | None


@dataclass(slots=True)
class _Group:
    """The problems that wait for the next alert of one type."""

    members: dict[Problem, None] = field(default_factory=dict)
    opened: float = 0.0
    joined: float = 0.0
    sent: float = -inf
    overflowed: bool = False  # the last alert had no room for all

    def due(self, timing: Timing) -> float:
        if not self.members:
            return inf
        if self.overflowed:
            return self.sent
        return max(min(self.joined + timing.quiet, self.opened + timing.window), self.sent + timing.window)


class Tracker:
    """Holds the problems, beginning with those that an earlier leader stored."""

    def __init__(self, timing: Timing, stored: Iterable[Problem] = ()) -> None:
        self.subjects: dict[str, dict[Slot, Problem]] = {}
        self._timing = timing
        self._groups = {name: _Group() for name in TYPES}
        self._timers: list[tuple[float, int, Problem]] = []  # a heap, in which an outdated entry is skipped
        self._order = count()
        self._stored: set[Problem] = set()  # those that are in the topic, or will be
        self._unwritten: dict[str, Problem | None] = {}
        self._cleared: OrderedDict[str, tuple[float, int]] = OrderedDict()  # when, and with which factor, by key
        for problem in stored:
            self.subjects.setdefault(problem.subject, {})[problem.kind, problem.role] = problem
            self._stored.add(problem)
            self._schedule(problem)

    def observe(self, seen: Observation) -> None:
        """Take in how a subject is doing. The same observation again changes nothing."""
        for slot, problem in self.subjects.get(seen.subject, {}).items():
            if trouble := seen.troubles.get(slot):
                changed = problem.present(trouble)
            else:
                ending = seen.endings.get(problem.kind, Resolution.RECOVERED)
                changed = slot not in seen.unknown and problem.absent(ending, seen.time)
            if changed:
                self._schedule(problem)
                if problem in self._stored:
                    self._store(problem)
        for (kind, role), (cause, detail, streamer, since, starting, was_working) in seen.troubles.items():
            if (kind, role) not in (own := self.subjects.setdefault(seen.subject, {})):
                facts = seen.subject, kind, role, seen.namespace, seen.labels, cause, detail, streamer, since, since
                own[kind, role] = problem = Problem(*facts, starting=starting and not was_working)
                cleared, factor = self._cleared.get(problem.key, (-inf, 1))
                if since - cleared < RELAPSE_SECONDS:
                    problem.clear_factor = min(factor * RELAPSE_FACTOR, MAX_CLEAR_FACTOR)
                self._schedule(problem)
                if was_working:  # so that an outage which spans a takeover is told. A large apply writes nothing
                    self._store(problem)

    def next_due(self) -> float:
        """Return the time from which `take` may have something to do."""
        if self._unwritten:
            return -inf
        return min(self._timers[0][0] if self._timers else inf, *(g.due(self._timing) for g in self._groups.values()))

    def take(self, now: float, alert_id: str) -> Write:
        """Return the next write, with one alert at most. All that happened before `now` must have been observed."""
        while self._timers and self._timers[0][0] <= now:
            due, _, problem = heappop(self._timers)
            if self._is_held(problem) and problem.due(self._timing) == due:
                self._on_due(problem, now)
        while self._cleared and now - next(iter(self._cleared.values()))[0] > RELAPSE_SECONDS + self._timing.to_start:
            self._cleared.popitem(last=False)
        for name, group in self._groups.items():
            if group.due(self._timing) <= now:
                return self._send(Alert(alert_id, name, now, []), group)
        return Write(self._records(list(islice(self._unwritten, _RECORDS_PER_WRITE))), None)

    def _schedule(self, problem: Problem) -> None:
        if problem.announced:  # it may be back before its end was told
            self._groups[ENDS[problem.kind].name].members.pop(problem, None)
        if (due := problem.due(self._timing)) is not None:
            heappush(self._timers, (due, next(self._order), problem))

    def _on_due(self, problem: Problem, now: float) -> None:
        group = self._groups[(ENDS if problem.announced else BEGINS)[problem.kind].name]
        if problem in group.members:
            return
        if not problem.is_worth_telling(self._timing):
            self._forget(problem)
            return
        if not group.members:
            group.opened, group.overflowed = now, False
        group.members[problem], group.joined = None, now

    def _send(self, alert: Alert, group: _Group) -> Write:
        items: list[Item] = []
        told, size = [], 0
        for problem in sorted(group.members, key=lambda each: each.subject):
            item = problem.item()
            if (size := size + len(encoded(item)) + 1) > MAX_ITEM_BYTES and items:
                break
            items.append(item)
            told.append(problem)
        for problem in told:
            del group.members[problem]
            if problem.announced:
                self._forget(problem)
                self._cleared.pop(problem.key, None)
                self._cleared[problem.key] = alert.time, problem.clear_factor
            else:
                problem.announced = True
                self._store(problem)
                self._schedule(problem)
        group.sent, group.overflowed = alert.time, bool(group.members)
        alert = alert._replace(items=items)
        event = Record(ALERT_PREFIX + alert.id, encoded(alert.cloud_event()))
        return Write([*self._records([problem.key for problem in told]), event], alert)

    def _is_held(self, problem: Problem) -> bool:
        return self.subjects.get(problem.subject, {}).get((problem.kind, problem.role)) is problem

    def _store(self, problem: Problem) -> None:
        self._stored.add(problem)
        self._unwritten[problem.key] = problem

    def _forget(self, problem: Problem) -> None:
        own = self.subjects[problem.subject]
        del own[problem.kind, problem.role]
        if not own:
            del self.subjects[problem.subject]
        if problem in self._stored:
            self._stored.remove(problem)
            self._unwritten[problem.key] = None

    def _records(self, keys: list[str]) -> list[Record]:
        return [Record(key, problem.stored() if (problem := self._unwritten.pop(key)) else None) for key in keys]

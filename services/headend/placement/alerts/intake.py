"""Passes the feed's changes to the tracker, but for streams that start in good time. Pure.

Every new stream is without video for a moment. The tracker would follow that as a problem, and then forget it untold
and unstored. So such streams wait here, a whole change at a time, and reach the tracker only if they take too long or
change in another way. It then decides as if it had known of them all along.
"""

from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import NamedTuple

from headend.events.topics import STREAM_PREFIX
from headend.model.stream import Stream
from headend.placement.alerts.observations import Observation, of_machine, of_stream, of_streams
from headend.placement.alerts.problems import Timing
from headend.placement.alerts.tracker import Tracker, Write
from headend.placement.health_feed import MachineChange, StreamChange


class _Start(NamedTuple):
    """Streams that began to start together, and are still held back."""

    due: float
    order: int
    seen: Observation
    streams: dict[str, Stream | None]


class Intake:
    """Stands before a tracker, and has its `next_due` and `take`."""

    def __init__(self, tracker: Tracker, timing: Timing) -> None:
        self.tracker, self._timing = tracker, timing
        self._start_of: dict[str, _Start] = {}
        self._starts: list[_Start] = []  # a heap
        self._order = count()

    def observe(self, change: StreamChange | MachineChange) -> None:
        if isinstance(change, MachineChange):
            self.tracker.observe(of_machine(change))
            return
        seen, streams, subjects = of_streams(change), change.streams, self.tracker.subjects
        if self._start_of:
            for name in self._start_of.keys() & streams.keys():
                start = self._start_of.pop(name)
                settings = start.streams.pop(name)
                if seen.troubles or seen.unknown or seen.time >= start.due:
                    self.tracker.observe(of_stream(start.seen, name, settings))
            self._start_of = self._start_of or {}  # an emptied dict keeps its size
        starts = all(each.starting and not each.was_working for each in seen.troubles.values())
        tracked = [name for name in streams if STREAM_PREFIX + name in subjects] if subjects else []
        for name in tracked if starts else streams:
            self.tracker.observe(of_stream(seen, name, streams[name]))
        if starts and seen.troubles and len(tracked) < len(streams):
            due = min(each.since for each in seen.troubles.values()) + self._timing.to_start
            heappush(self._starts, start := _Start(due, next(self._order), seen, dict(streams)))
            for name in tracked:
                del start.streams[name]
            self._start_of.update(dict.fromkeys(start.streams, start))

    def next_due(self) -> float:
        return min(self._starts[0].due if self._starts else inf, self.tracker.next_due())

    def take(self, now: float, alert_id: str) -> Write:
        while self._starts and self._starts[0].due <= now:
            start = heappop(self._starts)
            for name, settings in start.streams.items():
                del self._start_of[name]
                self.tracker.observe(of_stream(start.seen, name, settings))
        return self.tracker.take(now, alert_id)

"""Pairs the commits of the two topics, so that a layout is rendered with the settings for which it was planned.

A layout is never released before its settings. Settings are released ahead of the layout only on request, when
compaction has merged the commit that was planned with later ones, so that an exact pair may never come.
"""

from collections import deque
from dataclasses import dataclass, field

from headend.events.commits import Commit
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.events.validation import overlay
from headend.telemetry.trace_context import TraceContext, joined
from headend.v1.events_pb2 import Checkpoint

# While one topic stands still, the other's oldest commits are merged.
MAX_HELD_COMMITS = 1_000

Values = dict[str, bytes | None]
_Position = tuple[str, int, str]


@dataclass(frozen=True, slots=True)
class Step:
    """Holds the records of both topics that lead from one state to the next."""

    settings: Values
    layouts: Values
    cluster_id: str
    revision: int  # the layout's
    whole: bool = False  # whatever it does not list is gone
    trace: TraceContext = field(default_factory=dict, compare=False)  # of the writes that the layouts answer
    disposable: bool = field(default=False, compare=False)  # its records may be dropped once they have been read


class _CommitQueue:
    """Queues one topic's commits that have not been released, oldest first."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self.positions: deque[_Position] = deque()
        self._values: deque[Values] = deque()
        self._traces: deque[TraceContext] = deque()

    def add(self, commit: Commit) -> None:
        """Takes over the commit's values, and may change them."""
        self.positions.append(_position(commit.checkpoint))
        self._values.append(commit.values if isinstance(commit.values, dict) else dict(commit.values))
        self._traces.append(commit.headers)
        if len(self.positions) > MAX_HELD_COMMITS:
            position = self.positions[1]
            values, trace = self.release(2)
            self._values.appendleft(values)
            self._traces.appendleft(trace)
            self.positions.appendleft(position)

    def release(self, count: int) -> tuple[Values, TraceContext]:
        """Removes the oldest commits, and returns their merged values and traces."""
        merged: Values = {}
        for _ in range(count):
            self.positions.popleft()
            if merged:
                overlay(self._topic, merged, self._values.popleft())
            else:
                merged = self._values.popleft()
        return merged, joined([self._traces.popleft() for _ in range(count)])


class Pairing:
    """Pairs the commits of one replay of the two topics. It never steps back within the cluster being served."""

    def __init__(self) -> None:
        self._settings = _CommitQueue(CLUSTER_CHANGES)
        self._layouts = _CommitQueue(ASSIGNMENTS)
        self._released: _Position | None = None  # the position of the settings last released

    def add_settings(self, commit: Commit) -> None:
        self._settings.add(commit)

    def add_layouts(self, commit: Commit) -> None:
        self._layouts.add(commit)

    def take(self, cluster_id: str, revision: int, *, exact: bool = True) -> Step | None:
        """Returns the furthest step after the state being served. Unless `exact`, its settings may be ahead."""
        found = self._find(cluster_id, revision, exact)
        if found is None:
            return None
        settings, layouts = found
        planned, whole = self._layouts.positions[layouts - 1], self._released is None
        if settings:
            self._released = self._settings.positions[settings - 1]
        values, _ = self._settings.release(settings)
        plans, trace = self._layouts.release(layouts)
        # A replay ends in a write that may be days old.
        return Step(values, plans, planned[0], planned[1], whole, {} if whole else trace, disposable=True)

    def has_inexact_pair(self, cluster_id: str, revision: int) -> bool:
        """Tells whether `take` would release a layout if it did not have to be exact."""
        return self._find(cluster_id, revision, exact=False) is not None

    def _find(self, cluster_id: str, revision: int, exact: bool) -> tuple[int, int] | None:
        """Returns how many commits of the settings, and of the layouts, to release."""
        if not self._layouts.positions:
            return None
        counts = {
            position: count for count, position in enumerate((self._released, *self._settings.positions)) if position
        }
        if not counts:
            return None
        newest = self._settings.positions[-1] if self._settings.positions else next(iter(counts))
        for back, planned in enumerate(reversed(self._layouts.positions)):
            if planned[0] != newest[0] or (planned[0] == cluster_id and planned[1] < revision):
                continue
            layouts = len(self._layouts.positions) - back
            if planned in counts:
                return counts[planned], layouts
            if not exact and planned[1] < newest[1]:
                return next(
                    n for position, n in counts.items() if position[0] == planned[0] and position[1] > planned[1]
                ), layouts
        return None


def _position(checkpoint: Checkpoint) -> _Position:
    return checkpoint.cluster_id, checkpoint.revision, checkpoint.write_id

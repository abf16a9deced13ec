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
_Mark = tuple[str, int, str]


@dataclass(frozen=True, slots=True)
class Step:
    """The records of both topics that lead from one state to the next."""

    settings: Values
    layouts: Values
    cluster_id: str
    revision: int  # the layout's
    whole: bool = False  # whatever it does not list is gone
    settings_ahead: bool = False
    trail: TraceContext = field(default_factory=dict, compare=False)  # of the writes that the layouts answer


class _Held:
    """One topic's commits that have not been released, oldest first."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self.marks: deque[_Mark] = deque()
        self._values: deque[Values] = deque()
        self._trails: deque[TraceContext] = deque()

    def add(self, commit: Commit) -> None:
        self.marks.append(_mark(commit.checkpoint))
        self._values.append(dict(commit.values))
        self._trails.append(commit.headers)
        if len(self.marks) > MAX_HELD_COMMITS:
            mark = self.marks[1]
            values, trail = self.release(2)
            self._values.appendleft(values)
            self._trails.appendleft(trail)
            self.marks.appendleft(mark)

    def release(self, count: int) -> tuple[Values, TraceContext]:
        merged: Values = {}
        for _ in range(count):
            self.marks.popleft()
            if merged:
                overlay(self._topic, merged, self._values.popleft())
            else:
                merged = self._values.popleft()
        return merged, joined([self._trails.popleft() for _ in range(count)])


class Pairing:
    """Serves one replay of the two topics. It never steps back to an older revision of the cluster being served."""

    def __init__(self) -> None:
        self._settings = _Held(CLUSTER_CHANGES)
        self._layouts = _Held(ASSIGNMENTS)
        self._released: _Mark | None = None  # the settings' mark

    def add_settings(self, commit: Commit) -> None:
        self._settings.add(commit)

    def add_layouts(self, commit: Commit) -> None:
        self._layouts.add(commit)

    def take(self, cluster_id: str, revision: int, *, exact: bool = True) -> Step | None:
        """The furthest step after the state being served. Unless `exact`, its settings may be ahead of its layout."""
        found = self._find(cluster_id, revision, exact)
        if found is None:
            return None
        settings, layouts = found
        planned, whole = self._layouts.marks[layouts - 1], self._released is None
        if settings:
            self._released = self._settings.marks[settings - 1]
        values, _ = self._settings.release(settings)
        plans, trail = self._layouts.release(layouts)
        ahead = planned != self._released
        # A replay ends in a write that may be days old.
        return Step(values, plans, planned[0], planned[1], whole, ahead, {} if whole else trail)

    def overtaken(self, cluster_id: str, revision: int) -> bool:
        """Whether a layout is held that only a take that is not exact can release."""
        return self._find(cluster_id, revision, exact=False) is not None

    def _find(self, cluster_id: str, revision: int, exact: bool) -> tuple[int, int] | None:
        """How many commits of the settings, and of the layouts, to release."""
        if not self._layouts.marks:
            return None
        counts = {mark: count for count, mark in enumerate((self._released, *self._settings.marks)) if mark}
        if not counts:
            return None
        newest = self._settings.marks[-1] if self._settings.marks else next(iter(counts))
        for back, planned in enumerate(reversed(self._layouts.marks)):
            if planned[0] != newest[0] or (planned[0] == cluster_id and planned[1] < revision):
                continue
            layouts = len(self._layouts.marks) - back
            if planned in counts:
                return counts[planned], layouts
            if not exact and planned[1] < newest[1]:
                return next(n for mark, n in counts.items() if mark[0] == planned[0] and mark[1] > planned[1]), layouts
        return None


def _mark(checkpoint: Checkpoint) -> _Mark:
    return checkpoint.cluster_id, checkpoint.revision, checkpoint.write_id

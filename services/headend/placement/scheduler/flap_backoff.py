"""Keeps a fault that comes again and again from moving streams again and again.

Each time that relief moves a stream, relief unloads a streamer, or a streamer goes offline with work, is a flap. Each
flap in a streak brings a hold four times as long as the last, so moves grow with the logarithm of time. Flaps are read
from the changes stored in the layouts, so holds outlive the process.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from headend.model.layout import Cause
from headend.placement.planner import Planner
from headend.v1.layout_pb2 import ACTION_ADD, Change, StreamLayout
from headend.wire.layout import CAUSE_TO_PROTO

RELIEF_HOLD_SECONDS = 300.0
OUTAGE_HOLD_SECONDS = 3_600.0
GROWTH = 4
# A streak of flaps ends after this long without one, counted from the end of the hold, or as long as the hold if more.
QUIET_SECONDS = 6 * 3_600.0

FLAP_CAUSES = frozenset({Cause.NETWORK_LIMIT, Cause.CPU_LIMIT, Cause.STREAMER_OFFLINE})

# Whether the streamer that now has a name had it at a time.
Existed = Callable[[str, float], bool]

_OFFLINE = CAUSE_TO_PROTO[Cause.STREAMER_OFFLINE]
_FLAP_CAUSES = frozenset(CAUSE_TO_PROTO[cause] for cause in FLAP_CAUSES)
# A layout whose bytes lack all of these holds no flap, and need not be parsed.
_FLAP_BYTES = re.compile(b"|".join(re.escape(Change(cause=cause).SerializeToString()) for cause in _FLAP_CAUSES))


class _Flap(NamedTuple):
    """A role that ended because its streamer was overloaded or went offline."""

    time: float
    streamer: str
    stream: str
    outage: bool  # else relief
    assigned: float  # when the role that ended had begun; 0 if that is forgotten


class _Streak(NamedTuple):
    """A run of flaps: how many, when the last was, and when its hold ends."""

    flaps: int
    last: float
    until: float


class _Holds:
    """The holds of one kind, by name."""

    def __init__(self, first_seconds: float, free_flaps: int = 0) -> None:
        self._first_seconds = first_seconds
        self._free_flaps = free_flaps
        self._streaks: dict[str, _Streak] = {}
        self._ends: list[tuple[float, str]] = []  # a heap
        self._changed: set[str] = set()

    def copy(self) -> "_Holds":
        other = _Holds(self._first_seconds, self._free_flaps)
        other._streaks, other._ends = dict(self._streaks), list(self._ends)
        return other

    def next_end(self) -> float | None:
        return self._ends[0][0] if self._ends else None

    def add(self, name: str, time: float, about: float) -> None:
        """Count a flap and extend the hold. It is ignored unless `about` is later than the last flap."""
        streak = self._streaks.get(name)
        if streak and about <= streak.last:
            return
        in_streak = streak is not None and time < streak.until + max(QUIET_SECONDS, streak.until - streak.last)
        flaps = streak.flaps + 1 if streak and in_streak else 1
        until = time
        if flaps > self._free_flaps:
            until += self._first_seconds * GROWTH ** min(flaps - self._free_flaps - 1, 10)
            heappush(self._ends, (until, name))
        self._streaks[name] = _Streak(flaps, time, until)
        self._changed.add(name)

    def forget(self, names: Iterable[str]) -> None:
        """Drop all that is known of these names. The next `apply` ends their holds."""
        if forgotten := {name for name in names if self._streaks.pop(name, None)}:
            self._changed |= forgotten
            self._ends = [end for end in self._ends if end[1] not in forgotten]
            heapify(self._ends)

    def apply(self, hold: Callable[[str, bool], None], now: float) -> None:
        """Call `hold(name, is_held)` for each name whose hold began or ended since the last call."""
        while self._ends and self._ends[0][0] <= now:
            self._changed.add(heappop(self._ends)[1])
        for name in self._changed:
            streak = self._streaks.get(name)
            hold(name, streak is not None and streak.last < streak.until and now < streak.until)
        self._changed.clear()


class FlapBackoff:
    """Counts flaps, and tells the planner which streams and streamers are on hold.

    It passes on only what changed, so a new planner needs a new `FlapBackoff`.
    """

    def __init__(self, layouts: Iterable[bytes] = (), existed: Existed | None = None) -> None:
        self._moved = _Holds(RELIEF_HOLD_SECONDS)
        self._unloaded = _Holds(RELIEF_HOLD_SECONDS)
        self._unstable = _Holds(OUTAGE_HOLD_SECONDS, free_flaps=1)
        self.note(layouts, existed=existed)

    def copy(self) -> "FlapBackoff":
        """Return a backoff with the same holds, for a planner that already knows of them."""
        other = FlapBackoff()
        other._moved, other._unloaded, other._unstable = (
            self._moved.copy(),
            self._unloaded.copy(),
            self._unstable.copy(),
        )
        return other

    def note(self, layouts: Iterable[bytes], since: float = 0.0, existed: Existed | None = None) -> None:
        """Take in the flaps that these layouts hold, from `since` on. A deleted streamer's count for no other."""
        candidates = filter(_FLAP_BYTES.search, layouts)
        flaps = sorted(flap for value in candidates for flap in _flaps_in(value) if flap.time >= since)
        for time, streamer, stream, outage, assigned in flaps:
            if not outage:
                self._moved.add(stream, time, about=time)
            if existed and not existed(streamer, time):
                continue
            if outage:
                # One outage ends roles at several times when places are short. Only new work shows a return.
                self._unstable.add(streamer, time, about=assigned)
            else:
                self._unloaded.add(streamer, time, about=time)

    def forget(self, streams: Iterable[str], streamers: Collection[str]) -> None:
        """Drop the flaps and the holds of streams and streamers that were deleted."""
        self._moved.forget(streams)
        self._unloaded.forget(streamers)
        self._unstable.forget(streamers)

    def next_release(self) -> float | None:
        """Return when the next hold ends, since relief may then have something to do."""
        ends = (holds.next_end() for holds in (self._moved, self._unloaded, self._unstable))
        return min(filter(None, ends), default=None)

    def apply_holds(self, planner: Planner, now: float) -> None:
        """Tell the planner which holds began or ended. Call this before each plan."""
        self._moved.apply(planner.pin, now)
        self._unloaded.apply(planner.exempt_from_relief, now)
        self._unstable.apply(planner.mark_flapping, now)


def _flaps_in(value: bytes) -> Iterator[_Flap]:
    layout = StreamLayout.FromString(value)
    assigned: dict[tuple[str, int], float] = {}
    for change in layout.changes[:]:
        time, held = change.change_time.ToNanoseconds() / 1e9, (change.streamer, change.role)
        if change.action == ACTION_ADD:
            assigned[held] = time
        elif change.cause in _FLAP_CAUSES:
            yield _Flap(time, change.streamer, layout.stream, change.cause == _OFFLINE, assigned.get(held, 0.0))

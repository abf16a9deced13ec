"""Keeps a fault that comes again and again from moving streams again and again.

Each time that relief moves a stream, relief unloads a streamer, or a streamer goes offline with work, is a strike.
Each strike in a row brings a hold four times as long as the last, so moves grow with the logarithm of time. Strikes
are read from the changes stored in the layouts, so holds outlive the process.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from headend.model.layout import Cause
from headend.placement.planner import Planner
from headend.v1.layout_pb2 import ACTION_ADD, Change, StreamLayout
from headend.wire.layout import CAUSE_TO_PROTO

RELIEF_HOLD_SECONDS = 300.0
OUTAGE_HOLD_SECONDS = 3_600.0
GROWTH = 4
# A row of strikes ends after this long without one, counted from the end of the hold, or as long as the hold if more.
QUIET_SECONDS = 6 * 3_600.0

STRIKING = frozenset({Cause.NETWORK_LIMIT, Cause.CPU_LIMIT, Cause.STREAMER_OFFLINE})

_OFFLINE = CAUSE_TO_PROTO[Cause.STREAMER_OFFLINE]
_STRIKING = frozenset(CAUSE_TO_PROTO[cause] for cause in STRIKING)
# A layout whose bytes lack all of these holds no strike, and need not be parsed.
_NEEDLES = re.compile(b"|".join(re.escape(Change(cause=cause).SerializeToString()) for cause in _STRIKING))


class _Strike(NamedTuple):
    time: float
    streamer: str
    stream: str
    outage: bool  # else relief
    assigned: float  # when the role that ended had begun; 0 if that is forgotten


class _Row(NamedTuple):
    strikes: int
    last: float
    until: float


class _Holds:
    """The holds of one kind, by name."""

    def __init__(self, first_seconds: float, free_strikes: int = 0) -> None:
        self._first_seconds = first_seconds
        self._free_strikes = free_strikes
        self._rows: dict[str, _Row] = {}
        self._ends: list[tuple[float, str]] = []  # a heap
        self._untold: set[str] = set()

    def next_end(self) -> float | None:
        return self._ends[0][0] if self._ends else None

    def strike(self, name: str, time: float, about: float) -> None:
        """It is part of the last strike unless what it is `about` came later."""
        row = self._rows.get(name)
        if row and about <= row.last:
            return
        in_row = row is not None and time < row.until + max(QUIET_SECONDS, row.until - row.last)
        strikes = row.strikes + 1 if row and in_row else 1
        until = time
        if strikes > self._free_strikes:
            until += self._first_seconds * GROWTH ** min(strikes - self._free_strikes - 1, 10)
            heappush(self._ends, (until, name))
        self._rows[name] = _Row(strikes, time, until)
        self._untold.add(name)

    def forget(self, name: str) -> None:
        self._rows.pop(name, None)

    def tell(self, hold: Callable[[str, bool], None], now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            self._untold.add(heappop(self._ends)[1])
        for name in self._untold:
            row = self._rows.get(name)
            hold(name, row is not None and row.last < row.until and now < row.until)
        self._untold.clear()


class FlapBackoff:
    """Serves one planner."""

    def __init__(self, layouts: Iterable[bytes] = ()) -> None:
        self._moved = _Holds(RELIEF_HOLD_SECONDS)
        self._unloaded = _Holds(RELIEF_HOLD_SECONDS)
        self._unsteady = _Holds(OUTAGE_HOLD_SECONDS, free_strikes=1)
        self.note(layouts)

    def note(self, layouts: Iterable[bytes], since: float = 0.0) -> None:
        """Take in the strikes that these layouts hold, from `since` on."""
        suspects = filter(_NEEDLES.search, layouts)
        strikes = sorted(strike for value in suspects for strike in _strikes_in(value) if strike.time >= since)
        for time, streamer, stream, outage, assigned in strikes:
            if outage:
                # One outage ends roles at several times when places are short. Only new work shows a return.
                self._unsteady.strike(streamer, time, about=assigned)
            else:
                self._moved.strike(stream, time, about=time)
                self._unloaded.strike(streamer, time, about=time)

    def forget(self, stream: str) -> None:
        self._moved.forget(stream)

    def next_release(self) -> float | None:
        """When relief may have something to do."""
        ends = (holds.next_end() for holds in (self._moved, self._unloaded, self._unsteady))
        return min(filter(None, ends), default=None)

    def restrain(self, planner: Planner, now: float) -> None:
        """Due before each plan."""
        self._moved.tell(planner.pin, now)
        self._unloaded.tell(planner.exempt_from_relief, now)
        self._unsteady.tell(planner.mark_flapping, now)


def _strikes_in(value: bytes) -> Iterator[_Strike]:
    layout = StreamLayout.FromString(value)
    assigned: dict[tuple[str, int], float] = {}
    for change in layout.changes[:]:
        time, held = change.change_time.ToNanoseconds() / 1e9, (change.streamer, change.role)
        if change.action == ACTION_ADD:
            assigned[held] = time
        elif change.cause in _STRIKING:
            yield _Strike(time, change.streamer, layout.stream, change.cause == _OFFLINE, assigned.get(held, 0.0))

"""Divides a range of the common timeline into HLS segments, without reading their video. Times are in microseconds.

A *part* is what is taken from one unbroken recording on one machine, and begins with a discontinuity. It is cut at its
keyframes where those have been looked up. That reads every frame's times, so it is done for the first minutes only.
Further on, cuts follow at the interval seen so far, and each moves to a keyframe when its segments are made.
"""

import asyncio
import math
from bisect import bisect_left, bisect_right
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from headend.agent.archive.segments import ROUNDING
from headend.agent.viewing.sources import Interval, Source
from headend.archive.fmp4 import SECOND
from headend.archive.timeline import TOLERANCE, Span, stretches
from headend.archive.times import from_micros, to_micros

SKEW = round(TOLERANCE.total_seconds() * SECOND)  # by how much two machines' times for one frame may differ
LONGEST_SEGMENT = 30 * SECOND
_USUAL, _SHORTEST = 4 * SECOND, 7 * SECOND // 2
_LEAST_TARGET_SECONDS = 6
_EXACT_LENGTH, _EXACT_PARTS, _SAMPLE = 300 * SECOND, 12, 12 * SECOND
# A recording that reaches this near to the present is taken to go on.
_STILL_RECORDING = 6 * SECOND
# Sound is stored up to this much later than the frames that it goes with.
_UNSETTLED = SECOND
# The media time of the first segment, which leaves room for another copy's keyframe to lie earlier.
_FIRST_MEDIA_TIME = 10 * SECOND

# Returns a source's keyframes from the one at or before a start, and until when that list is whole.
Lookup = Callable[[Source, int, int], Awaitable[tuple[list[int], int]]]


class Cut(NamedTuple):
    """Where one segment ends and the next begins.

    It moves to the nearest keyframe that is less than `reach` before `time`, or `ahead` after it. The segments on both
    sides are given the same cut, so they agree with no frame lost or shown twice.
    """

    time: int
    reach: int = 0

    @property
    def ahead(self) -> int:
        return min(self.reach, SKEW)


class Entry(NamedTuple):
    """One segment of a playlist."""

    start: Cut
    end: Cut
    origin: int  # the wall time at which the media time would be 0
    source: Source  # the copy to try first
    opens: bool  # it begins a part, at the keyframe at or before `start`


@dataclass(slots=True)
class _Part:
    """What is taken from one recording."""

    source: Source
    start: int
    end: Cut
    keyframes: list[int] = field(default_factory=list)
    known_until: int = 0


class Listing:
    """The segments from `start` on. Entries are only ever added."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.entries: list[Entry] = []
        self.target_seconds = 0  # settled by the first entries, since a playlist may not change it
        self._step = _USUAL

    @property
    def reached(self) -> int:
        return self.entries[-1].end.time if self.entries else self.start

    @property
    def wanted_from(self) -> int:
        """From when `extend` needs the spans. One that begins before `reached` is the last entry's own recording."""
        return max(self.start, self.reached - SECOND)

    async def extend(
        self, spans: Mapping[Source, Sequence[Interval]], end: int, lookup: Lookup, *, growing: bool
    ) -> None:
        """List what `spans` hold until `end`. If `growing`, that is the present, and an unfinished segment waits."""
        last = self.entries[-1] if self.entries else None
        parts = _parts(spans, self.reached, end, last and last.source)
        going_on = None
        if growing and (going_on := next((p for p in parts if p.end.time > end - _STILL_RECORDING), None)):
            del parts[parts.index(going_on) + 1 :]
        await _look_up(parts, lookup)
        continued = None
        if last and parts and parts[0].source == last.source and _runs_through(spans[last.source], last.end.time):
            continued = parts[0]
        for part in parts:
            if part is not continued:
                _open_at_keyframe(part, last.end if last and part is parts[0] else Cut(0))
        planned = []
        for part in _without_overlaps(parts, self.reached, end):
            first = last.end if last and part is continued else Cut(part.start)
            planned.append((part, [first, *self._cuts(part, first, finished=part is not going_on)]))
        if pairs := [(a.time, b.time) for _, cuts in planned for a, b in pairwise(cuts)]:
            longest = max(min(b, max(a, self.start) + LONGEST_SEGMENT) - a for a, b in pairs)
            least = _LEAST_TARGET_SECONDS if growing else 1
            self.target_seconds = self.target_seconds or max(least, (longest + SECOND // 2) // SECOND)
        for part, cuts in planned:
            self._add(part, cuts, opens=part is not continued)

    def _cuts(self, part: _Part, first: Cut, *, finished: bool) -> Iterator[Cut]:
        """Yield the cuts of a part that follow `first`."""
        if len(part.keyframes) > 1:
            interval = max(1, median_low(b - a for a, b in pairwise(part.keyframes)))
            self._step = min(math.ceil(_SHORTEST / interval) * interval, LONGEST_SEGMENT)
        latest = part.end.time - SKEW - (SKEW if finished else _UNSETTLED)
        time = first.time
        while True:
            earliest = max(time + _SHORTEST, self.start + 2 * SKEW)
            if (index := bisect_left(part.keyframes, earliest)) < len(part.keyframes):
                cut = Cut(part.keyframes[index], SKEW)
            else:
                steps = math.ceil((max(earliest, part.known_until) - time) / self._step)
                cut = Cut(time + steps * self._step, self._step - SKEW)
            if cut.time > latest:
                break
            yield cut
            time = cut.time
        if finished:
            yield part.end

    def _add(self, part: _Part, cuts: Sequence[Cut], *, opens: bool) -> None:
        played = self.entries[-1].end.time - self.entries[-1].origin if self.entries else _FIRST_MEDIA_TIME
        origin = cuts[0].time - played
        longest = min(self.target_seconds * SECOND + SECOND // 2 - ROUNDING, LONGEST_SEGMENT)
        for start, end in pairwise(cuts):
            # Keyframes that are further apart than the playlist allows for leave only cuts between other frames.
            since = max(start.time, self.start)
            count = math.ceil((end.time - since) / longest)
            between = [Cut(since + (end.time - since) * number // count) for number in range(1, count)]
            for first, second in pairwise([start, *between, end]):
                self.entries.append(Entry(first, second, origin, part.source, opens))
                opens = False


def _parts(spans: Mapping[Source, Sequence[Interval]], start: int, end: int, current: Source | None) -> list[_Part]:
    """Choose a recording for each moment, as a clip does, but without joining the recordings of one machine."""
    lanes: dict[str, list[Span]] = {}
    owners: dict[str, Source] = {}
    for number, source in enumerate(sorted(spans, key=lambda source: source != current)):
        ends: list[int] = []  # a healed copy overlaps its neighbours, and so goes into a lane of its own
        for first, last in sorted(spans[source]):
            lane = next((lane for lane, reached in enumerate(ends) if reached <= first), len(ends))
            ends[lane : lane + 1] = [last]
            owners[name := f"{number}/{lane}"] = source
            lanes.setdefault(name, []).append(Span(from_micros(first), from_micros(last)))
    chosen = stretches(lanes, from_micros(start), from_micros(end))
    parts = [_Part(owners[each.streamer], to_micros(each.start), Cut(to_micros(each.end))) for each in chosen]
    return [part for part in parts if part.end.time - part.start > min(SKEW, (end - start) // 2)]


def _runs_through(spans: Sequence[Interval], time: int) -> bool:
    return any(first < time - ROUNDING and last > time + SKEW for first, last in spans)


async def _look_up(parts: Sequence[_Part], lookup: Lookup) -> None:
    async def fill(part: _Part, until: int) -> None:
        part.keyframes, part.known_until = await lookup(part.source, part.start, until)

    work, left = [], _EXACT_LENGTH
    for part in parts[:_EXACT_PARTS]:
        until = min(part.end.time, part.start + max(left, _SAMPLE))
        left -= until - part.start
        work.append(fill(part, until))
    await asyncio.gather(*work)


def _open_at_keyframe(part: _Part, before: Cut) -> None:
    """Move a part's start to its first keyframe. `before` is where the segments that are already listed end."""
    near = [time for time in part.keyframes if abs(time - before.time) <= before.ahead]
    if near or part.keyframes:
        part.start = min(near, key=lambda time: abs(time - before.time)) if near else part.keyframes[0]
        del part.keyframes[: bisect_right(part.keyframes, part.start) - 1]


def _without_overlaps(parts: Sequence[_Part], start: int, end: int) -> list[_Part]:
    """End each part at the keyframe with which the next begins, and drop one of which that leaves nothing."""
    kept: list[_Part] = []
    for part in parts:
        while kept and part.start < kept[-1].end.time - ROUNDING:
            if part.start > max(kept[-1].start, start) + SKEW:
                kept[-1].end = Cut(part.start, SKEW if part.start + SKEW < end else 0)
            else:
                kept.pop()
        kept.append(part)
    return kept

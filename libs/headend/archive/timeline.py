"""Several machines' spans merged into one timeline. No I/O."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

# Two machines stamp one frame a little differently, so a break this short is no gap and no reason to switch.
TOLERANCE = timedelta(milliseconds=250)


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A range of time."""

    start: datetime
    end: datetime


@dataclass(frozen=True, slots=True)
class Stretch:
    """A part of the timeline that is taken from one machine."""

    streamer: str
    start: datetime
    end: datetime


@dataclass(frozen=True, slots=True)
class Timeline:
    """What is recorded of one stream in a range, and from which machine each part is best read.

    While any machine is `unreachable`, a gap means "not found", and not "never recorded".
    """

    start: datetime
    end: datetime
    stretches: Sequence[Stretch]
    gaps: Sequence[Span]
    spans: Mapping[str, Sequence[Span]]  # all that each machine that answered holds, best machine first
    unreachable: Mapping[str, str]  # why, by machine. One that can read only some of its disks is in both


def merge(
    spans: Mapping[str, Iterable[Span]], unreachable: Mapping[str, str], start: datetime, end: datetime
) -> Timeline:
    """Build the timeline of a range from `spans`, which is by machine, best first."""
    held = {streamer: _union(its, start, end) for streamer, its in spans.items()}
    chosen = tuple(stretches(held, start, end))
    return Timeline(start, end, chosen, gaps(chosen, start, end), held, unreachable)


def stretches(spans: Mapping[str, Sequence[Span]], start: datetime, end: datetime) -> Iterator[Stretch]:
    """Yield the parts of a range, each from the best machine that has its start, for as long as that has more.

    Each machine's spans must be sorted and must not overlap.
    """
    while start < end:
        candidates = []
        for streamer, its in spans.items():
            useful = min(start + TOLERANCE, end - timedelta.resolution)
            if (index := bisect_right(its, useful, key=lambda span: span.end)) < len(its) and its[index].start < end:
                candidates.append(Stretch(streamer, max(its[index].start, start), min(its[index].end, end)))
        if not candidates:
            return
        soonest = min(candidate.start for candidate in candidates)
        chosen = next(candidate for candidate in candidates if candidate.start <= soonest + TOLERANCE)
        if chosen.start > start + TOLERANCE >= soonest:  # waiting for the better machine would open a gap
            chosen = next(candidate for candidate in candidates if candidate.start <= start + TOLERANCE)
        yield chosen
        start = chosen.end


def gaps(covered: Sequence[Stretch], start: datetime, end: datetime) -> Sequence[Span]:
    """Return the parts of the range that `covered` leaves out, ignoring breaks within `TOLERANCE`."""
    if not covered:
        return (Span(start, end),)
    edges = zip([start, *(part.end for part in covered)], [*(part.start for part in covered), end], strict=True)
    return tuple(Span(first, last) for first, last in edges if last - first > TOLERANCE)


def without(spans: Iterable[Span], hole: Span) -> Sequence[Span]:
    """Return `spans` with `hole` cut out of them."""
    sides = (
        side
        for span in spans
        for side in (Span(span.start, min(span.end, hole.start)), Span(max(span.start, hole.end), span.end))
    )
    return tuple(side for side in sides if side.start < side.end)


def _union(spans: Iterable[Span], start: datetime, end: datetime) -> Sequence[Span]:
    """Clip spans to the range, sort them, and merge those that touch."""
    union: list[Span] = []
    for span in sorted(Span(max(span.start, start), min(span.end, end)) for span in spans):
        if span.start >= span.end:
            continue
        if union and span.start - union[-1].end <= TOLERANCE:
            union[-1] = Span(union[-1].start, max(union[-1].end, span.end))
        else:
            union.append(span)
    return tuple(union)

"""Several machines' spans merged into one timeline. No I/O."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

# Two machines stamp one frame a little differently, so a break this short is no gap and no reason to switch.
TOLERANCE = timedelta(milliseconds=250)


@dataclass(frozen=True, slots=True, order=True)
class Span:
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
    """While any machine is `unreachable`, a gap means "not found", and not "never recorded"."""

    start: datetime
    end: datetime
    stretches: Sequence[Stretch]
    gaps: Sequence[Span]
    spans: Mapping[str, Sequence[Span]]  # all that each machine that answered holds, best machine first
    unreachable: Mapping[str, str]  # why, by machine. One that can read only some of its disks is in both


def merge(
    spans: Mapping[str, Iterable[Span]], unreachable: Mapping[str, str], start: datetime, end: datetime
) -> Timeline:
    """`spans` is by machine, best first."""
    held = {streamer: _united(its, start, end) for streamer, its in spans.items()}
    chosen = tuple(stretches(held, start, end))
    return Timeline(start, end, chosen, gaps(chosen, start, end), held, unreachable)


def stretches(spans: Mapping[str, Sequence[Span]], start: datetime, end: datetime) -> Iterator[Stretch]:
    """Takes the best machine that has the moment, and stays with it for as long as it has more.

    Each machine's spans are in order and apart.
    """
    while start < end:
        offers = []
        for streamer, its in spans.items():
            useful = min(start + TOLERANCE, end - timedelta.resolution)
            if (index := bisect_right(its, useful, key=lambda span: span.end)) < len(its) and its[index].start < end:
                offers.append(Stretch(streamer, max(its[index].start, start), min(its[index].end, end)))
        if not offers:
            return
        soonest = min(offer.start for offer in offers)
        chosen = next(offer for offer in offers if offer.start <= soonest + TOLERANCE)
        if chosen.start > start + TOLERANCE >= soonest:  # waiting for the better machine would open a gap
            chosen = next(offer for offer in offers if offer.start <= start + TOLERANCE)
        yield chosen
        start = chosen.end


def gaps(covered: Sequence[Stretch], start: datetime, end: datetime) -> Sequence[Span]:
    if not covered:
        return (Span(start, end),)
    edges = zip([start, *(part.end for part in covered)], [*(part.start for part in covered), end], strict=True)
    return tuple(Span(first, last) for first, last in edges if last - first > TOLERANCE)


def without(spans: Iterable[Span], hole: Span) -> Sequence[Span]:
    sides = (
        side
        for span in spans
        for side in (Span(span.start, min(span.end, hole.start)), Span(max(span.start, hole.end), span.end))
    )
    return tuple(side for side in sides if side.start < side.end)


def _united(spans: Iterable[Span], start: datetime, end: datetime) -> Sequence[Span]:
    united: list[Span] = []
    for span in sorted(Span(max(span.start, start), min(span.end, end)) for span in spans):
        if span.start >= span.end:
            continue
        if united and span.start - united[-1].end <= TOLERANCE:
            united[-1] = Span(united[-1].start, max(united[-1].end, span.end))
        else:
            united.append(span)
    return tuple(united)

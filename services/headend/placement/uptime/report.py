"""Turns one stream's changes into its totals and its interruptions over a range. Pure."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from headend.model import bounds
from headend.v1 import uptime_pb2 as pb

UP, DOWN, UNKNOWN = pb.AVAILABILITY_UP, pb.AVAILABILITY_DOWN, pb.AVAILABILITY_UNKNOWN
OFF, ABSENT = pb.AVAILABILITY_OFF, pb.AVAILABILITY_ABSENT
NOT_OBSERVED = "the control plane was not watching"
NO_HISTORY = "the history does not reach back this far"

_START_MS = bounds.MAX_APPLY_SECONDS * 1000
_FOR_EVER = 2**62
_KNOWN = {state: state for state in (UP, DOWN, UNKNOWN, OFF, ABSENT)}


class Stretch(NamedTuple):
    """A time in which a stream's condition stayed the same."""

    start: int
    end: int
    video: int
    recording: int
    cause: str = ""
    starting: bool = False

    def unknown(self, start: int, end: int, cause: str) -> "Stretch":
        return Stretch(start, end, UNKNOWN, OFF if self.recording == OFF else UNKNOWN, cause)


class Range:
    """A range in milliseconds, and the parts of it that nobody observed. Nothing is known before `kept_since`."""

    def __init__(self, start: int, end: int, periods: Sequence[tuple[int, int]], kept_since: int) -> None:
        self.start, self.end = start, end
        self.known_since = max(kept_since, periods[0][0]) if periods else end
        self.kept_since = kept_since
        self._plain_start = max(start, self.known_since, kept_since)
        ends = [*(begin for begin, _ in periods[1:]), _FOR_EVER]
        self._gaps = [(left, right) for (_, left), right in zip(periods, ends, strict=False) if left < right]
        self._gap_ends = [right for _, right in self._gaps]

    def observed(self, stretch: Stretch) -> Iterable[Stretch]:
        """Return the part of a stretch that lies in the range, as unknown wherever nobody watched.

        A stream that is disabled or deleted stays so, since nothing starts it while placement is away.
        """
        start, end = stretch[:2]
        if self._plain_start <= start < end <= self.end:
            after = bisect_right(self._gap_ends, start)
            if after == len(self._gaps) or end <= self._gaps[after][0]:
                return (stretch,)
        return self._cut(stretch) if start < self.end and end > self.start else ()

    def _cut(self, stretch: Stretch) -> Iterator[Stretch]:
        start, end = max(stretch.start, self.start), min(stretch.end, self.end)
        is_off = stretch.video in (OFF, ABSENT)
        known = min(end, self.kept_since if is_off and stretch.start else 0 if is_off else self.known_since)
        if start < known:
            yield stretch.unknown(start, known, NO_HISTORY)
            start = known
        for left, right in () if is_off else self._gaps[bisect_right(self._gap_ends, start) :]:
            if left >= end or start >= end:
                break
            if start < left:
                yield Stretch(start, left, *stretch[2:])
            yield stretch.unknown(max(start, left), min(end, right), NOT_OBSERVED)
            start = right
        if start < end:
            yield Stretch(start, end, *stretch[2:])


def report(changes: Sequence[pb.UptimeChange], over: Range, *, with_interruptions: bool) -> pb.StreamUptime | None:
    """Return how a stream did, or None if it did not exist at any time in the range."""
    video, recording = [0] * (ABSENT + 1), [0] * (ABSENT + 1)
    found: list[tuple[pb.InterruptionKind.ValueType, Stretch]] = []
    for whole in _without_starts(_stretches(changes), over.end):
        for stretch in over.observed(whole):
            start, end, of_video, of_recording, _, _ = stretch
            video[of_video] += end - start
            recording[of_recording] += end - start
            if not (kind := _KINDS[of_video][of_recording]):
                continue
            if found and found[-1][0] == kind and _goes_on(earlier := found[-1][1], stretch, kind):
                telling = stretch if earlier.starting and not stretch.starting else earlier
                found[-1] = kind, telling._replace(start=earlier.start, end=stretch.end)
            else:
                found.append((kind, stretch))
    if not any(video[:ABSENT]):
        return None
    uptime = pb.StreamUptime(outage_count=sum(kind == pb.INTERRUPTION_KIND_OUTAGE for kind, _ in found))
    for totals, spent in ((uptime.video, video), (uptime.recording, recording)):
        for duration, state in ((totals.up, UP), (totals.down, DOWN), (totals.unknown, UNKNOWN)):
            if spent[state]:
                duration.seconds, duration.nanos = spent[state] // 1000, spent[state] % 1000 * 1_000_000
    for kind, stretch in found if with_interruptions else ():
        added = uptime.interruptions.add(kind=kind, cause=stretch.cause, ongoing=stretch.end == over.end)
        added.start_time.FromMilliseconds(stretch.start)
        added.end_time.FromMilliseconds(stretch.end)
    return uptime


def _goes_on(earlier: Stretch, later: Stretch, kind: int) -> bool:
    return earlier.end == later.start and (kind != pb.INTERRUPTION_KIND_UNKNOWN or earlier.cause == later.cause)


def _kind(video: int, recording: int) -> pb.InterruptionKind.ValueType:
    if video == DOWN:
        return pb.INTERRUPTION_KIND_OUTAGE
    if UNKNOWN in (video, recording):
        return pb.INTERRUPTION_KIND_UNKNOWN
    return pb.INTERRUPTION_KIND_NOT_RECORDED if recording == DOWN else pb.INTERRUPTION_KIND_UNSPECIFIED


_KINDS = [[_kind(video, recording) for recording in range(ABSENT + 1)] for video in range(ABSENT + 1)]


def _stretches(changes: Sequence[pb.UptimeChange]) -> list[Stretch]:
    """Return stretches that cover all time. A state that a later release stored is unknown."""
    times, known = [*(change.time_ms for change in changes), _FOR_EVER], _KNOWN.get
    stretches = [
        Stretch(start, end, known(each.video, UNKNOWN), known(each.recording, UNKNOWN), each.cause, each.starting)
        for each, start, end in zip(changes, times, times[1:], strict=False)
    ]
    if stretches and stretches[0].start:
        stretches.insert(0, stretches[0].unknown(0, stretches[0].start, NO_HISTORY))
    return stretches


def _without_starts(stretches: list[Stretch], end: int) -> Iterator[Stretch]:
    """Leave out the start of a stream, or of its recording, that was just turned on, unless it takes too long."""
    video_off = recording_off = False
    for place, stretch in enumerate(stretches):
        _, _, video, recording, _, starting = stretch
        if starting and (video_off or recording_off):
            last = place
            while last + 1 < len(stretches) and stretches[last + 1].starting:
                last += 1
            until = end if stretches[last].end == _FOR_EVER else stretches[last].end
            if until - stretch.start <= _START_MS:
                video = OFF if video_off and video == DOWN else video
                recording = OFF if recording_off and recording == DOWN else recording
                stretch = Stretch(*stretch[:2], video, recording, *stretch[4:])
        video_off, recording_off = video in (OFF, ABSENT), recording in (OFF, ABSENT)
        yield stretch

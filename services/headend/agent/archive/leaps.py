"""Takes the leaps of a source's clock out of one segment's times. It does no I/O.

MediaMTX gives a sample the time until the next one as its duration. So a leap ahead is recorded as one long sample, and
a leap back as a row of samples with no duration. A slow camera and a stall also make long samples. The wall clock tells
them apart: a segment had ended when its file was last written, and when the next one began. These are its `deadlines`.

Invariants:

- No sample is dropped or reordered, so a wrong deadline can shorten a pause, but cannot hide footage.
- Only a step that is unusually long for its track is shortened.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from statistics import median_low
from typing import NamedTuple

from headend.archive.fmp4 import SECOND, Header, Sample

_LEAST_LEAP_SECONDS = 0.5
# How far MediaMTX lets a source's clock stray from its own.
DRIFT_SECONDS = 5
# How many frames a decoder may hold back before it shows one.
_REORDERING = 16


@dataclass(slots=True)
class _Track:
    """One track's times as they were recorded, in ticks."""

    scale: int
    joined: int  # how far the other tracks had come when this one began
    ticks: list[int] = field(default_factory=list)
    # Two for each sample: the pause before it, which is seldom other than 0, and its duration.
    steps: list[int] = field(default_factory=list)


class _Retiming(NamedTuple):
    """The corrections to one track, in ticks."""

    cuts: Mapping[int, int]  # what is taken off, by step. A negative cut lengthens it
    leaps: Sequence[tuple[int, int, int]]  # for each shortened step: its number, its middle as recorded, and its cut
    end: int
    longest_delay: int


@dataclass(frozen=True, slots=True)
class Corrections:
    """How one segment's times differ from those that were recorded. The other values are in microseconds."""

    tracks: Mapping[int, _Retiming]
    fragments: int  # how many were examined: the file may have grown since
    removed: int  # from the lead track
    playable: tuple[int, int] | None  # from the first keyframe to the end of the last frame, after the segment's start
    length: int  # to the end of any track
    keyframes: Sequence[int] = ()  # the first of each fragment that has one, after the segment's start
    resume: Sequence[int] = ()  # for each of those: from which fragment to read so as to miss nothing after it
    positions: Sequence[int] = ()  # where in the file each fragment begins

    def skipping(self, header: Header, time: int) -> tuple["Corrections", Header]:
        """Return the corrections and the header with which reading begins just before the keyframe for `time`.

        Cuts are counted from the file's first sample, so a file that has any is read whole.
        """
        passed = 0 if self.tracks else bisect_right(self.keyframes, time)
        if not passed:
            return self, header
        skipped = self.resume[passed - 1]
        return replace(self, fragments=self.fragments - skipped), replace(header, size=self.positions[skipped])

    def apply(self, fragments: Iterable[list[Sample]], header: Header, origin: int) -> Iterator[list[Sample]]:
        """Yield the segment's fragments with their times corrected. `origin` is the wall time of its start."""
        steps, shifts = dict.fromkeys(self.tracks, 0), dict.fromkeys(self.tracks, 0)

        def corrected(sample: Sample) -> Sample:
            if not (retiming := self.tracks.get(sample.track)):
                return sample
            step, scale = steps[sample.track], header.tracks[sample.track].scale
            before, within = retiming.cuts.get(step, 0), retiming.cuts.get(step + 1, 0)
            tick, ticks, delay = sample.tick - shifts[sample.track] - before, sample.ticks - within, sample.delay
            steps[sample.track] += 2
            shifts[sample.track] += before + within
            if delay:
                # A frame that is decoded before a leap may be shown after it.
                later = retiming.leaps[bisect_right(retiming.leaps, step, key=lambda leap: leap[0]) :]
                delay -= sum(cut for _, middle, cut in later if middle <= sample.tick + sample.delay)
                if not -retiming.longest_delay <= delay <= retiming.end - tick + retiming.longest_delay:
                    delay = retiming.end - tick if delay > 0 else 0
            start, end = origin + tick * SECOND // scale, origin + (tick + ticks) * SECOND // scale
            return sample._replace(tick=tick, ticks=ticks, delay=delay, start=start, end=end)

        for _, samples in zip(range(self.fragments), fragments, strict=False):
            yield list(map(corrected, samples)) if self.tracks else samples


class RecordedTimes:
    """The times of all of a segment's samples, from which its corrections follow."""

    def __init__(self, header: Header, fragments: Iterable[list[Sample]]) -> None:
        """`fragments` must be read with an origin of 0."""
        self._lead, self._fragments = header.lead, 0
        self._tracks: dict[int, _Track] = {}
        self._keyframes: list[int] = []  # the number of the first one in each fragment
        self._resume, self._positions = array("I"), array("q", [header.size])
        furthest = [0]  # how far any track had come before each fragment
        ends: dict[int, int] = defaultdict(int)
        reached = 0
        for samples in fragments:
            self._fragments += 1
            keyed = False
            for sample in samples:
                if not (track := self._tracks.get(sample.track)):
                    scale = header.tracks[sample.track].scale
                    joined = min(sample.tick, reached * scale // SECOND)
                    track = self._tracks[sample.track] = _Track(scale, joined)
                    ends[sample.track] = joined
                if not keyed and sample.key and sample.track == header.lead:
                    keyed = True
                    self._keyframes.append(len(track.ticks))
                    # Sound that plays after a keyframe may be stored before it.
                    self._resume.append(bisect_right(furthest, sample.start) - 1)
                track.ticks.append(sample.tick)
                track.steps += sample.tick - ends[sample.track], sample.ticks
                ends[sample.track] = sample.tick + sample.ticks
            reached = min((sample.end for sample in samples), default=reached)
            self._positions.append(max((s.position + s.size for s in samples), default=self._positions[-1]))
            furthest.append(max([furthest[-1], *(sample.end for sample in samples)]))

    def corrections(self, deadlines: Sequence[int], *, restarted: bool) -> Corrections:
        """Return the corrections for a segment that had ended by each of `deadlines`, in microseconds from its start.

        `restarted` says that the recorder is known to have started anew after it.
        """
        retimings, removed, playable, length = {}, 0, None, 0
        keyframes = array("q")
        for number, track in self._tracks.items():
            usual = _usual_duration(track)
            steps = _true_steps(track, usual, [deadline * track.scale // SECOND for deadline in deadlines], restarted)
            end = track.joined + sum(steps)
            length = max(length, end * SECOND // track.scale)
            cuts = {
                step: old - new for step, (old, new) in enumerate(zip(track.steps, steps, strict=True)) if old != new
            }
            if cuts:
                leaps = [(step, _middle(track, step), cut) for step, cut in cuts.items() if cut > 0]
                retimings[number] = _Retiming(cuts, leaps, end, DRIFT_SECONDS * track.scale + _REORDERING * usual)
            if number == self._lead:
                removed = sum(cuts.values()) * SECOND // track.scale
                ticks = list(accumulate(steps, initial=track.joined))
                keyframes.extend(ticks[2 * sample + 1] * SECOND // track.scale for sample in self._keyframes)
                if keyframes:
                    playable = keyframes[0], end * SECOND // track.scale
        return Corrections(
            retimings, self._fragments, removed, playable, length, keyframes, self._resume, self._positions
        )


def _usual_duration(track: _Track) -> int:
    """Return how long the track's samples usually are. A single sample is no measure of itself."""
    durations = [duration for duration in track.steps[1::2] if duration]
    return median_low(durations) if len(durations) > 1 else min([track.scale, *durations])


def _true_steps(track: _Track, usual: int, deadlines: Sequence[int], restarted: bool) -> list[int]:
    """Return the track's steps without the leaps."""
    steps, least, drift = list(track.steps), round(_LEAST_LEAP_SECONDS * track.scale), DRIFT_SECONDS * track.scale
    for step in range(2, len(steps), 2):
        if steps[step] < -least:  # a counter wrapped, or a stray stamp gave the sample before it a false duration
            steps[step - 1], steps[step] = min(steps[step - 1], usual), 0
    for step in _stopped_clock(steps, usual, least):
        steps[step] = usual

    # By how much each long step exceeds a usual one. Odd steps are durations.
    surplus = {n: step - usual * (n % 2) for n, step in enumerate(steps) if step > 2 * usual * (n % 2) + least}
    end = track.joined + sum(steps)
    # A deadline by which even the ordinary samples had not ended comes from a clock that was wrong.
    deadlines = [deadline for deadline in deadlines if deadline >= max(0, end - sum(surplus.values()) - drift)]
    # A leap stops the recorder, and a pause does not. So a long last sample is a leap if the recorder stopped at it,
    # unless the camera was slow already, and also if the wall clock does not vouch for it.
    if (last := len(steps) - 1) in surplus:
        stopped_at_it = restarted and last > 1 and last - 2 not in surplus
        if stopped_at_it or all(abs(deadline - end) > drift for deadline in deadlines):
            steps[last] = usual
            end -= surplus.pop(last)
    excess = end - min(deadlines, default=end)
    while surplus and excess > least:
        step = min(surplus, key=lambda step: abs(surplus[step] - excess))
        whole = surplus.pop(step)
        cut = whole if 2 * excess > whole else excess  # else most of it was a real pause
        steps[step] -= cut
        excess -= cut
    return steps


def _stopped_clock(steps: Sequence[int], usual: int, least: int) -> list[int]:
    """Return the steps of the samples that were given no duration because the clock had leapt back."""
    durations = range(1, len(steps), 2)
    rows = [list(row) for lasts, row in groupby(durations, key=lambda step: steps[step] > 0) if not lasts]
    if 4 * len(rows) > len(durations) - sum(map(len, rows)):  # a coarse clock, which gives many samples one stamp
        return []
    return [step for row in rows if len(row) * usual > least for step in row]


def _middle(track: _Track, step: int) -> int:
    """Return the recorded time of the middle of a step."""
    half = track.steps[step] // 2
    return track.ticks[step // 2] + (half if step % 2 else -half)

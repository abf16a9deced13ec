"""A part of a recording as one fragmented MP4, made a fragment at a time. Times are in microseconds."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from itertools import count

from headend.agent.archive.segments import ROUNDING, Recording, Segment, best_first, corrections
from headend.archive.fmp4 import SECOND, Header, Sample, fragment, read_fragments, read_header

# How far apart the tracks of one segment may run.
_INTERLEAVE = SECOND
_HOLE = SECOND // 4


def play(recordings: Sequence[Recording], start: int, end: int) -> Generator[bytes, None, None]:
    """Yield the MP4 from the keyframe at or before `start`, or else the first after it, until `end` or the first gap.

    It yields nothing if there is no video in the range.
    """
    for recording in best_first(recordings, start):
        begun = [index for index, segment in enumerate(recording.segments) if segment.origin <= start - _INTERLEAVE]
        segments = recording.segments[begun[-1] if begun else 0 :]
        if (keyframe := _keyframe(segments, start, end)) is not None:
            yield from _from_keyframe(segments, keyframe, start, end)
            return


def _keyframe(segments: Sequence[Segment], start: int, end: int) -> int | None:
    """Return the time of the keyframe to start from, counted within the run, since the wall clock may step back."""
    keyframe, reached = None, None
    for header, _, shift, samples in _fragments(segments, start):
        for sample in samples:
            if sample.track != header.lead:
                continue
            if sample.start >= end:
                return None
            if reached is not None and sample.start + shift > reached + _HOLE:
                keyframe = None
            reached = sample.end + shift
            if sample.key:
                keyframe = sample.start + shift
            if keyframe is not None and sample.end > start + ROUNDING:
                return keyframe
    return None


def _from_keyframe(segments: Sequence[Segment], keyframe: int, start: int, end: int) -> Iterator[bytes]:
    numbers = count(1)
    reached = keyframe
    for header, file, shift, samples in _fragments(segments, start):
        kept, finished = [], False
        for sample in samples:
            place = sample.start + shift
            if place < keyframe:
                continue
            if sample.track == header.lead:
                if place > reached + _HOLE:
                    return
                reached = sample.end + shift
                finished = sample.start >= end + _INTERLEAVE
            if sample.start < end:
                tick = round((place - keyframe) * header.tracks[sample.track].scale / SECOND)
                kept.append(sample._replace(tick=tick))
        if kept:
            number = next(numbers)
            yield (header.opening if number == 1 else b"") + fragment(number, header, kept, file)
        if finished:
            return


def _fragments(segments: Sequence[Segment], start: int) -> Iterator[tuple[Header, int, int, list[Sample]]]:
    """Yield each fragment's header, open file, offset from wall time to time in the run, and samples.

    The times are without the leaps of the source's clock. What lies well before the keyframe for `start` is left out.
    """
    removed = 0
    for segment in segments:
        with suppress(FileNotFoundError), segment.open() as file:
            if header := read_header(file):
                corrected, rest = corrections(segment).skipping(header, start - segment.origin)
                shift = header.run.time - removed - segment.origin if header.run else 0
                for samples in corrected.apply(read_fragments(file, rest, segment.origin), header, segment.origin):
                    yield header, file, shift, samples
                removed += corrected.removed

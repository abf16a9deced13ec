"""What segments hold, and how they join into spans. Times are in microseconds."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from headend.agent.archive.folder import Folder, opened, segment_name
from headend.agent.archive.leaps import DRIFT_SECONDS, Corrections, RecordedTimes
from headend.archive.fmp4 import SECOND, Run, read_fragments, read_header

ROUNDING = 1000  # times that went through ticks and back differ by a little
_FLUSH = 2 * SECOND  # by this long after a frame, the recorder has written it
_LONGEST_SEGMENT = 630 * SECOND  # a file that was last written later than this after its start is a copy


class Segment(NamedTuple):
    """One state of one file, and so the key under which what it holds is cached."""

    root: Path
    folder: str
    start: int
    size: int
    modified: int
    following: int | None  # the start of the folder's next segment
    early: int = 0  # by how much its name is known to precede its footage

    @classmethod
    def of(cls, folder: Folder, start: int, status: os.stat_result) -> "Segment":
        after = bisect_right(folder.starts, start)
        following = folder.starts[after] if after < len(folder.starts) else None
        return cls(folder.root, folder.path, start, status.st_size, status.st_mtime_ns, following)

    @property
    def origin(self) -> int:
        """The wall time at which its footage begins."""
        return self.start + self.early

    def open(self) -> AbstractContextManager[int]:
        return opened(self.root, f"{self.folder}/{segment_name(self.start)}")


@dataclass(frozen=True, slots=True)
class Recording:
    """A span, and the segments that hold it: unbroken, and of one format."""

    start: int
    end: int
    segments: tuple[Segment, ...]


class _Summary(NamedTuple):
    """What a segment's header says."""

    tracks: int  # a hash
    duration: int
    run: Run | None


def latest_time(segment: Segment) -> int:
    """Return a time that no part of the segment is later than."""
    summary = _summary(segment)
    if summary is None:
        return segment.start
    end = segment.start + summary.duration
    # The header's duration is by the source's clock, so it counts only where the wall clock agrees.
    if summary.duration and abs(end - segment.modified // 1000) < SECOND // 4:
        return end
    return segment.start + corrections(segment).length


def recordings(folder: Folder, start: int, end: int) -> Iterator[Recording]:
    """Yield a folder's recordings that reach into the range. They may begin before it and end after it."""
    for chain in _chains(folder, start, end):
        # Only the ends are read through: there a recorder waits for its first keyframe, and there a crash cuts it off.
        first = next(filter(None, map(_playable, chain)), None)
        last = next(filter(None, map(_playable, reversed(chain))), None)
        if first and last and first[0] < end and last[1] > start:
            yield Recording(first[0], last[1], tuple(chain))


def quick_spans(folder: Folder, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each of `recordings`, cut to the range.

    A recording that plainly began before the range, or went on after it, is not read through at that end. So an
    unbroken one costs only its segments' headers, and a machine can answer for hundreds of streams at once.
    """
    for chain in _chains(folder, start, end):
        first = last = None
        if len(chain) > 1 and chain[1].start <= start:
            first = start, start
        if len(chain) > 1 and end + _FLUSH <= chain[-1].modified // 1000 <= chain[-1].start + _LONGEST_SEGMENT:
            last = end, end
        first = first or next(filter(None, map(_playable, chain)), None)
        last = last or next(filter(None, map(_playable, reversed(chain))), None)
        if first and last and first[0] < end and last[1] > start:
            yield max(first[0], start), min(last[1], end)


def best_first(found: Sequence[Recording], start: int) -> list[Recording]:
    """Order recordings by how soon after `start` they have video, and then by how long they go on."""
    return sorted(found, key=lambda recording: (max(recording.start, start + ROUNDING), -recording.end))


def keyframes(found: Sequence[Recording], start: int, end: int) -> list[int]:
    """Return the best recording's keyframes, from the one at or before `start` until `end`."""
    times: list[int] = []
    for recording in best_first(found, start)[:1]:
        for segment in reversed(recording.segments):
            with suppress(FileNotFoundError):
                times[:0] = (segment.origin + time for time in corrections(segment).keyframes)
            if times and times[0] <= start + ROUNDING:
                break
    times.sort()
    return times[max(0, bisect_right(times, start + ROUNDING) - 1) : bisect_left(times, end)]


def is_unbroken(folders: Iterable[Folder], start: int, end: int) -> bool:
    """Return whether one recording runs through all of the range. It reads only headers, and so costs little."""
    for folder in folders:
        with suppress(OSError):
            for chain in _chains(folder, start, end):
                if chain[0].origin <= start and chain[-1].modified // 1000 >= end:
                    return True
    return False


def _chains(folder: Folder, start: int, end: int) -> list[list[Segment]]:
    """Group the segments around a range into sequences in which each continues the one before."""
    # The segment that holds `start` may open with sound alone, and leave the keyframe to the one before.
    starts = folder.starts[max(0, bisect_left(folder.starts, start) - 2) : bisect_left(folder.starts, end)]
    chains: list[list[Segment]] = []
    before = None
    with suppress(FileNotFoundError), opened(folder.root, folder.path) as descriptor:
        for time in starts:
            try:
                status = os.lstat(segment_name(time), dir_fd=descriptor)
                segment = Segment.of(folder, time, status)
                summary = _summary(segment)
            except FileNotFoundError:
                summary = None
            if summary:
                if not (before and _continues(before, summary, time - chains[-1][-1].start)):
                    if before and before.run and summary.run and summary.run.identity != before.run.identity:
                        segment = segment._replace(early=_overlap(chains[-1][-1], time))
                    chains.append([])
                chains[-1].append(segment)
            before = summary
    return chains


def _overlap(before: Segment, start: int) -> int:
    """Return by how much a new recording's name falls within the recording before it.

    After a small leap back, MediaMTX names segments too early by that leap. One folder has one recorder, so both hold
    footage of their own, and neither may cover the other.
    """
    playable = _playable(before)
    overlap = playable[1] - start if playable else 0
    return overlap if 0 < overlap <= DRIFT_SECONDS * SECOND else 0


def _continues(before: _Summary, after: _Summary, later_by: int) -> bool:
    if before.tracks != after.tracks or not before.duration:
        return False
    if before.run and after.run:
        return (before.run.identity, before.run.number + 1) == (after.run.identity, after.run.number)
    return not (before.run or after.run) and abs(later_by - before.duration) < SECOND // 4


def _playable(segment: Segment) -> tuple[int, int] | None:
    try:
        playable = corrections(segment).playable
    except FileNotFoundError:  # retention took it meanwhile
        return None
    return playable and (segment.origin + playable[0], segment.origin + playable[1])


@lru_cache(maxsize=32_768)
def _summary(segment: Segment) -> _Summary | None:
    with segment.open() as file:
        header = read_header(file)
    return _Summary(hash(tuple(header.tracks.items())), header.duration, header.run) if header else None


@lru_cache(maxsize=4096)
def corrections(segment: Segment) -> Corrections:
    """Read the times of all of a segment's samples, and return what they are without the leaps of a source's clock."""
    with segment.open() as file:
        if not (header := read_header(file)):
            return Corrections({}, 0, 0, None, 0)
        times = RecordedTimes(header, read_fragments(file, header))
        written = os.fstat(file).st_mtime_ns // 1000  # after the reading, since the file may be growing
    deadlines = [time - segment.start for time in (written, segment.following) if time is not None]
    return times.corrections(deadlines, restarted=_restarted(segment, header.run))


def _restarted(segment: Segment, run: Run | None) -> bool:
    """Whether the next segment is known to belong to another run of the recorder."""
    if run and segment.following is not None:
        with suppress(OSError), segment._replace(start=segment.following).open() as file:
            header = read_header(file)
            return bool(header and header.run and header.run.identity != run.identity)
    return False

"""What segments hold, and how they join into spans. Times are in microseconds."""

import os
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from headend.agent.archive.folder import Folder, opened, segment_name
from headend.archive.fmp4 import SECOND, Run, read_fragments, read_header


class Segment(NamedTuple):
    """One state of one file, and so the key under which what it holds is cached."""

    root: Path
    folder: str
    start: int
    size: int
    modified: int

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


class _Contents(NamedTuple):
    """What reading all of a segment's fragments shows."""

    playable: tuple[int, int] | None  # from the first keyframe to the end of the last frame
    latest: int  # the end of any track


def latest_time(segment: Segment) -> int:
    """Return a time that no part of the segment is later than."""
    summary = _summary(segment)
    if summary is None:
        return segment.start
    return segment.start + summary.duration if summary.duration else _contents(segment).latest


def recordings(folder: Folder, start: int, end: int) -> Iterator[Recording]:
    """Yield a folder's recordings that reach into the range. They may begin before it and end after it."""
    for chain in _chains(folder, start, end):
        # Only the ends are read through: there a recorder waits for its first keyframe, and there a crash cuts it off.
        first = next(filter(None, map(_playable, chain)), None)
        last = next(filter(None, map(_playable, reversed(chain))), None)
        if first and last and first[0] < end and last[1] > start:
            yield Recording(first[0], last[1], tuple(chain))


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
                segment = Segment(folder.root, folder.path, time, status.st_size, status.st_mtime_ns)
                summary = _summary(segment)
            except FileNotFoundError:
                summary = None
            if summary:
                if not (before and _continues(before, summary, time - chains[-1][-1].start)):
                    chains.append([])
                chains[-1].append(segment)
            before = summary
    return chains


def _continues(before: _Summary, after: _Summary, later_by: int) -> bool:
    if before.tracks != after.tracks or not before.duration:
        return False
    if before.run and after.run:
        return (before.run.identity, before.run.number + 1) == (after.run.identity, after.run.number)
    return not (before.run or after.run) and abs(later_by - before.duration) < SECOND // 4


def _playable(segment: Segment) -> tuple[int, int] | None:
    try:
        return _contents(segment).playable
    except FileNotFoundError:  # retention took it meanwhile
        return None


@lru_cache(maxsize=32_768)
def _summary(segment: Segment) -> _Summary | None:
    with segment.open() as file:
        header = read_header(file)
    return _Summary(hash(tuple(header.tracks.items())), header.duration, header.run) if header else None


@lru_cache(maxsize=4096)
def _contents(segment: Segment) -> _Contents:
    first, last, latest = None, 0, segment.start
    with segment.open() as file:
        if header := read_header(file):
            for samples in read_fragments(file, header, segment.start):
                for sample in samples:
                    latest = max(latest, sample.end)
                    if sample.track == header.lead:
                        last = sample.end
                        if first is None and sample.key:
                            first = sample.start
    return _Contents(None if first is None else (first, last), latest)

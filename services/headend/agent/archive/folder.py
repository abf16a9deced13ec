"""One folder of segments. Every access goes through `opened`, which follows no link below the disk's root."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from headend.archive.fmp4 import SECOND

_SEGMENT = re.compile(r"([1-9][0-9]{0,10})-([0-9]{6})\.mp4")


def segment_start(file_name: str) -> int | None:
    """Return the start time in a segment's file name, in microseconds, or None for any other file."""
    parts = _SEGMENT.fullmatch(file_name)
    return int(parts[1] + parts[2]) if parts else None


def segment_name(start: int) -> str:
    return f"{start // SECOND}-{start % SECOND:06}.mp4"


@contextmanager
def opened(root: Path, path: str) -> Iterator[int]:
    """Open the file or folder at `path` below `root` without following links, and yield its descriptor."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in filter(None, path.split("/")):
            outer, descriptor = (
                descriptor,
                os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor),
            )
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


@dataclass(frozen=True, eq=False)
class Folder:
    """A folder as it was last listed."""

    root: Path
    path: str  # below the root: `NAME`, or `NAME/_word`
    stream: str  # empty where the path is no stream's
    starts: tuple[int, ...]  # of its segments, in order, in microseconds
    children: tuple[str, ...]
    stamp: tuple[int, int, int] | None  # None when a later change might not show in it

    @cached_property
    def size(self) -> int:
        total = 0
        with opened(self.root, self.path) as folder:
            for start in self.starts:
                with suppress(FileNotFoundError):
                    total += os.lstat(segment_name(start), dir_fd=folder).st_size
        return total

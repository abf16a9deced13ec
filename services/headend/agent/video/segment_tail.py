"""Reads which video frames MediaMTX has added to a path's recording since the last look.

Only the index of each fragment is read, and of that only the video track's part. `headend.archive.fmp4.read_fragments`
makes a value of every sample of every track, which is too much work to do for all recordings all the time.
"""

import heapq
import os
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from headend.agent.archive.folder import segment_name, segment_start
from headend.agent.video.tracker import Frame
from headend.archive.fmp4 import SECOND, Header, read_header

_LARGEST_INDEX = 1 << 20
_TRAF = struct.Struct("!I4s12xI")  # its size and type, and the track that its `tfhd` box names
_RUN_HEADING = 40  # the `tfdt` box, and the `trun` box up to its first row
_NOT_A_KEYFRAME = 0x10000
_COARSEST_FILE_TIME_SECONDS = 2.0
_LATEST_START_SECONDS = 10.0  # by how much a segment's name can be ahead of the clock


class Written(NamedTuple):
    """The video that one look found."""

    runs: list[bytes]  # the `tfdt` and `trun` boxes of each fragment
    scale: int
    size: tuple[int, int]
    continues: bool  # these frames follow those of the look before

    def frames(self) -> Iterator[Frame]:
        for run in self.runs:
            tick, columns = struct.unpack_from("!12xQ8xI", run)
            has_flags, has_delay = bool(columns & 0x400), bool(columns & 0x800)
            row = struct.Struct("!I4x" + "I" * has_flags + "4x" * has_delay)
            for position in range(_RUN_HEADING, len(run) - row.size + 1, row.size):
                ticks, *flags = row.unpack_from(run, position)
                yield Frame(tick / self.scale, not (flags and flags[0] & _NOT_A_KEYFRAME))
                tick += ticks


class SegmentTail:
    """Follows the segment that is being written in one folder. What was written before it began does not count.

    With `sound_only`, the first sound track takes the place of the video.
    """

    def __init__(self, folder: Path, *, sound_only: bool = False) -> None:
        self.folder = folder
        self._kind = b"soun" if sound_only else b"vide"
        self._began = time.time()
        self._listed = 0.0  # the folder's modification time when it was last listed
        self._file = ""
        self._header: Header | None = None
        self._position = 0

    @property
    def file(self) -> str:
        """The path of the segment that it follows, or "" before it has found one."""
        return self._file

    def read(self) -> Written | None:
        """Return the video that has been added, or None if there is none. It blocks on the disk."""
        try:
            written = self._read_file() if self._file else None
        except OSError:
            written = None
        try:
            if written is None and (newest := self._newest()) not in ("", self._file):
                self._file, self._header = newest, None
                written = self._read_file()
        except OSError:
            self._listed = 0.0
        return written

    def _newest(self) -> str:
        """Return the path of the segment that was written last, or "" if the folder is as it was."""
        modified, now = self.folder.stat().st_mtime, time.time()
        if modified == self._listed:
            return ""
        self._listed = modified if abs(now - modified) > _COARSEST_FILE_TIME_SECONDS else 0.0
        # After the clock was set back, the last name is not the last that was written.
        latest = segment_name(int((now + _LATEST_START_SECONDS) * SECOND))
        names = heapq.nlargest(4, (name for name in os.listdir(self.folder) if name <= latest))
        files = [self.folder / name for name in names if segment_start(name)]
        return str(min(files, key=lambda file: abs(now - file.stat().st_mtime), default=""))

    def _read_file(self) -> Written | None:
        file = os.open(self._file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status, continues = os.fstat(file), self._header is not None
            if self._header is None:
                self._header = read_header(file)
                if self._header is None:
                    return None
                self._position = self._header.size
            runs = list(self._video_runs(file, status.st_size, self._header.lead))
        finally:
            os.close(file)
        track = self._header.tracks[self._header.lead]
        if not runs or track.kind != self._kind or (not continues and status.st_mtime < self._began <= time.time()):
            return None
        return Written(runs, track.scale, (track.width, track.height), continues)

    def _video_runs(self, file: int, length: int, track: int) -> Iterator[bytes]:
        """Move past each whole fragment, and yield its boxes that list the frames of `track`."""
        while self._position + 8 <= length:
            size = int.from_bytes(os.pread(file, 4, self._position))
            if not 8 <= size <= _LARGEST_INDEX:
                return
            index = os.pread(file, size + 8, self._position)
            end = self._position + size + int.from_bytes(index[size : size + 4])
            if (index[4:8], index[size + 4 :]) != (b"moof", b"mdat") or end > length:
                return
            self._position, position = end, 8
            while position + _TRAF.size + _RUN_HEADING < size:
                box, kind, number = _TRAF.unpack_from(index, position)
                if (kind, number) == (b"traf", track) and _TRAF.size + _RUN_HEADING < box <= size - position:
                    yield index[position + _TRAF.size : position + box]
                position += max(box, 8)

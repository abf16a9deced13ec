"""Turns downloaded video into a segment like the recorder's own. It blocks on the disk; times are in microseconds.

A long range comes in pieces. Each is cut before a keyframe, at which the next begins, and they are numbered as one run.
So they play as one recording with no frame twice, and are listed without being read through.
"""

import hashlib
import os
import secrets
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from headend.agent.archive.folder import opened, segment_name
from headend.agent.replication.peer import CopyError
from headend.archive.fmp4 import SECOND, Header, Run, Sample, fragment, read_fragments, read_header

# Times that went through ticks and back differ by a little.
ROUNDING = 2000
# All copies share it. A recording of another identity that overlaps the one before would be read as misnamed.
_IDENTITY = b"headend-copy".ljust(16, b"\0")
# One name for each disk, so that crashes leave one file at most.
_PARTIAL = ".copy.partial"
_writing = threading.Lock()


@dataclass(frozen=True, slots=True)
class Piece:
    """The part of a download that becomes one segment."""

    header: Header
    fragments: list[list[Sample]]  # with ticks that count from its first keyframe
    start: int  # by the peer's clock, like `end`
    end: int
    duration: int  # by its ticks


def read_piece(file: int, start: int, *, cut_if_reaches: int | None) -> tuple[Piece | None, bool]:
    """Return the video from the keyframe at or before `start`, if there is any, and whether it was cut.

    Video that reaches `cut_if_reaches` goes on in another download, and so is cut before its last keyframe. If it has
    no keyframe to cut at, there is no piece.
    """
    if not os.fstat(file).st_size:
        return None, False
    header = read_header(file)
    fragments = list(read_fragments(file, header)) if header else []
    frames = [sample for samples in fragments for sample in samples if header and sample.track == header.lead]
    if not header or not (keyframes := [frame for frame in frames if frame.key]):
        raise CopyError("the peer's video cannot be read")
    first = next((key for key in reversed(keyframes) if key.start <= start + ROUNDING), keyframes[0])
    cut = cut_if_reaches is not None and frames[-1].end >= cut_if_reaches - ROUNDING
    if cut and keyframes[-1] is first:
        return None, True
    last, scale = keyframes[-1] if cut else frames[-1], header.tracks[header.lead].scale
    end_tick, end = (last.tick, last.start) if cut else (last.tick + last.ticks, last.end)
    zeros = {number: first.tick * track.scale // scale for number, track in header.tracks.items()}
    ends = {number: end_tick * track.scale // scale for number, track in header.tracks.items()}
    kept = (
        [
            sample._replace(tick=sample.tick - zeros[sample.track])
            for sample in samples
            if zeros[sample.track] <= sample.tick and not (cut and sample.tick >= ends[sample.track])
        ]
        for samples in fragments
    )
    return Piece(header, list(filter(None, kept)), first.start, end, (end_tick - first.tick) * SECOND // scale), cut


def new_run() -> Run:
    return Run(_IDENTITY, secrets.randbits(62), 0)


def run_after(run: Run, piece: Piece) -> Run:
    return Run(run.identity, run.number + 1, run.time + piece.duration)


def store(piece: Piece, file: int, run: Run, root: Path, path: str) -> int | None:
    """Write a piece of the download `file` into the folder `path` below `root`, and return the start in its name.

    Returns None if the folder has that very footage already.
    """
    expected = _digest(file, piece.fragments)
    with _writing, opened(root, "") as disk:
        _make_folders(root, path)
        for start in count(piece.start):
            try:
                with opened(root, f"{path}/{segment_name(start)}") as existing:
                    if _stored_digest(existing) == expected:
                        return None
            except FileNotFoundError:
                break
        try:
            partial = os.open(_PARTIAL, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o644, dir_fd=disk)
            with open(partial, "wb") as out:
                out.write(_opening(piece, run))
                for number, samples in enumerate(piece.fragments, 1):
                    data = fragment(number, piece.header, samples, file)
                    out.write(data[int.from_bytes(data[:4]) :])  # without its `prft` box: the name gives the time
                out.flush()
                # Readers take a file's time for when its recording ended.
                os.utime(partial, ns=((start + piece.duration) * 1000,) * 2)
                os.fsync(partial)
                if _stored_digest(partial) != expected:
                    raise CopyError(f"what was written to {root.resolve()} does not read back the same")
            with opened(root, path) as folder:
                os.rename(_PARTIAL, segment_name(start), src_dir_fd=disk, dst_dir_fd=folder)
                os.fsync(folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(_PARTIAL, dir_fd=disk)
    return start


def _make_folders(root: Path, path: str) -> None:
    parts = path.split("/")
    for depth, part in enumerate(parts):
        with opened(root, "/".join(parts[:depth])) as parent, suppress(FileExistsError):
            os.mkdir(part, dir_fd=parent)
            os.fsync(parent)


def _opening(piece: Piece, run: Run) -> bytes:
    """Return the piece's `ftyp` and `moov` boxes, with its duration and its place in the run."""
    opening = bytearray(piece.header.opening)
    movie = int.from_bytes(opening[:4])
    (scale,) = struct.unpack_from("!I", opening, movie + 28)  # in `mvhd`, which comes first
    struct.pack_into("!I", opening, movie + 32, max(1, min(piece.duration * scale // SECOND, 2**32 - 1)))
    note = struct.pack("!4x16sQqq", run.identity, run.number, run.time * 1000, piece.start * 1000)
    opening += struct.pack("!I4sI4s", len(note) + 16, b"udta", len(note) + 8, b"mtxi") + note
    struct.pack_into("!I", opening, movie, len(opening) - movie)
    return bytes(opening)


def _stored_digest(file: int) -> bytes | None:
    header = read_header(file)
    return _digest(file, read_fragments(file, header)) if header else None


def _digest(file: int, fragments: Iterable[list[Sample]]) -> bytes:
    """Hash the times and the bytes of every sample."""
    digest = hashlib.sha256()
    for samples in fragments:
        for sample in sorted(samples, key=lambda sample: sample.track):
            digest.update(struct.pack("!IQIi?", sample.track, sample.tick, sample.ticks, sample.delay, sample.key))
            digest.update(os.pread(file, sample.size, sample.position))
    return digest.digest()

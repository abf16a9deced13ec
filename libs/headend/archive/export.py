"""Exports one MP4 from all the machines that hold a part of a range."""

import asyncio
import errno
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import count, groupby
from pathlib import Path
from typing import Protocol

from headend.archive.errors import NoRecordingError, NotFoundError, TooManyFormatsError
from headend.archive.ffmpeg import Part, find_ffmpeg, write_mp4
from headend.archive.fmp4 import SECOND
from headend.archive.machines import TIMEOUT_SECONDS, ArchiveClient, MachineError, check_range
from headend.archive.pieces import Piece, followed_by, join, measure
from headend.archive.timeline import TOLERANCE, Span, Stretch, Timeline, gaps, stretches, without
from headend.archive.times import from_micros, to_text
from headend.model.duration import format_duration
from headend.model.wording import counted
from headend.v1.renderer_pb2 import LocateArchiveResponse

LONGEST_CLIP = timedelta(hours=6)
# ffmpeg holds a decoder for each.
_MAX_FORMATS = 32
_LEAD_IN = timedelta(seconds=1)


@dataclass(frozen=True, slots=True)
class Clip:
    """Describes what an exported file holds. The file plays straight across its gaps."""

    stretches: Sequence[Stretch]  # the first begins on a keyframe, perhaps before the range does
    gaps: Sequence[Span]
    unreachable: Mapping[str, str]  # why, by machine: these may hold what the gaps lack
    reencoded: bool


class Copies(Protocol):
    """The machines from which an export reads, as `ArchiveClient` gives them."""

    async def timeline(self, start: datetime, end: datetime) -> Timeline: ...

    async def download(self, stretch: Stretch, path: Path) -> None: ...


def check_clip_range(start: datetime, end: datetime) -> None:
    """Raises ValueError for a range that `export_clip` refuses."""
    check_range(start, end)
    if end - start > LONGEST_CLIP:
        raise ValueError(f"a clip may span {format_duration(LONGEST_CLIP)} at most: export it in parts")


async def export_clip(
    stream: str,
    located: LocateArchiveResponse,
    start: datetime,
    end: datetime,
    output: Path,
    *,
    overwrite: bool = False,
    timeout: float = TIMEOUT_SECONDS,
) -> Clip:
    """Writes `output` whole or not at all, also when cancelled. It needs twice the clip's size beside `output`.

    Raises ValueError for a bad range, ExportError, and OSError for trouble with the output, such as FileExistsError.
    """
    async with ArchiveClient(stream, located, timeout) as client:
        return await export_from(client, stream, start, end, output, overwrite=overwrite)


async def export_from(
    copies: Copies, stream: str, start: datetime, end: datetime, output: Path, *, overwrite: bool = False
) -> Clip:
    """Does what `export_clip` does, for a caller that has its own way to read the machines."""
    check_clip_range(start, end)
    ffmpeg = find_ffmpeg()
    folder = _make_work_folder(output, overwrite)
    try:
        pieces, unreachable = await _fetch(copies, start, end, folder)
        if not pieces and unreachable:
            reasons = "; ".join(f"{streamer}: {why}" for streamer, why in unreachable.items())
            raise NotFoundError(
                f"found no video of {stream} in that range, but could not read every machine ({reasons})"
            )
        if not pieces:
            raise NoRecordingError(f"no machine that serves {stream} has a recording in that range")
        parts = await _join(pieces, folder)
        held = _stretches(pieces)
        await write_mp4(ffmpeg, folder, parts, "clip.mp4", _tags(stream, held))
        await asyncio.to_thread(_flush, folder / "clip.mp4")
        _publish(folder / "clip.mp4", output, overwrite)
    finally:
        await asyncio.shield(asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True))
    return Clip(held, gaps(held, start, end), unreachable, reencoded=len(parts) > 1)


async def _fetch(client: Copies, start: datetime, end: datetime, folder: Path) -> tuple[list[Piece], dict[str, str]]:
    """Download the pieces that cover the range. Return them and, by machine, why some could not be read.

    The rest is planned again after each piece. The loop ends because every round either advances `start` or removes a
    span that its machine did not deliver.
    """
    timeline = await client.timeline(start, end)
    spans, unreachable = dict(timeline.spans), dict(timeline.unreachable)
    pieces: list[Piece] = []
    numbers = count()
    while stretch := next(stretches(spans, start, end), None):
        streamer, path = stretch.streamer, folder / f"piece-{next(numbers)}.mp4"
        # Clocks differ, so a piece that continues from another starts early enough to share a keyframe with it.
        continues = pieces and stretch.start - start <= _LEAD_IN
        for since in [stretch.start - _LEAD_IN, stretch.start] if continues else [stretch.start]:
            try:
                await client.download(replace(stretch, start=since), path)
            except MachineError as error:
                unreachable[streamer] = str(error)
                spans[streamer] = ()
            piece = await asyncio.to_thread(measure, streamer, path)
            if not spans[streamer] or (piece and from_micros(piece.end) > stretch.start + TOLERANCE):
                break
        if piece is None or from_micros(piece.end) <= stretch.start:
            spans[streamer] = without(spans[streamer], Span(stretch.start, stretch.end))
        elif from_micros(piece.start) > stretch.start + TOLERANCE:
            spans[streamer] = without(spans[streamer], Span(stretch.start, from_micros(piece.start)))
        else:
            pieces, start = followed_by(pieces, piece), from_micros(piece.end)
            if end - start <= TOLERANCE:
                break
            continue
        await asyncio.to_thread(path.unlink)
    return pieces, unreachable


async def _join(pieces: Sequence[Piece], folder: Path) -> list[Part]:
    """Join consecutive pieces of the same format, into one file for each such group."""
    formats = [list(alike) for _, alike in groupby(pieces, key=lambda piece: piece.header.tracks)]
    if len(formats) > _MAX_FORMATS:
        raise TooManyFormatsError(
            f"the video changes its format {_MAX_FORMATS} times or more in that range: export it in parts"
        )
    parts = []
    for number, alike in enumerate(formats):
        name, length = f"part-{number}.mp4", 0
        steps = join(alike, folder / name)
        while (reached := await asyncio.to_thread(next, steps, -1)) >= 0:
            length = reached
        filled = frozenset(track for piece in alike for track in piece.filled)
        parts.append(Part(name, alike[0].header, filled, length / SECOND))
    return parts


def _stretches(pieces: Sequence[Piece]) -> Sequence[Stretch]:
    """Return the stretches that the pieces cover, merging neighbours from the same machine."""
    held: list[Stretch] = []
    for piece in pieces:
        start = from_micros(piece.start)
        if held and held[-1].streamer == piece.streamer and start - held[-1].end <= TOLERANCE:
            start = held.pop().start
        held.append(Stretch(piece.streamer, start, from_micros(piece.end)))
    return tuple(held)


def _tags(stream: str, held: Sequence[Stretch]) -> dict[str, str]:
    """Return the file's metadata. `creation_time` holds whole seconds, so `date` repeats it exactly."""
    start, end = held[0].start, held[-1].end
    skipped = counted(len(gaps(held, start, end)), "gap")
    comment = f"Recorded from {to_text(start)} to {to_text(end)}, with {skipped}"
    return {"creation_time": to_text(start), "date": to_text(start), "title": stream, "comment": comment}


def _make_work_folder(output: Path, overwrite: bool) -> Path:
    """Make a temporary folder beside the output, so that the finished file can be renamed into place."""
    if os.path.lexists(output) and not (overwrite and output.is_file()):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(output))
    return Path(tempfile.mkdtemp(prefix=".headend-clip-", dir=output.parent))


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def _publish(finished: Path, output: Path, overwrite: bool) -> None:
    """Rename the finished file to `output`."""
    if not overwrite:
        output.touch(exist_ok=False)  # a rename would replace a file that has appeared meanwhile
    finished.replace(output)

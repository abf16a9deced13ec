"""Joins the downloaded pieces of a clip, frame by frame. Times are in microseconds.

A piece begins on a keyframe, which may lie before the end of the piece before it. The earlier piece is cut there, so
nothing shows twice and nothing needs re-encoding.
"""

import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from headend.archive.fmp4 import SECOND, Header, fragment, read_fragments, read_header

# How far apart two machines' clocks may be for one keyframe to be known on both.
_SKEW = 2 * SECOND
_ADJACENT = SECOND // 4
_ROUNDING = 1000


@dataclass(frozen=True, slots=True)
class Piece:
    """One downloaded file of unbroken video from one machine."""

    streamer: str
    path: Path
    header: Header
    start: int
    end: int
    cut: int  # `end` by this piece's own clock
    keyframes: Sequence[tuple[int, int]]  # time and checksum
    filled: frozenset[int]  # the tracks that have samples: a header also names one that has fallen silent


def measure(streamer: str, path: Path) -> Piece | None:
    """Read which times a downloaded file really covers. Return None if it has no keyframe."""
    keyframes, end, filled = [], 0, set()
    with path.open("rb") as file:
        if not (header := read_header(file.fileno())):
            return None
        for samples in read_fragments(file.fileno(), header):
            for sample in samples:
                filled.add(sample.track)
                if sample.track == header.lead:
                    end = sample.end
                    if sample.key:
                        picture = os.pread(file.fileno(), sample.size, sample.position)
                        keyframes.append((sample.start, zlib.crc32(picture)))
    if not keyframes:
        return None
    return Piece(streamer, path, header, keyframes[0][0], end, end, keyframes, frozenset(filled))


def followed_by(pieces: Sequence[Piece], later: Piece) -> list[Piece]:
    """Return `pieces` with `later` appended, cutting or dropping the earlier pieces that it overlaps.

    The shared keyframe is found by its checksum, since two machines' clocks may differ.
    """
    kept = list(pieces)
    while kept and kept[-1].end + _ADJACENT > later.start:
        last = kept[-1]
        same = [time for time, checksum in last.keyframes if checksum == later.keyframes[0][1]]
        cut = min(same, key=lambda time: abs(time - later.start), default=None)
        if cut is None or abs(cut - later.start) > _SKEW:
            if last.end <= later.start:
                break
            cut = later.start
        if cut > last.start + _ROUNDING:
            kept[-1] = replace(last, end=max(last.start, later.start), cut=cut)
            break
        kept.pop()
    return [*kept, later]


def join(pieces: Sequence[Piece], path: Path) -> Iterator[int]:
    """Writes pieces of one format back to back and deletes them. After each fragment, yields the length so far."""
    header = pieces[0].header
    scale = header.tracks[header.lead].scale
    numbers = count(1)
    decoded = dict.fromkeys(header.tracks, 0)  # in ticks: no track may step back
    shown = -1
    with path.open("wb") as output:
        output.write(header.opening)
        for piece in pieces:
            shift, ended = None, False
            with piece.path.open("rb") as file:
                for samples in read_fragments(file.fileno(), header):
                    kept = []
                    for sample in samples:
                        leads = sample.track == header.lead
                        if shift is None:
                            # Frames are shown in another order than they are decoded, and none may be overtaken.
                            delay = next((other.delay for other in samples if other.track == header.lead), 0)
                            shift = max(decoded[header.lead], shown + 1 - delay)
                        late = sample.start >= piece.cut - _ROUNDING
                        ended = ended or (leads and late)
                        tick = sample.tick + shift * header.tracks[sample.track].scale // scale
                        if late or (ended if leads else tick + sample.ticks // 2 < decoded[sample.track]):
                            continue
                        kept.append(sample._replace(tick=tick))
                        decoded[sample.track] = tick + sample.ticks
                        if leads:
                            shown = max(shown, tick + sample.delay + sample.ticks // 2)
                    if kept:
                        output.write(fragment(next(numbers), header, kept, file.fileno()))
                    yield decoded[header.lead] * SECOND // scale
            piece.path.unlink()

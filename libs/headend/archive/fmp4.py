"""Fragmented MP4 in the form that MediaMTX records, read and written sample by sample.

Times are in microseconds, and ticks in a track's own scale. Reading ends quietly at the first box that is cut short or
damaged, since a crash leaves just that. Memory is bounded by one fragment. A `prft` box ties ticks to the wall clock.
"""

import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

SECOND = 1_000_000

_LARGEST_INDEX = 1 << 20
_LARGEST_FRAGMENT = 64 << 20
_NOT_A_KEYFRAME = 0x10000
_BASE_IS_MOOF = 0x020000
_NTP_EPOCH = 2_208_988_800
_PARSE_ERRORS = (struct.error, KeyError, IndexError, ValueError)


@dataclass(frozen=True, slots=True)
class Track:
    """The format of one video or sound track. `scale` is its ticks per second."""

    scale: int
    kind: bytes  # b"vide" or b"soun"
    codec: bytes
    width: int
    height: int
    description: bytes = field(repr=False)  # all that a decoder is set up from


class Run(NamedTuple):
    """A segment's place in one unbroken recording, from the `mtxi` box that MediaMTX writes."""

    identity: bytes
    number: int
    time: int


@dataclass(frozen=True, slots=True)
class Header:
    """What the `ftyp` and `moov` boxes at the start of a file say."""

    tracks: Mapping[int, Track]
    lead: int  # the track whose keyframes count: the first video track, if there is one
    duration: int  # 0 until the recorder has closed the file
    run: Run | None
    size: int
    opening: bytes = field(repr=False)  # begins another file of the same tracks


class Sample(NamedTuple):
    """One video frame or sound packet: its times, and where its bytes lie in the file."""

    track: int
    tick: int  # when it is decoded
    ticks: int
    delay: int  # ticks until it is shown
    key: bool
    position: int
    size: int
    start: int  # on the wall clock
    end: int


def read_header(file: int) -> Header | None:
    """Read a file's header. Return None if the file is empty, cut short within it, or no fragmented MP4."""
    boxes = _file_boxes(file, 0)
    first, second = next(boxes, None), next(boxes, None)
    if not first or not second or (first[0], second[0]) != (b"ftyp", b"moov") or second[2] > _LARGEST_INDEX:
        return None
    raw = os.pread(file, second[2], 0)
    try:
        return _header(raw[: first[2]], raw[first[2] + 8 :], len(raw))
    except _PARSE_ERRORS:
        return None


def read_fragments(file: int, header: Header, origin: int = 0) -> Iterator[list[Sample]]:
    """Yield the samples of each whole fragment.

    `origin` is the wall time of tick 0, until a `prft` box says otherwise.
    """
    index = None
    try:
        for kind, start, end in _file_boxes(file, header.size):
            if end - start > (_LARGEST_FRAGMENT if kind == b"mdat" else _LARGEST_INDEX):
                return
            if kind == b"prft":
                track, seconds, fraction, tick = struct.unpack("!4xIIIQ", os.pread(file, end - start - 8, start + 8))
                wall = (seconds - _NTP_EPOCH) % (1 << 32) * SECOND + round(fraction * SECOND / (1 << 32))
                origin = wall - tick * SECOND // header.tracks[track].scale
            elif kind == b"moof":
                index = start, os.pread(file, end - start - 8, start + 8)
            elif kind == b"mdat" and index:
                samples = list(_samples(*index, header, origin))
                if not all(start + 8 <= sample.position <= end - sample.size for sample in samples):
                    return
                index = None
                yield samples
    except _PARSE_ERRORS:
        return


def fragment(number: int, header: Header, samples: Sequence[Sample], file: int) -> bytes:
    """Build one fragment from `samples`, of which there is at least one, and whose bytes lie in `file`."""
    runs: list[list[Sample]] = []
    for sample in sorted(samples, key=lambda sample: sample.track):
        if not runs or (runs[-1][-1].track, runs[-1][-1].tick + runs[-1][-1].ticks) != (sample.track, sample.tick):
            runs.append([])
        runs[-1].append(sample)

    def index(position: int) -> bytes:
        parts = [box(b"mfhd", struct.pack("!II", 0, number))]
        for run in runs:
            rows = (struct.pack("!IIIi", s.ticks, s.size, 0 if s.key else _NOT_A_KEYFRAME, s.delay) for s in run)
            track = box(b"tfhd", struct.pack("!II", _BASE_IS_MOOF, run[0].track))
            time = box(b"tfdt", struct.pack("!IQ", 1 << 24, run[0].tick))
            table = box(b"trun", struct.pack("!IIi", 0x01000F01, len(run), position), *rows)
            parts.append(box(b"traf", track, time, table))
            position += sum(sample.size for sample in run)
        return box(b"moof", *parts)

    first = next((sample for sample in samples if sample.track == header.lead), samples[0])
    seconds, micros = divmod(first.start, SECOND)
    clock = (seconds + _NTP_EPOCH) % (1 << 32), (micros << 32) // SECOND
    return (
        box(b"prft", struct.pack("!IIIIQ", 1 << 24, first.track, *clock, first.tick))
        + index(len(index(0)) + 8)
        + box(b"mdat", *(os.pread(file, sample.size, sample.position) for run in runs for sample in run))
    )


def opening_with(header: Header, descriptions: Mapping[int, bytes]) -> bytes:
    """Return `header.opening` with only the tracks in `descriptions`, each with that as its `Track.description`."""

    def rebuilt(data: bytes, track: int) -> Iterator[bytes]:
        for kind, body in _boxes(data):
            number = _track(body)[0] if kind == b"trak" else int.from_bytes(body[4:8]) if kind == b"trex" else track
            if number and number not in descriptions:
                continue
            if kind in (b"moov", b"mvex", b"trak", b"mdia", b"minf", b"stbl"):
                yield box(kind, *rebuilt(body, number))
            else:
                yield box(kind, descriptions[number] if kind == b"stsd" else body)

    return b"".join(rebuilt(header.opening, 0))


def header_of(file_type: bytes, movie: bytes) -> Header:
    """Read a header from its whole `ftyp` and `moov` boxes."""
    return _header(file_type, movie[8:], len(file_type) + len(movie))


def track_totals(index: bytes, track: int) -> tuple[int, int]:
    """Return the ticks and the bytes that a track has in a whole `moof` box, which may use defaults as ffmpeg's do."""
    ticks = size = 0
    for fragment_of_track in (body for kind, body in _boxes(index[8:]) if kind == b"traf"):
        heading = _inside(fragment_of_track, b"tfhd")
        form, number = struct.unpack_from("!II", heading)
        given = (value for (value,) in struct.iter_unpack("!I", heading[8 + 8 * (form & 1) + 2 * (form & 2) :]))
        usual_ticks, usual_size = (next(given) if form & bit else 0 for bit in (0x08, 0x10))
        for table in (body for kind, body in _boxes(fragment_of_track) if kind == b"trun" and number == track):
            columns, count = struct.unpack_from("!II", table)
            width = (columns & 0xF00).bit_count()
            cells = struct.unpack_from(f"!{count * width}I", table, 8 + 4 * (columns & 0x5).bit_count())
            ticks += sum(cells[::width]) if columns & 0x100 else count * usual_ticks
            size += sum(cells[bool(columns & 0x100) :: width]) if columns & 0x200 else count * usual_size
    return ticks, size


def track_starts(index: bytes) -> dict[int, int]:
    """Return the tick at which each track of a whole `moof` box begins."""
    runs = [dict(_boxes(body)) for kind, body in _boxes(index[8:]) if kind == b"traf"]
    return {int.from_bytes(run[b"tfhd"][4:8]): int.from_bytes(run[b"tfdt"][4:]) for run in reversed(runs)}


def shifted(index: bytes, offsets: Mapping[int, int]) -> bytes:
    """Return a whole `moof` box of the same size, in which each track is later by its offset in ticks."""

    def moved(run: bytes) -> Iterator[bytes]:
        offset = offsets[int.from_bytes(_inside(run, b"tfhd")[4:8])]
        for kind, body in _boxes(run):
            if kind == b"tfdt":
                yield box(kind, body[:4], struct.pack("!Q" if body[0] else "!I", int.from_bytes(body[4:]) + offset))
            else:
                yield box(kind, body)

    parts = (box(kind, *moved(body)) if kind == b"traf" else box(kind, body) for kind, body in _boxes(index[8:]))
    return box(b"moof", *parts)


def _header(file_type: bytes, movie: bytes, size: int) -> Header:
    tracks = dict(_track(body) for kind, body in _boxes(movie) if kind == b"trak")
    parts = dict(_boxes(movie))
    scale, duration = struct.unpack_from("!12xII", parts[b"mvhd"])
    if not tracks or not scale or b"mvex" not in parts:
        raise ValueError
    run = None
    if note := dict(_boxes(parts.get(b"udta", b""))).get(b"mtxi"):
        identity, number, nanos = struct.unpack_from("!4x16sQq", note)
        run = Run(identity, number, nanos // 1000)
    without_duration = box(b"mvhd", parts[b"mvhd"][:16], bytes(4), parts[b"mvhd"][20:])
    kept = (box(kind, body) for kind, body in _boxes(movie) if kind in (b"trak", b"mvex"))
    lead = min(tracks, key=lambda track: (tracks[track].kind != b"vide", track))
    return Header(
        tracks, lead, duration * SECOND // scale, run, size, file_type + box(b"moov", without_duration, *kept)
    )


def _track(body: bytes) -> tuple[int, Track]:
    heading = _inside(body, b"tkhd")
    (number,), (width, height) = struct.unpack_from("!12xI", heading), struct.unpack("!H2xH2x", heading[-8:])
    (scale,) = struct.unpack_from("!12xI", _inside(body, b"mdia", b"mdhd"))
    if not scale:
        raise ValueError
    description = _inside(body, b"mdia", b"minf", b"stbl", b"stsd")
    return number, Track(scale, _inside(body, b"mdia", b"hdlr")[8:12], description[12:16], width, height, description)


def _samples(base: int, index: bytes, header: Header, origin: int) -> Iterator[Sample]:
    for kind, body in _boxes(index):
        if kind != b"traf":
            continue
        parts = dict(_boxes(body))
        form, track = struct.unpack("!II", parts[b"tfhd"])
        (tick,) = struct.unpack("!4xQ", parts[b"tfdt"])
        columns, count, offset = struct.unpack_from("!IIi", parts[b"trun"])
        if form != _BASE_IS_MOOF or columns & 0x3FF != 0x301:
            raise ValueError
        has_flags, has_delay = bool(columns & 0x400), bool(columns & 0x800)
        rows = list(struct.iter_unpack("!II" + "I" * has_flags + "i" * has_delay, parts[b"trun"][12:]))
        if len(rows) != count:
            raise ValueError
        scale, position = header.tracks[track].scale, base + offset
        for ticks, size, *more in rows:
            key = not (has_flags and more[0] & _NOT_A_KEYFRAME)
            start, end = origin + tick * SECOND // scale, origin + (tick + ticks) * SECOND // scale
            yield Sample(track, tick, ticks, more[-1] if has_delay else 0, key, position, size, start, end)
            tick += ticks
            position += size


def _file_boxes(file: int, position: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type, start and end of each whole top-level box from `position` on."""
    length = os.fstat(file).st_size
    while len(heading := os.pread(file, 8, position)) == 8:
        size, kind = struct.unpack("!I4s", heading)
        if size < 8 or position + size > length:
            return
        yield kind, position, position + size
        position += size


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the type and body of each box in `data`."""
    position = 0
    while position < len(data):
        size, kind = struct.unpack_from("!I4s", data, position)
        if size < 8 or position + size > len(data):
            raise ValueError
        yield kind, data[position + 8 : position + size]
        position += size


def _inside(data: bytes, *path: bytes) -> bytes:
    """Return the body of the box that is nested along `path`."""
    for kind in path:
        data = dict(_boxes(data))[kind]
    return data


def box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join((struct.pack("!I4s", 8 + sum(map(len, parts)), kind), *parts))

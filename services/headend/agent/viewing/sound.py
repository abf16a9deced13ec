"""Gives a segment sound that browsers play.

G.711 is recorded as raw sound, which no browser takes in an MP4, so it is encoded as AAC. A browser also stops where a
track that it expects has nothing, so a segment in which AAC has fallen silent gets encoded silence.
"""

import asyncio
import os
import re
import struct
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from headend.agent.viewing.answers import RefusedError
from headend.agent.viewing.cutting import Selection, sound_track
from headend.archive.fmp4 import Header, Sample, Track, box, opening_with
from headend.programs.children import Children

_RAW = b"ipcm"
_AAC_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
_AAC_TICKS = 1024  # in each packet
_ADTS_HEADER = 7
# In an `esds` box: the descriptor of MPEG-4 sound, and within it the start of the AudioSpecificConfig.
_DECODER_CONFIG = re.compile(rb"\x04\x80{0,3}.\x40.{12}\x05\x80{0,3}.(..)", re.DOTALL)
_ENCODING_SECONDS = 20


def write_header(header: Header) -> bytes:
    """Return the initialization section for segments that are cut from a recording with this header."""
    descriptions = {}
    for number in _played(header):
        track = header.tracks[number]
        descriptions[number] = _aac_description(track) if _converted(track) else track.description
    return opening_with(header, descriptions)


class SoundEncoder:
    """Runs ffmpeg for the few segments that need it."""

    def __init__(self, ffmpeg: str, children: Children) -> None:
        self._ffmpeg, self._children = ffmpeg, children

    async def tracks(self, selection: Selection, file: int) -> list[Sequence[Sample]]:
        """Return the samples of each of a segment's tracks. Those that are encoded here are appended to `file`."""
        header, tracks = selection.header, []
        for number in _played(header):
            track, ticks = header.tracks[number], selection.ticks(number)
            samples = selection.frames if number == header.lead else selection.sound
            within = samples if number == header.lead else [sample for sample in samples if sample.tick < ticks.stop]
            if _converted(track) or (not within and _is_plain_aac(track)):
                # Packets lie on one grid in all segments, so that those of neighbours fit together.
                packets = range(-(-ticks.start // _AAC_TICKS) * _AAC_TICKS, ticks.stop, _AAC_TICKS)
                raw = await asyncio.to_thread(_raw_sound, track, samples if _converted(track) else [], packets, file)
                encoded = await self._encode(track, raw)
                within = await asyncio.to_thread(_append, encoded, number, packets, selection.frames[0].start, file)
            tracks.append(within)
        return [samples for samples in tracks if samples]

    async def _encode(self, track: Track, raw: bytes) -> bytes:
        with tempfile.TemporaryDirectory(prefix="headend-sound-") as folder:
            await asyncio.to_thread(Path(folder, "in").write_bytes, raw)
            form = ["-f", _raw_format(track), "-ar", str(track.scale), "-ac", str(_channels(track))]
            command = [self._ffmpeg, "-nostdin", "-v", "error", *form, "-i", "in", "-c:a", "aac", "-f", "adts", "out"]
            async with self._children.running(*command, folder=Path(folder)) as process:
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.communicate(), _ENCODING_SECONDS)
                if process.returncode != 0:
                    raise RefusedError(503, "ffmpeg on this streamer could not convert the sound")
            return await asyncio.to_thread(Path(folder, "out").read_bytes)


def _played(header: Header) -> list[int]:
    sound = sound_track(header)
    playable = sound and (header.tracks[sound].codec != _RAW or _converted(header.tracks[sound]))
    return [header.lead, sound] if sound and playable else [header.lead]


def _converted(track: Track) -> bool:
    return track.codec == _RAW and _fits_aac(track) and _bits(track) in (16, 24, 32)


def _fits_aac(track: Track) -> bool:
    return track.scale in _AAC_RATES and 1 <= _channels(track) <= 6


def _is_plain_aac(track: Track) -> bool:
    """Return whether the track's decoder would take what the encoder here makes."""
    config = _DECODER_CONFIG.search(track.description) if track.codec == b"mp4a" else None
    return bool(config and _fits_aac(track) and config[1] == _aac_config(track))


def _channels(track: Track) -> int:
    return int.from_bytes(track.description[32:34])


def _bits(track: Track) -> int:
    return int.from_bytes(track.description.partition(b"pcmC")[2][5:6]) if track.codec == _RAW else 16


def _raw_format(track: Track) -> str:
    little_endian = track.description.partition(b"pcmC")[2][4:5] == b"\x01"
    return f"s{_bits(track)}{'le' if little_endian else 'be'}"


def _aac_config(track: Track) -> bytes:
    """Return the AudioSpecificConfig of AAC-LC at the track's rate and channels."""
    return (2 << 11 | _AAC_RATES.index(track.scale) << 7 | _channels(track) << 3).to_bytes(2)


def _aac_description(track: Track) -> bytes:
    """Return the body of an `stsd` box for the track as AAC."""

    def descriptor(tag: int, body: bytes) -> bytes:
        return bytes([tag, len(body)]) + body

    decoder = descriptor(4, b"\x40\x15" + bytes(11) + descriptor(5, _aac_config(track)))
    stream = box(b"esds", bytes(4), descriptor(3, bytes(3) + decoder + descriptor(6, b"\x02")))
    entry = struct.pack("!6xH8xHH4xI", 1, _channels(track), 16, track.scale % (1 << 16) << 16)
    return struct.pack("!II", 0, 1) + box(b"mp4a", entry, stream)


def _raw_sound(track: Track, samples: Sequence[Sample], packets: range, file: int) -> bytes:
    """Return the sound of `packets`, and of one more, which the last overlaps. What is missing is silence."""
    width = _channels(track) * _bits(track) // 8
    size = (len(packets) + 1) * _AAC_TICKS * width
    raw = bytearray(size)
    for sample in samples:
        position = (sample.tick - packets.start) * width
        data = os.pread(file, sample.size, sample.position)[max(0, -position) : max(0, size - position)]
        raw[max(0, position) : max(0, position) + len(data)] = data
    return bytes(raw)


def _append(adts: bytes, track: int, packets: range, time: int, file: int) -> list[Sample]:
    """Add an encoder's output to the end of `file`, and return its packets but the first, which precedes the sound."""
    base, position, found = os.fstat(file).st_size, 0, []
    os.pwrite(file, adts, base)
    while (size := int.from_bytes(adts[position + 3 : position + 6]) >> 5 & 0x1FFF) > _ADTS_HEADER:
        found.append((base + position + _ADTS_HEADER, size - _ADTS_HEADER))
        position += size
    places = zip(packets, found[1:], strict=False)
    return [Sample(track, tick, _AAC_TICKS, 0, True, *place, time, time) for tick, place in places]

"""Segments in MediaMTX's form, with any times, built from encoded footage without waiting for a recorder."""

import json
import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from headend.agent.archive.folder import segment_name
from headend.archive.fmp4 import Sample, fragment, read_header
from headend.archive.times import from_micros
from tests.archive.rig import numbered_frames
from tests.support.programs import require

VIDEO, SOUND = 1, 2
_EPOCH = 1_700_000_000
_CLOCK_BOX = 32  # the `prft` box before each fragment, which MediaMTX does not write


def at(seconds):
    return from_micros(round((_EPOCH + seconds) * 1e6))


def _box(kind, body):
    return struct.pack("!I4s", 8 + len(body), kind) + body


@dataclass
class Footage:
    """Ten seconds of numbered frames, with a keyframe every second."""

    path: Path
    packets: list

    @classmethod
    def encode(cls, path, *sounds, b_frames=0, size="64x48"):
        """`sounds` are codecs. The nth has a tone of n times 500 Hz."""
        tones = [word for n in range(len(sounds)) for word in ("-f", "lavfi", "-i", f"sine={500 * (n + 1)}:r=48000")]
        codecs = [word for n, codec in enumerate(sounds) for word in ("-map", str(n + 1), f"-c:a:{n}", codec)]
        video = ["-map", "0", "-c:v", "libx264", "-x264-params", f"keyint=10:scenecut=0:bframes={b_frames}:b-adapt=0"]
        form = ["-video_track_timescale", "90000", "-use_editlist", "0", "-movflags", "empty_moov+delay_moov"]
        command = [require("ffmpeg"), "-nostdin", "-v", "error", *numbered_frames(size), *tones, *video, *codecs, *form]
        subprocess.run([*command, "-t", "10", path], check=True)
        listing = [require("ffprobe"), "-v", "error", "-show_packets", "-of", "json", path]
        return cls(path, json.loads(subprocess.run(listing, capture_output=True, check=True).stdout)["packets"])

    def write(self, folder, name, seconds, *, clock=None, written=None, run=(1, 0, 0), duration=None, tracks=None):
        """Writes the footage of a range of `seconds` as a segment that is named `at(name)`.

        `clock(track, time)` is the source's stamp for a time in the footage. `written` is when the file was last
        written; without it, the file looks like a fresh copy. `run` is the recorder's identity, the segment's number,
        and its time in that run.
        """
        first, last = seconds
        clock = clock or (lambda _, time: time)
        with self.path.open("rb") as source:
            header = read_header(source.fileno())
            parts, length = {}, 0
            for number in tracks or header.tracks:
                scale, latest = header.tracks[number].scale, 0
                packets = [packet for packet in self.packets if packet["stream_index"] == number - 1]
                ends = [*(packet["dts"] for packet in packets[1:]), packets[-1]["dts"] + packets[-1]["duration"]]
                for packet, end in zip(packets, ends, strict=True):
                    if first <= (time := packet["dts"] / scale) < last:
                        tick, until, shown = (
                            round((clock(number, ticks / scale) - first) * scale)
                            for ticks in (packet["dts"], end, packet["pts"])
                        )
                        delay, tick = shown - tick, max(tick, latest)  # MediaMTX lets no track step back
                        latest = max(tick, until)
                        place = "K" in packet["flags"], int(packet["pos"]), int(packet["size"])
                        sample = Sample(number, tick, (latest - tick) % 2**32, delay, *place, 0, 0)
                        parts.setdefault(int(time * 2), []).append(sample)
                length = max(length, latest / scale)
            fragments = [fragment(n, header, parts[n], source.fileno())[_CLOCK_BOX:] for n in sorted(parts)]
        file_type, movie = header.opening.split(b"moov", 1)
        movie = bytearray(movie)
        struct.pack_into("!I", movie, 24, round(1000 * (length if duration is None else duration)) % 2**32)
        movie += _box(b"udta", _box(b"mtxi", struct.pack("!4x15xBQqq", run[0], run[1], round(run[2] * 1e9), 0)))
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / segment_name(round((_EPOCH + name) * 1e6))
        path.write_bytes(b"".join([file_type[:-4], _box(b"moov", movie), *fragments]))
        if written is not None:
            os.utime(path, (_EPOCH + written,) * 2)
        return path


def leap(time, by, *tracks):
    """A clock that leaps once, in some tracks or in all."""
    return lambda track, now: now + by * (now >= time - 1e-6 and (not tracks or track in tracks))

"""What a viewer sees and hears: `await play(url_or_file, seconds)` decodes it with one ffmpeg."""

import asyncio
import contextlib
import re
import subprocess
from dataclasses import dataclass

from tests.support.programs import require, spawn

_RATE = 8000
_INPUT_TRACK = re.compile(r"^ +Stream #0:\d+(?:\[\w+\])?(?:\((\w+)\))?: (Video|Audio): (\w+)", re.MULTILINE)
_SOUND = re.compile(r"Zero crossings: (\d+).*?Number of samples: (\d+)", re.DOTALL)
# Decoders that look for more of a live stream's tracks give up after this many microseconds of it.
_PROBE = {"rtsp": 100_000, "http": 100_000, "rtmp": 1_000_000, "srt": 3_000_000}


@dataclass(frozen=True)
class Sound:
    seconds: float
    hertz: float  # from zero crossings, so silence lowers it and noise raises it


@dataclass(frozen=True)
class Playback:
    checksums: list[str]  # one for each decoded frame
    times: list[float]  # of each frame, in seconds
    size: tuple[int, int] | None
    sounds: list[Sound]
    video_codec: str | None  # as ffmpeg names it
    audio_codecs: list[str]
    languages: list[str]
    log: str

    @property
    def seconds(self):
        return self.times[-1] - self.times[0] if self.times else 0

    def __repr__(self):
        trouble = [line for line in self.log.splitlines() if re.search(r"\[(error|fatal)\]", line)]
        video = f"{len(self.times)} frames of {self.video_codec} {self.size} in {self.seconds:.1f} s"
        return f"<{video}, {self.audio_codecs} {self.sounds} {trouble[-3:]}>"


async def play(source, seconds=None, *, timeout=30):
    """One try. A source that cannot be opened, or is still unfinished at the time-out, gives less or nothing."""
    scheme = str(source).partition("://")[0]
    options = ["-analyzeduration", _PROBE[scheme], "-fpsprobesize", 0] if scheme in _PROBE else []
    options += {
        "rtsp": ["-rtsp_transport", "tcp"],
        "rtmp": ["-rtmp_enhanced_codecs", "hvc1,av01,vp09,Opus"],
        "srt": ["-f", "mpegts"],
    }.get(scheme, [])
    with contextlib.ExitStack() as running:

        def start(command, **pipes):
            process = running.enter_context(spawn(command, stdout=subprocess.PIPE, **pipes))
            running.callback(process.kill)
            return process

        feed = subprocess.DEVNULL
        if scheme == "srt":  # which this ffmpeg may be built without
            receive = [require("srt-live-transmit"), "-q", "-autoreconnect:no", source, "file://con"]
            source, feed = "pipe:0", start(receive, stdin=feed, stderr=feed).stdout
        command = [require("ffmpeg"), "-nostdin", "-hide_banner", "-nostats", "-v", "level+info", "-threads", 1]
        command += [*options, "-i", source, *(["-t", seconds] if seconds else []), "-map", "0:v:0?", "-map", "0:a?"]
        command += ["-filter_threads", 1, "-fps_mode", "passthrough", "-enc_time_base:v", "1/1000"]
        stats = "astats=measure_perchannel=Zero_crossings:measure_overall=Number_of_samples"
        command += ["-af", f"aformat=s16:{_RATE}:mono,{stats}", "-f", "framecrc", "-"]
        viewer = start(command, stdin=feed, stderr=subprocess.PIPE, text=True)
        limit = asyncio.get_running_loop().call_later(timeout, viewer.kill)
        running.callback(limit.cancel)
        return _playback(*await asyncio.to_thread(viewer.communicate))


def _playback(output, log):
    tracks = _INPUT_TRACK.findall(log.replace("[info]", "").partition("Stream mapping:")[0])
    size = re.search(r"^#dimensions 0: (\d+)x(\d+)", output, re.MULTILINE)
    frames = [line.split(",") for line in output.splitlines() if size and line.startswith("0,")]
    heard = [(int(crossings), int(samples) / _RATE) for crossings, samples in _SOUND.findall(log) if int(samples)]
    return Playback(
        checksums=[frame[5].strip() for frame in frames],
        times=[int(frame[2]) / 1000 for frame in frames],
        size=size and (int(size[1]), int(size[2])),
        sounds=[Sound(round(seconds, 2), round(crossings / 2 / seconds)) for crossings, seconds in heard],
        video_codec=next((codec for _, kind, codec in tracks if kind == "Video"), None),
        audio_codecs=[codec for _, kind, codec in tracks if kind == "Audio"],
        languages=[language for language, kind, _ in tracks if kind == "Audio"],
        log=log,
    )

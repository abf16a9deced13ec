"""Making small media files, and looking at what comes out."""

import asyncio
import json
import subprocess
from urllib.parse import unquote

from tests.support.programs import require

H264 = ["-c:v", "libx264", "-preset", "ultrafast", "-pix_fmt", "yuv420p"]


def ffmpeg(*arguments):
    done = subprocess.run([require("ffmpeg"), "-v", "error", "-y", *map(str, arguments)], capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    return done.stdout


def film(file, seconds, *options, size="320x180", picture=True, sound=True):
    """A grey that tells the time: its level is 20, and 10 more for each whole second."""
    file.parent.mkdir(parents=True, exist_ok=True)
    clock = f"color=s=16x16:r=25:d={seconds},geq=lum='20+10*floor(T+0.001)':cb=128:cr=128,scale=s={size},setsar=1"
    inputs = ["-f", "lavfi", "-i", clock] * picture + ["-f", "lavfi", "-i", f"sine=d={seconds}"] * sound
    ffmpeg(*inputs, *(H264 if picture else []), *options, file)
    return file


def clock_in(source, stream="v:0"):
    """The second of its film that each frame shows, or -1 for black. Any fault in decoding fails the test."""
    middle = "crop=2:2,extractplanes=y"
    pixels = ffmpeg(
        "-i", source, "-map", f"0:{stream}", "-vf", middle, "-fps_mode", "passthrough", "-f", "rawvideo", "-"
    )
    return [round((level - 20) / 10) if level > 17 else -1 for level in pixels[::4]]


def seconds_shown(*seconds):
    return [second for second in seconds for _ in range(25)]


def loudness_in(source):
    """Whether there is sound, for each tenth of a second."""
    samples = ffmpeg("-i", source, "-map", "0:a:0", "-ac", "1", "-ar", "8000", "-f", "u8", "-")
    return [max(samples[start : start + 800]) > 132 for start in range(0, len(samples) - 799, 800)]


def probe(source, entries):
    command = [require("ffprobe"), "-v", "error", "-show_entries", entries, "-of", "json", source]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def file_of(server, uri):
    return server.data / "store" / unquote(uri.removeprefix("store://local/"))


async def put_film(server, path, seconds, *options, **choices):
    await asyncio.to_thread(film, server.data / "store" / path, seconds, *options, **choices)
    return f"store://local/{path}"


def encoding(preset, container, *uris, **more):
    inputs = [{"blobUri": uri} for uri in uris]
    return {"inputs": inputs, "outputContainer": f"store://local/{container}", "transformName": preset, **more}

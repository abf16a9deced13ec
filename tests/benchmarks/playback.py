"""How soon a player has the first frame of a chosen minute, with an hour of segments on disk and with 30 days.

Each archive is on an agent of its own. The time runs from starting ffmpeg on the web port's address until it has
decoded a frame. Each run chooses the ninth minute of a ten-minute segment that the agent has not read before. The
other 29 days and 23 hours are hard links to one such segment.
"""

import asyncio
import json
import os
import statistics
import struct
import subprocess
import time

from headend.agent.archive.folder import segment_name
from headend.v1.renderer_pb2 import CreateLinkRequest
from tests.archive.footage import Footage
from tests.benchmarks.viewers import plays
from tests.support.processes import running_up
from tests.support.programs import require
from tests.support.video import Agent, declare, decoded_frames
from tests.support.waiting import eventually

SEGMENT_SECONDS = 600
SEGMENTS = {"hour": 6, "month": 30 * 24 * 6}
RUNS = 5


def ten_minutes(folder):
    """A segment of 640x360 at 25 frames a second and 500 kbit/s, with AAC and a keyframe every 2 s."""
    ffmpeg = [require("ffmpeg"), "-nostdin", "-v", "error"]
    inputs = ["-f", "lavfi", "-i", "testsrc2=s=640x360:r=25", "-f", "lavfi", "-i", "sine=r=48000"]
    codecs = ["-c:v", "libx264", "-preset", "ultrafast", "-g", "50", "-b:v", "500k", "-c:a", "aac"]
    subprocess.run([*ffmpeg, *inputs, *codecs, "-t", "8", folder / "short.mp4"], check=True)
    form = ["-video_track_timescale", "90000", "-use_editlist", "0", "-movflags", "empty_moov+delay_moov"]
    looped = ["-stream_loop", "-1", "-i", folder / "short.mp4", "-c", "copy", "-t", str(SEGMENT_SECONDS), *form]
    subprocess.run([*ffmpeg, *looped, folder / "long.mp4"], check=True)
    entries = ["-show_entries", "packet=stream_index,dts,pts,duration,flags,pos,size", "-of", "json"]
    listed = subprocess.run([require("ffprobe"), "-v", "error", *entries, folder / "long.mp4"], capture_output=True)
    footage = Footage(folder / "long.mp4", json.loads(listed.stdout)["packets"])
    return footage.write(folder, 0, (0, SEGMENT_SECONDS), duration=SEGMENT_SECONDS)


def fill(archives, segment, end):
    """Writes the last hour before `end` as one recording, which all archives share."""
    data = bytearray(segment.read_bytes())
    for archive in archives.values():
        archive.mkdir()
    for age in range(1, max(SEGMENTS.values()) + 1):
        start, source = end - age * SEGMENT_SECONDS, segment
        if (number := SEGMENTS["hour"] - age) >= 0:
            struct.pack_into("!Qq", data, data.index(b"mtxi") + 24, number, number * SEGMENT_SECONDS * 10**9)
            (source := segment.with_name(f"{number}.mp4")).write_bytes(data)
            os.utime(source, (start + SEGMENT_SECONDS,) * 2)
        for name, archive in archives.items():
            if age <= SEGMENTS[name]:
                os.link(source, archive / segment_name(start * 10**6))


async def first_frames(folder):
    """The seconds of each run, by archive."""
    end, seconds, addresses = int(time.time()) - 60, {name: [] for name in SEGMENTS}, {}
    async with running_up(folder) as server:
        hour, month = agents = [Agent(folder, name, server) for name in SEGMENTS]
        fill({agent.name: agent.archive / agent.name for agent in agents}, ten_minutes(folder), end)
        async with hour, month:
            dvr = {"sources": ["publish://"], "dvr": {"retention": f"{40 * 86400}s"}}
            named = [{"name": name, "namespace": name} for name in SEGMENTS]
            await declare(server, named, [each | dvr for each in named])
            for name in SEGMENTS:
                await agents[list(SEGMENTS).index(name)].online()
                link = await server.renderer.CreateLink(CreateLinkRequest(name=name, archive=True))
                addresses[name] = f"http://{server.http}/play/{name}?token={link.token}"
                await eventually(lambda: plays(f"{addresses[name]}&from={end - 60}&to={end}"), 60)  # noqa: B023
            for run in range(RUNS):
                start = end - (run + 2) * SEGMENT_SECONDS + 8 * 60
                for name, address in addresses.items():
                    began = time.monotonic()
                    assert await decoded_frames(f"{address}&from={start}&to={start + 60}", 1) == 1
                    seconds[name].append(time.monotonic() - began)
                    await asyncio.sleep(0.3)  # until the agent has cut the segment that ffmpeg asked for in advance
    return seconds


def print_first_frames(seconds):
    medians = {name: statistics.median(runs) for name, runs in seconds.items()}
    for name, held in ("hour", "an hour"), ("month", "30 days"):
        print(
            f"first frame of a minute, {held} on disk: median {medians[name]:.2f} s, worst {max(seconds[name]):.2f} s"
        )
    print(f"30 days against an hour: {medians['month'] / medians['hour']:.2f} (targets: 1 s, and 1.5 at most)")

"""What the agent adds to the CPU of a streamer that passes 500 cameras through and records them.

A bare MediaMTX has the paths and the recording settings of the agent's config file, and no API, access checks or other
listeners. The two run in turns, since a small machine cannot carry both. The agent's side is its own process and all
that it runs, so it includes what the agent makes MediaMTX do. Its archive is as full as the retention lets it be.

It needs one core to itself. With less, MediaMTX falls behind, and the case stops with an error.
"""

import asyncio
import json
import os
import struct
import time
from collections import Counter
from contextlib import suppress

import psutil

from headend.agent.archive.folder import segment_name
from headend.archive.fmp4 import SECOND
from headend.programs.open_files import allow_many_open_files
from headend.v1.streamer_pb2 import StreamState
from tests.support.processes import running_up
from tests.support.programs import require, spawn
from tests.support.sources import SILENT, Sources
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

STREAMS = int(os.environ.get("CROWDED_STREAMS", 500))
SETTLING_SECONDS, SECONDS = 8, 20
FPS, KBPS = 15, 500
RETENTION_SECONDS, SEGMENT_SECONDS = 86_400, 600
# A security camera's second stream. Copying costs by the frame and the packet, whatever the picture shows.
CAMERA = f"-c:v libx264 -preset ultrafast -pix_fmt yuv420p -t 4 -s 640x360 -r {FPS} -g {2 * FPS} {SILENT}"
CAMERA += f" -b:v {KBPS}k -minrate {KBPS}k -maxrate {KBPS}k -bufsize {KBPS}k -x264-params repeat-headers=1:nal-hrd=cbr"
OLD_SEGMENT = f"{CAMERA} -t 0.2 -movflags frag_keyframe+empty_moov+default_base_moof"
NAMES = [f"cam-{number}" for number in range(STREAMS)]
ALL_LIVE = {("STREAM_STATE_LIVE", ""): STREAMS}


def fill_archive(archive, segment):
    """A day of segments for each stream. Each is a link to one small file, and the oldest is partly past retention."""
    now, content = int(time.time()), bytearray(segment.read_bytes())
    at = content.index(b"mvhd") + 16  # MediaMTX writes the duration here when it closes a segment, and ffmpeg does not
    struct.pack_into("!II", content, at, 1000, SEGMENT_SECONDS * 1000)
    for number, name in enumerate(NAMES):
        (archive / name).mkdir()
        oldest = now - RETENTION_SECONDS - number * SEGMENT_SECONDS // STREAMS
        first, second, *later = (
            archive / name / segment_name(start * SECOND)
            for start in range(oldest, now - SEGMENT_SECONDS, SEGMENT_SECONDS)
        )
        for file, age in ((first, oldest + SEGMENT_SECONDS), (second, now - SEGMENT_SECONDS)):
            file.write_bytes(content)
            os.utime(file, (age, age))
        for file in later:
            file.hardlink_to(second)


def newest_segments(archive):
    return [max((archive / name).glob("*.mp4"), default=None) for name in NAMES]


def written_since(archive, since):
    """The bytes in each stream's segments that were begun after a time."""
    first = segment_name(int(since * SECOND))
    return [
        sum(file.stat().st_size for file in os.scandir(archive / name) if file.name >= first)
        if (archive / name).is_dir()
        else 0
        for name in NAMES
    ]


async def cores_of(processes, archive, began):
    """The share of a core that each process takes. Every stream must be recorded at its full rate meanwhile."""

    def reading():
        return time.monotonic(), [sum(process.cpu_times()[:4]) for process in processes]

    await asyncio.sleep(SETTLING_SECONDS)
    sizes = written_since(archive, began)
    start, before = reading()
    await asyncio.sleep(SECONDS)
    end, after = reading()
    least = min(now - then for now, then in zip(written_since(archive, began), sizes, strict=True))
    kbps = least * 8 / 1000 / (end - start)
    assert kbps > 0.85 * KBPS, f"a stream was recorded at only {kbps:.0f} kbit/s: the machine is too busy"
    return [(now - then) / (end - start) for now, then in zip(after, before, strict=True)]


async def decode_all(segments):
    """Decodes the first second of each file, fifty to an ffmpeg."""
    for at in range(0, len(segments), 50):
        files = segments[at : at + 50]
        inputs = [word for file in files for word in ("-threads", "1", "-probesize", "32", "-t", "1", "-i", file)]
        maps = [word for number in range(len(files)) for word in ("-map", f"{number}:v")]
        command = [require("ffmpeg"), "-nostdin", "-v", "error", "-xerror", *inputs, *maps, "-f", "framecrc", "-"]
        ffmpeg = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        lines = (await ffmpeg.communicate())[0].decode().splitlines()
        assert ffmpeg.returncode == 0, f"ffmpeg fails on one of {files}"
        for number, file in enumerate(files):
            frames = sum(line.startswith(f"{number},") for line in lines)
            assert frames >= FPS - 1, f"{frames} frames decode in a second of {file}"


async def with_agent(folder, source, segment):
    """The cores of the agent's own process and of what it runs, and its MediaMTX's config."""
    async with running_up(folder) as server:
        agent = Agent(folder, "a", server)
        fill_archive(agent.archive, segment)
        settings = {"sources": [source], "bitrate_kbps": KBPS, "dvr": {"retention": f"{RETENTION_SECONDS}s"}}
        settings["cpu_percent"] = 0  # or a busy machine would be given only some of them
        began = time.time()
        await declare(server, [{"name": "a"}], [{"name": name, **settings} for name in NAMES])

        async def states():
            entries = (await agent.reported()).streams.entries
            return Counter((StreamState.Name(entry.state), entry.error) for entry in entries)

        async def all_live():
            return await states() == ALL_LIVE

        async with agent:
            with suppress(AssertionError):
                await eventually(all_live, 40, interval=0.5)
            assert await all_live(), f"not every stream has become live: {await states()}"
            own, *others = await cores_of([psutil.Process(agent.popen.pid), *agent.children()], agent.archive, began)
            assert await all_live(), f"not every stream is still reported live: {await states()}"
            config = json.loads((agent.data / "mediamtx" / "mediamtx.yml").read_bytes())
    return own, sum(others), config, newest_segments(agent.archive)


async def bare(folder, config):
    archive, file, began = folder / "bare-archive", folder / "bare.yml", time.time()
    paths = {name: config["paths"][name] | {"recordPath": f"{archive}/%path/%s-%f"} for name in NAMES}
    same = {key: config[key] for key in ("pathDefaults", "writeQueueSize")}
    off = dict.fromkeys(("rtsp", "rtmp", "hls", "srt", "webrtc"), False)
    file.write_text(json.dumps({**same, **off, "logLevel": "error", "paths": paths}))
    server = spawn([require("mediamtx"), file])
    try:
        await eventually(lambda: all(written_since(archive, began)), 60)
        return (await cores_of([psutil.Process(server.pid)], archive, began))[0]
    finally:
        server.kill()
        server.wait()


async def agent_beside_bare(folder):
    allow_many_open_files()
    with Sources(folder) as sources:
        source = await asyncio.to_thread(sources.rtsp, CAMERA)
        old = sources.files.get(OLD_SEGMENT, "mp4")
        own, of_server, config, segments = await with_agent(folder, source, old)
        of_bare = await bare(folder, config)
    await decode_all(segments)
    return own, of_server, of_bare


def print_crowded(own, of_server, of_bare):
    print(f"{STREAMS} recorded streams of H.264 at {FPS} frames a second and {KBPS} kbit/s, over {SECONDS} s:")
    print(f"  a bare MediaMTX: {of_bare:.3f} of a core")
    print(f"  the agent's MediaMTX: {of_server:.3f}, and the agent itself: {own:.3f}, or {own / of_server:.1%} of that")
    print(f"  the agent adds {(own + of_server) / of_bare - 1:.1%}; the target is 10% at most")

"""Machines that hold real segments, and the frames in a clip."""

import asyncio
import json
import os
import shutil
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from headend.agent.archive import Archives
from headend.agent.archive.folder import segment_name, segment_start
from headend.archive.times import from_micros
from headend.client import Config
from headend.v1.renderer_pb2 import LocateArchiveResponse, Peer, StreamConfig
from tests.support.ports import free_port
from tests.support.programs import require
from tests.support.waiting import eventually

KEY = "the-archive-key"
SECOND = timedelta(seconds=1)


def numbered_frames(size):
    """Ten a second, each of a grey that gives its number."""
    return ["-f", "lavfi", "-i", f"color=s={size}:r=10,format=yuv420p,geq=lum=16+2*N:cb=128:cr=128"]


def frames(path):
    """The number of each frame, decoded without a complaint."""
    pixels = ["-vf", "crop=2:2", "-pix_fmt", "yuv420p", "-fps_mode", "passthrough", "-enc_time_base:v", "1:90000"]
    command = [require("ffmpeg"), "-nostdin", "-v", "error", "-i", path, *pixels, "-f", "rawvideo", "-"]
    done = subprocess.run(command, capture_output=True, check=True)
    assert done.stderr == b"", done.stderr
    return [round((grey - 16) / 2) for grey in done.stdout[::6]]


def tracks(path):
    command = [require("ffprobe"), "-v", "error", "-show_streams", "-of", "json", path]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"]


def segments(folder):
    return sorted(folder.glob("*.mp4"))


def start_of(segment):
    return from_micros(segment_start(segment.name))


def lay(sources, folder, *, later=timedelta()):
    """Copies segments, as if they had been recorded and last written that much later."""
    folder.mkdir(parents=True, exist_ok=True)
    copies = []
    for source in sources:
        copy = folder / segment_name(segment_start(source.name) + later // timedelta(microseconds=1))
        shutil.copy(source, copy)
        os.utime(copy, (source.stat().st_mtime + later.total_seconds(),) * 2)
        copies.append(copy)
    return copies


def served(name="cam"):
    return StreamConfig(name=name, serve_archive=True, archive_key=KEY)


def located(**urls):
    return LocateArchiveResponse(
        peers=[Peer(streamer=name, archive_url=url) for name, url in urls.items()], archive_key=KEY
    )


class Machine:
    def __init__(self, disks, state):
        self.archives = Archives(disks, state, "m1")
        started = time.time_ns() // 1000, time.monotonic_ns() // 1000
        self.archives.cleanup.clock.server_time = lambda: started
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.current = True
        self.passes = self.changes = 0

    def configure(self, *streams):
        self.archives.configure(Config({stream.name: stream for stream in streams}))

    async def settled(self):
        """Until a whole pass has seen what is true now."""
        enough = self.passes + 2
        await eventually(lambda: self.passes >= enough)

    def _current(self):
        self.passes += 1
        return self.current

    def _changed(self):
        self.changes += 1


@asynccontextmanager
async def running(disk, *streams, more_disks=(), routes=None):
    machine = Machine([disk, *more_disks], disk.with_name(f"{disk.name}-state"))
    machine.archives.routes += routes(machine.archives) if routes else []
    if streams:
        machine.configure(*streams)
    run = machine.archives.run(
        "127.0.0.1", machine.port, current=machine._current, may_delete=lambda: True, changed=machine._changed
    )
    task = asyncio.create_task(run)
    try:
        await eventually(lambda: machine.passes or task.done())
        yield machine
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


def age(segment):
    return timedelta(seconds=time.time() - start_of(segment).timestamp())

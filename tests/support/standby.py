"""What tests of a standby share: a viewer who never reconnects, machines that freeze, and a source that stalls for one.

with Viewer(edge.rtsp("cam")) as viewer:
    await viewer.plays()
    with frozen(ingest):
        await viewer.plays()
    assert viewer.longest_step() <= 3
"""

import asyncio
import contextlib
import threading
import time
import zlib
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import urlsplit

import av
import psutil

from tests.support.waiting import eventually

_OPTIONS = {"rtsp_transport": "tcp", "analyzeduration": "300000", "fpsprobesize": "0"}


class Shown(NamedTuple):
    """One decoded picture."""

    stamp: float
    time: float  # when it was decoded, on the monotonic clock
    checksum: int
    width: int


def checksum(frame):
    plane = frame.planes[0]
    rows = bytes(plane)
    return zlib.crc32(b"".join(rows[at : at + frame.width] for at in range(0, len(rows), plane.line_size)))


def checksums(file):
    with av.open(str(file)) as container:
        return {checksum(frame) for frame in container.decode(video=0)}


class Viewer(contextlib.AbstractContextManager):
    """Opens `url` once, and decodes its first video and sound in a thread. `ended` says why it has stopped.

    Over RTSP it takes sound only if told to. With two tracks, ffmpeg shifts the time stamps at each RTCP report.
    """

    def __init__(self, url, frames=(), *, sound=False):
        self._options = _OPTIONS if sound else _OPTIONS | {"allowed_media_types": "video"}
        self.url, self.frames, self.sounds, self.damaged, self.ended = url, [*frames], [], 0, ""
        self._begun = self._leaving = False
        threading.Thread(target=self._watch).start()  # no daemon: Python may crash if it exits while one is in ffmpeg

    def __exit__(self, *_):
        self._leaving = True

    def _watch(self):
        try:
            with av.open(self.url, options=self._options, timeout=60) as container:
                tracks = [*container.streams.video[:1], *container.streams.audio[:1]]
                tracks[0].thread_count = 1
                for packet in container.demux(tracks):
                    if self._leaving:
                        return
                    self._decode(packet)
            self.ended = "the stream ended"
        except av.FFmpegError as error:
            self.ended = str(error)

    def _decode(self, packet):
        try:
            frames = [frame for frame in packet.decode() if frame.pts is not None]
        except av.InvalidDataError:
            self.damaged += self._begun  # before its first keyframe, any viewer gets frames that it cannot use
            return
        for frame in frames:
            if packet.stream.type == "audio":
                self.sounds.append(frame.time)
            elif self._begun or frame.key_frame:
                self._begun = True
                self.damaged += frame.is_corrupt
                self.frames.append(Shown(frame.time, time.monotonic(), checksum(frame), frame.width))

    async def plays(self, count=15):
        """Waits for so many more pictures."""
        wanted = len(self.frames) + count
        await eventually(lambda: self.ended or len(self.frames) >= wanted, 60, interval=0.02)
        assert not self.ended, f"{self.url}: {self.ended}"

    def steps(self, since=0.0):
        return [b.stamp - a.stamp for a, b in pairwise(self.frames) if b.time >= since]

    def longest_step(self, since=0.0):
        """The longest time between two pictures, by their time stamps."""
        return max(self.steps(since))

    def longest_wait(self, since=0.0):
        """The same, by the clock."""
        return max(b.time - a.time for a, b in pairwise(self.frames) if b.time >= since)


def _processes(agent):
    return [psutil.Process(agent.popen.pid), *agent.children()]


def _each(processes, action):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            action(process)


@contextlib.contextmanager
def frozen(*agents):
    """Stops all that these machines run. Their connections stay open and say nothing, as when they are cut off."""
    processes = [process for agent in agents for process in _processes(agent)]
    _each(processes, psutil.Process.suspend)
    try:
        yield
    finally:
        _each(processes, psutil.Process.resume)


async def kill_machine(agent):
    _each(reversed(_processes(agent)), psutil.Process.kill)
    await agent.kill()


class Gate:
    """Passes TCP on to the server of an RTSP URL, but nothing from it to the machines that are `stalled`."""

    def __init__(self, url):
        self._target, self._stalled, self._clients = urlsplit(url), [], {}

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._clients:
            writer.transport.abort()

    def before(self, url):
        return urlsplit(url)._replace(netloc=f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}").geturl()

    @contextlib.contextmanager
    def stalled(self, agent):
        self._stalled.append(agent)
        self._find_stalled()
        try:
            yield
        finally:
            self._stalled.remove(agent)
            self._find_stalled()

    def _find_stalled(self):
        servers = [server for agent in self._stalled for server in agent.children("mediamtx")]
        ports = {each.laddr.port for server in servers for each in server.net_connections()}
        self._clients = {writer: writer.get_extra_info("peername")[1] in ports for writer in self._clients}

    async def _serve(self, reader, writer):
        self._clients[writer] = False
        self._find_stalled()
        answers, requests = await asyncio.open_connection(self._target.hostname, self._target.port)

        async def copy(source, sink):
            with contextlib.suppress(OSError):
                while data := await source.read(1 << 16):
                    if self._clients.get(sink):
                        await eventually(lambda: not self._clients[sink], 600)
                    sink.write(data)
            sink.close()

        await asyncio.gather(copy(reader, requests), copy(answers, writer))


def recorded(agent, stream):
    """The wall time and the checksum of each picture that a machine has recorded itself."""
    pictures = []
    for file in sorted((agent.archive / stream).glob("*.mp4")):
        seconds, micros = file.stem.split("-")[:2]
        # A segment that is being written, or whose writer was killed, ends anywhere.
        with contextlib.suppress(av.FFmpegError), av.open(str(file)) as container:
            for frame in container.decode(video=0):
                pictures.append((int(seconds) + int(micros) / 1e6 + frame.time, checksum(frame)))
    return pictures


def longest_hole(pictures, start, end):
    """The longest time without a picture that reaches into a range of wall time."""
    times = sorted(time for time, _ in pictures)
    assert times[0] <= start, "nothing was recorded before"
    return max(b - a for a, b in pairwise([*times, max(end, times[-1])]) if b >= start and a <= end)

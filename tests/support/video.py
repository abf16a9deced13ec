"""Real video on loopback: a test-pattern camera, agents, and a viewer that decodes.

async with running_up(tmp_path) as server, Camera(tmp_path) as camera, Agent(tmp_path, "a", server) as a:
    await declare(server, streamers=[{"name": "a"}], streams=[{"name": "cam", "sources": [camera.rtsp], "dvr": {}}])
    await a.live("cam")
    assert await decoded_frames(a.rtsp("cam"), 5) == 5

Camera(folder, gop_seconds=0.5, password="")  160x90 at 10 fps. URLs: rtsp, rtmp, srt, hls. stop(), start().
    `with_password` is its RTSP URL for the user "admin", with the password as typed.
Agent(folder, name, server, *flags, archive=True)  A `Process`: start(), kill(), stop(), output(). `server` is a
    `Server` or a `ControlPlane`. rtsp(name), hls(name), archive, data, ports, segments(name), children();
    await status(name), live(name, ingest=None), failing(name), online(), reported().
declare(server, streamers=, streams=)  Applies dicts shaped as the API's messages; durations are like "60s".
    Streamers get a CPU limit of 100, so that a busy test machine moves nothing.
decoded_frames(url_or_file, most=5)  One try: how many frames ffmpeg decodes, 0 if it cannot connect. None means all.
has_frames(url)  Reconnects, as a viewer does, until frames come.
video_of(url)  What ffprobe says of the video track.
pushing(folder, url, format)  An encoder that pushes the pattern, for a `with` block.
"""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import socket
import subprocess
import uuid
from pathlib import Path

import grpc
import psutil
from google.protobuf.json_format import ParseDict

from headend.v1.inventory_pb2 import ApplyRequest, GetStreamerRequest
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, STREAM_STATE_FAILING, STREAM_STATE_LIVE, StreamerStatus
from tests.support.ports import free_ports
from tests.support.processes import Process
from tests.support.programs import require, spawn
from tests.support.waiting import eventually

WIDTH, HEIGHT, FPS = 160, 90, 10


@contextlib.contextmanager
def pushing(folder, url, container="rtsp", gop_seconds=0.5):
    pattern = ["-re", "-f", "lavfi", "-i", f"testsrc=size={WIDTH}x{HEIGHT}:rate={FPS}"]
    encoding = ["-c:v", "libx264", "-preset", "ultrafast", "-tune", "zerolatency", "-threads", 1, "-pix_fmt", "yuv420p"]
    output = ["-g", round(gop_seconds * FPS), "-f", container, *(["-rtsp_transport", "tcp"] * (container == "rtsp"))]
    with (Path(folder) / "encoders.log").open("ab") as log:
        command = [require("ffmpeg"), "-nostdin", "-v", "error", *pattern, *encoding, *output, url]
        encoder = spawn(command, stdout=log, stderr=log)
    try:
        yield encoder
    finally:
        encoder.kill()
        encoder.wait()


class Camera:
    def __init__(self, folder, gop_seconds=0.5, password=""):
        self.folder = Path(folder) / f"camera-{uuid.uuid4().hex[:6]}"
        self.folder.mkdir()
        self.gop_seconds, self.password = gop_seconds, password
        self.ports = rtsp, hls, rtmp, srt = free_ports(4)
        self.rtsp = f"rtsp://127.0.0.1:{rtsp}/open"
        self.hls = f"http://127.0.0.1:{hls}/open/index.m3u8"
        self.rtmp = f"rtmp://127.0.0.1:{rtmp}/open"
        self.srt = f"srt://127.0.0.1:{srt}?streamid=read:open"
        self.with_password = f"rtsp://admin:{password}@127.0.0.1:{rtsp}/locked"
        self._running = contextlib.ExitStack()

    def _config(self):
        # MediaMTX takes few characters in a plain password, and any in a hashed one.
        hashed = "sha256:" + base64.b64encode(hashlib.sha256(self.password.encode()).digest()).decode()
        users = [
            {"user": "any", "permissions": [{"action": action, "path": "open"} for action in ("publish", "read")]},
            {"user": "admin", "pass": hashed, "permissions": [{"action": "read", "path": "locked"}]},
        ]
        servers = zip(("rtsp", "hls", "rtmp", "srt"), self.ports, strict=True)
        return {
            **{f"{server}Address": f"127.0.0.1:{port}" for server, port in servers},
            "webrtc": False,
            "rtspTransports": ["tcp"],
            "authInternalUsers": users,
            "paths": {"open": {}, "locked": {"source": self.rtsp, "sourceOnDemand": True}},
        }

    async def start(self):
        config, log = self.folder / "camera.yml", self.folder / "camera.log"
        config.write_text(json.dumps(self._config()))
        with log.open("wb") as output:
            server = spawn([require("mediamtx"), config], stdout=output, stderr=output)
        self._running.callback(server.wait)
        self._running.callback(server.kill)
        await eventually(lambda: _listens(self.ports[0]))
        self._running.enter_context(pushing(self.folder, self.rtsp, gop_seconds=self.gop_seconds))
        await eventually(lambda: "is publishing to path 'open'" in log.read_text())
        return self

    def stop(self):
        self._running.close()

    async def __aenter__(self):
        return await self.start()

    async def __aexit__(self, *_):
        self.stop()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Agent(Process):
    def __init__(self, folder, name, server, *flags, archive=True, env=None):
        require("mediamtx"), require("ffmpeg")
        self.name, self.ports = name, free_ports(10)
        self.data, self.archive = Path(folder) / f"{name}-data", Path(folder) / f"{name}-archive"
        self._inventory, renderer = (server.inventory, server.renderer) if hasattr(server, "servers") else (server,) * 2
        places = ["--server", self._inventory.address, "--renderer", renderer.address, "--data", self.data]
        if archive:
            self.archive.mkdir(exist_ok=True)
            places += ["--archive", self.archive]
        arguments = ["agent", "--name", name, "--base-port", self.ports[0], *places, *flags]
        super().__init__(folder, *arguments, env=env and {**os.environ, **env})

    def rtsp(self, stream):
        return f"rtsp://127.0.0.1:{self.ports[0]}/{stream}"

    def hls(self, stream):
        return f"http://127.0.0.1:{self.ports[1]}/{stream}/index.m3u8"

    def segments(self, stream):
        folder = self.archive / stream
        return sorted([*folder.glob("*.mp4"), *folder.glob("_*/*.mp4")], key=lambda file: file.name)

    def children(self, program=None):
        found = []
        for child in psutil.Process(self.popen.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child] * (program in (None, child.name()))
        return found

    async def reported(self):
        assert self.popen.poll() is None, f"it exited with {self.popen.returncode}:\n{self.output()}"
        try:
            return (await self._inventory.inventory.GetStreamer(GetStreamerRequest(name=self.name))).streamer.status
        except grpc.aio.AioRpcError as error:
            if error.code() not in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.UNAVAILABLE):
                raise
            return StreamerStatus()

    async def status(self, stream):
        return next((entry for entry in (await self.reported()).streams.entries if entry.name == stream), None)

    async def online(self):
        async def reports():
            return (await self.reported()).connection == CONNECTION_ONLINE

        await eventually(reports, 60)
        return self

    async def live(self, stream, ingest=None):
        return await self._reaches(stream, lambda now: now.state == STREAM_STATE_LIVE and ingest in (None, now.ingest))

    async def failing(self, stream, saying=""):
        return await self._reaches(stream, lambda now: now.state == STREAM_STATE_FAILING and saying in now.error)

    async def _reaches(self, stream, holds):
        last = None

        async def reached():
            nonlocal last
            last = await self.status(stream)
            return last is not None and holds(last)

        try:
            await eventually(reached, 60)
        except AssertionError as error:
            raise AssertionError(f"{stream} on {self.name} is still {last}") from error
        return last


async def declare(server, streamers=(), streams=()):
    """Gives the revision of the write."""
    inventory = server.inventory.inventory if hasattr(server, "servers") else server.inventory
    streamers = [{**streamer, "limits": {"cpu_percent": 100, **streamer.get("limits", {})}} for streamer in streamers]
    request = ParseDict({"streamers": streamers, "streams": list(streams)}, ApplyRequest())
    return (await inventory.Apply(iter([request]), wait_for_ready=True)).revision


async def _output_of(program, source, *arguments, timeout):
    quick = ["-analyzeduration", "100000", "-fpsprobesize", "0"] if "://" in str(source) else []
    transport = ["-rtsp_transport", "tcp"] if str(source).startswith("rtsp") else []
    command = [require(program), "-v", "error", "-threads", 1, *quick, *transport, "-i", source, *arguments]
    process = spawn(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        return (await asyncio.to_thread(process.communicate, timeout=timeout))[0]
    except subprocess.TimeoutExpired:
        return ""
    finally:
        process.kill()
        process.wait()


async def decoded_frames(source, most=5, timeout=20):
    limit = ["-frames:v", most] if most else []
    checksums = ["-map", "0:v:0", "-fps_mode", "passthrough", *limit, "-f", "framecrc", "-"]
    output = await _output_of("ffmpeg", source, *checksums, timeout=timeout)
    return sum(not line.startswith("#") for line in output.splitlines())


async def has_frames(url, timeout=60):
    return await eventually(lambda: decoded_frames(url, 3), timeout)


async def video_of(source):
    output = await _output_of("ffprobe", source, "-select_streams", "v:0", "-show_streams", "-of", "json", timeout=20)
    return next(iter(json.loads(output or "{}").get("streams", ())), None)


def is_alive(process):
    """For one of `Agent.children()`. An orphan that nobody has reaped is dead too."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

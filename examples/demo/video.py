"""Real agents on this machine, with a drawn camera standing in for each of the cluster's sources."""

import json
import socket
from contextlib import suppress
from pathlib import Path

import yaml
from running import HEADEND, DemoError, StartTask, keep_running, output_of, until
from scenes import scene

PROGRAMS = ("mediamtx", "ffmpeg")
PORTS_EACH = 10
QUIET = ("-nostdin", "-loglevel", "error")
ENCODING = "-c:v libx264 -preset ultrafast -tune zerolatency -threads 1 -pix_fmt yuv420p -f rtsp -rtsp_transport tcp"
WATCHED = "depot/yard"
LARGE, SMALL = (540, 12), (180, 5)  # lines, and frames a second. Only the camera that is watched is large


class VideoFleet:
    def __init__(self, cluster: Path, server: str, folder: Path, ports: range) -> None:
        self.cluster = folder / "cluster.json"
        self._server, self._folder, self._camera_port = server, folder, ports[0]
        declared = yaml.safe_load(cluster.read_text())
        self._cameras = {each["name"]: f"rtsp://127.0.0.1:{ports[0]}/{each['name']}" for each in declared["streams"]}
        names = [streamer["name"] for streamer in declared["streamers"]]
        self._ports = dict(zip(names, ports[PORTS_EACH::PORTS_EACH], strict=False))
        for streamer in declared["streamers"]:
            streamer.pop("public_url", None)
            streamer["private_url"] = self.url(streamer["name"])
            # They all share this machine's CPU and disk, so one's load says nothing about where a stream should go.
            streamer["limits"] = {"cpu_percent": 100, "dvr_percent": 100}
        for stream in declared["streams"]:
            # On a saturated machine any expected cost would pass even a limit of 100, and the stream would move.
            stream |= {"sources": [self._cameras[stream["name"]]], "cpu_percent": 0}
            if "transcode" in stream:
                stream["transcode"] = {"height": 90}
        self.cluster.write_text(json.dumps(declared))

    def url(self, name: str) -> str:
        return f"rtsp://127.0.0.1:{self._ports[name]}"

    async def start_cameras(self, start_task: StartTask) -> None:
        settings = self._folder / "camera.yml"
        off = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        paths = {name: {} for name in self._cameras}
        on = {"rtspAddress": f"127.0.0.1:{self._camera_port}", "rtspTransports": ["tcp"], "paths": paths}
        settings.write_text(json.dumps(off | on))
        start_task(keep_running(self._folder / "camera.log", "mediamtx", settings))
        await until("the camera", self._camera_listens)
        caption, inputs, outputs = await _draws_text(), [], []
        for number, (name, url) in enumerate(self._cameras.items()):
            height, rate = LARGE if name == WATCHED else SMALL
            inputs += ["-re", "-f", "lavfi", "-i", scene(name, height, rate, caption=caption)]
            outputs += ["-map", number, "-g", rate, *ENCODING.split(), url]
        start_task(keep_running(self._folder / "scenes.log", "ffmpeg", *QUIET, *inputs, *outputs))
        await until("the cameras' pictures", lambda: plays(self._cameras[WATCHED]))

    async def run(self, name: str) -> None:
        home = self._folder / name
        flags = (
            "--server",
            self._server,
            "--data",
            home,
            "--archive",
            home / "archive",
            "--base-port",
            self._ports[name],
        )
        await keep_running(self._folder / f"{name}.log", HEADEND, "agent", "--name", name, *flags)

    def _camera_listens(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._camera_port)):
            return True
        return False


async def _draws_text() -> bool:
    """Whether ffmpeg has its text filter and a font, which some builds lack."""
    with suppress(DemoError):
        await output_of("ffmpeg", *QUIET, "-f", "lavfi", "-i", "color=d=0.1,drawtext=text=0", "-f", "null", "-")
        return True
    return False


async def plays(url: str) -> bool:
    """Whether a viewer who connects now gets a frame."""
    viewer = ("-rtsp_transport", "tcp", "-timeout", "2000000", "-probesize", "32", "-analyzeduration", "0", "-i", url)
    with suppress(DemoError):
        return "\n0," in await output_of("ffmpeg", *QUIET, *viewer, "-frames:v", "1", "-f", "framecrc", "-")
    return False

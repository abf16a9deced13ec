import subprocess
from contextlib import ExitStack

import pytest

from tests.archive.rig import numbered_frames
from tests.support.ports import free_port
from tests.support.programs import require, spawn
from tests.support.waiting import block_until

_MEDIAMTX = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
paths:
  all_others:
    record: true
    recordPath: {folder}/%path/%s-%f
    recordPartDuration: 700ms
    recordSegmentDuration: 2s
    recordDeleteAfter: 0s
"""
_SOUND = ["-f", "lavfi", "-i", "sine"]
_H264 = ["-c:v", "libx264", "-x264-params", "keyint=10:min-keyint=10:scenecut=0:bframes=2:b-adapt=0"]
_HEVC = ["-c:v", "libx265", "-x265-params", "keyint=10:min-keyint=10:bframes=0:open-gop=0:log-level=none:pools=none"]


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Folders of four or more segments that MediaMTX wrote until it got kill -9. `twin` is a second copy of `main`."""
    folder, port = tmp_path_factory.mktemp("recorded"), free_port()
    (folder / "mediamtx.yml").write_text(_MEDIAMTX.format(port=port, folder=folder))
    ffmpeg = [require("ffmpeg"), "-nostdin", "-v", "fatal"]
    sources = {
        ("main", "twin"): [*numbered_frames("160x120"), *_SOUND, *_H264, "-c:a", "aac"],
        ("wide",): [*numbered_frames("320x180"), *_HEVC],
        ("g711",): [*numbered_frames("160x120"), *_SOUND, *_H264, "-c:a", "pcm_mulaw", "-ar", "8000"],
    }
    for names, recipe in sources.items():
        subprocess.run([*ffmpeg, *recipe, "-t", "11", folder / f"{names[0]}.mov"], check=True)
    with ExitStack() as running, (folder / "log").open("w") as log:

        def start(*command):
            running.callback(running.enter_context(process := spawn(command, stdout=log, cwd=folder)).kill)
            return process

        server = start(require("mediamtx"), "mediamtx.yml")
        block_until(lambda: "[RTSP]" in (folder / "log").read_text())
        for names in sources:
            push = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp"]
            outputs = [word for name in names for word in (*push, f"rtsp://127.0.0.1:{port}/{name}")]
            start(*ffmpeg, "-re", "-readrate_initial_burst", "0.01", "-i", f"{names[0]}.mov", *outputs)
        block_until(lambda: all(len(list(folder.glob(f"{name}/*"))) >= 4 for names in sources for name in names))
        server.kill()
    return folder

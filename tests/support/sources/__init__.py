"""Sources on loopback that behave as real cameras and broadcasters do.

with Sources(tmp_path) as sources:
    url = sources.camera("reports-only", after=3)
    streams = await sources.side_by_side({"radio": lambda s: s.udp(f"{H264} {MP2}"), "lobby": lambda s: s.rtsp(H264)})

`Sources` lists the kinds. Unless its codecs say otherwise, a picture is 160x120 at 10 frames a second with a keyframe
every second, and sound is a tone.
"""

from tests.support.sources.files import (
    AAC,
    AC3,
    AV1,
    EAC3,
    FPS,
    G711,
    G726,
    H264,
    H265,
    HUGE_KEYFRAMES,
    INTERLACED_MPEG2,
    MJPEG,
    MP2,
    MP3,
    MPEG2,
    OPUS,
    SILENT,
    TWO_LANGUAGES,
    VP8,
    VP9,
)
from tests.support.sources.serving import Sources

__all__ = [
    "AAC",
    "AC3",
    "AV1",
    "EAC3",
    "FPS",
    "G711",
    "G726",
    "H264",
    "H265",
    "HUGE_KEYFRAMES",
    "INTERLACED_MPEG2",
    "MJPEG",
    "MP2",
    "MP3",
    "MPEG2",
    "OPUS",
    "SILENT",
    "TWO_LANGUAGES",
    "VP8",
    "VP9",
    "Sources",
]

"""Which codecs reach the archive and each protocol. `CODECS` is the one table, and the manual's follows it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum


class Output(StrEnum):
    """Where a stream goes."""

    ARCHIVE = "the archive"
    RTSP = "RTSP"
    HLS = "HLS"
    RTMP = "RTMP"
    SRT = "SRT"


@dataclass(frozen=True, slots=True)
class Codec:
    """A codec, and the outputs that MediaMTX gives it to as it is."""

    name: str  # as operators know it
    video: bool
    outputs: frozenset[Output]


def _codec(name: str, *lost: Output, video: bool = False) -> Codec:
    return Codec(name, video, frozenset(Output).difference(lost))


_ONLY_RTSP = (Output.ARCHIVE, Output.HLS, Output.RTMP, Output.SRT)

# By MediaMTX's name for a track. Each row lists the outputs that lose the codec.
CODECS: Mapping[str, Codec] = {
    "H264": _codec("H.264", video=True),
    "H265": _codec("H.265", video=True),
    "AV1": _codec("AV1", Output.SRT, video=True),
    "VP9": _codec("VP9", Output.SRT, video=True),
    "VP8": _codec("VP8", *_ONLY_RTSP, video=True),
    "MPEG-4 Video": _codec("MPEG-4", Output.HLS, Output.RTMP, video=True),
    # The recorder stops at the first B-frame, and broadcasts have them.
    "MPEG-1/2 Video": _codec("MPEG-2", Output.ARCHIVE, Output.HLS, Output.RTMP, video=True),
    "M-JPEG": _codec("MJPEG", Output.HLS, Output.RTMP, Output.SRT, video=True),
    "MPEG-4 Audio": _codec("AAC"),
    "MPEG-4 Audio LATM": _codec("AAC"),
    "Opus": _codec("Opus"),
    "MPEG-1/2 Audio": _codec("MP2/MP3", Output.ARCHIVE, Output.HLS),
    "AC3": _codec("AC-3", Output.HLS),
    "G711": _codec("G.711", Output.HLS, Output.SRT),
    "LPCM": _codec("LPCM", Output.HLS, Output.SRT),
    "G722": _codec("G.722", *_ONLY_RTSP),
    "G726": _codec("G.726", *_ONLY_RTSP),
    "Speex": _codec("Speex", *_ONLY_RTSP),
    "Vorbis": _codec("Vorbis", *_ONLY_RTSP),
}


def video_codec(tracks: Iterable[str]) -> str:
    """Return MediaMTX's name for the first video track, or "" if there is none."""
    return next((track for track in tracks if track in CODECS and CODECS[track].video), "")


def is_sound_only(tracks: Collection[str]) -> bool:
    """Return whether every track is sound, as on a radio channel. A track in an unknown codec may be video."""
    return bool(tracks) and all(track in CODECS and not CODECS[track].video for track in tracks)

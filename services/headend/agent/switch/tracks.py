"""The tracks of a session description (SDP), and whether one peer's can continue another's. Pure."""

from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass

# The formats that need no `rtpmap` (RFC 3551).
_STATIC_FORMATS = {0: "PCMU/8000", 8: "PCMA/8000", 9: "G722/8000", 14: "MPA/90000", 26: "JPEG/90000", 32: "MPV/90000"}
# MediaMTX's name for each video encoding in which keyframes can be found.
_VIDEO_CODECS = {
    "H264": "H264",
    "H265": "H265",
    "AV1": "AV1",
    "VP9": "VP9",
    "VP8": "VP8",
    "MP4V-ES": "MPEG-4 Video",
    "MPV": "MPEG-1/2 Video",
    "JPEG": "M-JPEG",
}
_PARAMETER_SETS = ("sprop-parameter-sets", "sprop-vps", "sprop-sps", "sprop-pps")
# What a decoder or a depacketizer is set up from, and cannot be told later.
_FIXED_PARAMETERS = ("config", "mode", "sizelength", "indexlength", "cpresent", "sprop-max-don-diff")
_SOUND_NAMES = {"MPEG4-GENERIC": "AAC", "MP4A-LATM": "AAC", "PCMA": "G.711", "PCMU": "G.711", "MPA": "MP2 or MP3"}


@dataclass(frozen=True, slots=True)
class Track:
    """One media of a description, in the first of its formats."""

    kind: str  # "video", "audio" or "application"
    payload_type: int
    rtpmap: str  # such as "H264/90000"
    fmtp: str = ""
    control: str = ""

    @property
    def encoding(self) -> str:
        return self.rtpmap.partition("/")[0].upper()

    @property
    def rate(self) -> int:
        """The ticks of its time stamps in a second."""
        _, rate, *_ = [*self.rtpmap.split("/"), ""]
        return (int(rate) if rate.isdecimal() else 0) or 90_000

    @property
    def video_codec(self) -> str:
        """MediaMTX's name for its codec, or "" if it is not video in a known one."""
        return _VIDEO_CODECS.get(self.encoding, "")

    @property
    def parameter_sets(self) -> list[bytes]:
        """The NAL units with which a decoder of H.264 or H.265 begins. Raises ValueError."""
        parameters = self._parameters()
        texts = (text for name in _PARAMETER_SETS for text in parameters.get(name, "").split(",") if text)
        return [b64decode(text) for text in texts]

    @property
    def format(self) -> tuple[str, ...]:
        """What must be equal for one track to continue another. A picture's size and profile are not part of it."""
        parameters = self._parameters()
        fixed = (parameters.get(name, "").lower() for name in _FIXED_PARAMETERS)
        return (self.kind, self.rtpmap.upper().removesuffix("/1"), *fixed)

    def _parameters(self) -> dict[str, str]:
        pairs = (pair.strip().partition("=") for pair in self.fmtp.split(";"))
        return {name.lower(): value for name, _, value in pairs}


def parse_tracks(description: str) -> list[Track]:
    """Return a description's tracks. Raises ValueError if it has none, or is damaged."""
    tracks = []
    for media in description.split("\nm=")[1:]:
        first, *lines = media.splitlines() or [""]
        kind, _, _, number, *_ = first.split()
        if not 0 <= (payload_type := int(number)) <= 127:
            raise ValueError("a track has no valid payload type")
        values = [
            next((line.removeprefix(start).strip() for line in lines if line.startswith(start)), "")
            for start in (f"a=rtpmap:{number} ", f"a=fmtp:{number} ", "a=control:")
        ]
        tracks.append(Track(kind, payload_type, values[0] or _STATIC_FORMATS.get(payload_type, ""), *values[1:]))
    if not 0 < len(tracks) <= 127:  # each takes two of a connection's channels
        raise ValueError("it has no tracks, or too many")
    return tracks


def description_of(tracks: Sequence[Track]) -> str:
    """Return a description that offers `tracks` without encryption, as `trackID=0` and so on."""
    lines = ["v=0", "o=- 0 0 IN IP4 127.0.0.1", "s=-", "c=IN IP4 0.0.0.0", "t=0 0"]
    for index, track in enumerate(tracks):
        lines += [f"m={track.kind} 0 RTP/AVP {track.payload_type}", f"a=control:trackID={index}"]
        given = {"rtpmap": track.rtpmap, "fmtp": track.fmtp}
        lines += [f"a={name}:{track.payload_type} {value}" for name, value in given.items() if value]
    return "".join(f"{line}\r\n" for line in lines)


def lead_track(tracks: Sequence[Track]) -> int:
    """Return the index of the track by which silence is judged: the first of video, or else of sound."""
    return min(range(len(tracks)), key=lambda index: (not tracks[index].video_codec, tracks[index].kind != "audio"))


def matched(offered: Sequence[Track], wanted: Sequence[Track]) -> dict[int, int] | None:
    """Return which of `offered` continues which of `wanted`, or None if their video or sound differs.

    A track of data that only one of them has is left out, since no player needs it.
    """
    free, pairs = list(range(len(wanted))), {}
    for index, track in enumerate(offered):
        if (other := next((each for each in free if wanted[each].format == track.format), None)) is not None:
            pairs[index] = other
            free.remove(other)
    unmatched = [*(wanted[index] for index in free), *(t for index, t in enumerate(offered) if index not in pairs)]
    if lead_track(offered) not in pairs or any(track.kind in ("video", "audio") for track in unmatched):
        return None
    return pairs


def summary(tracks: Sequence[Track]) -> str:
    """Name the video and the sound for an operator, such as "H264 and AAC/48000/2"."""
    names = [
        track.video_codec or _SOUND_NAMES.get(track.encoding, track.encoding) + track.rtpmap[len(track.encoding) :]
        for track in tracks
        if track.kind in ("video", "audio")
    ]
    return " and ".join(names)

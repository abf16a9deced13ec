"""The HLS playlists and segments of one ffmpeg's renditions.

Invariant: a segment is listed only when every variant has it, so all variants list the same numbers at the same times.
File names hold the run's identity, so that no cache mixes two runs, and a player whose run has ended is told so.
"""

import math
import struct
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from headend.agent.transcode.arguments import KEYFRAME_SECONDS, RENDITION_BUFFER_SECONDS
from headend.archive.fmp4 import Header, Track
from headend.model.stream import Rendition

MASTER = "index.m3u8"
_LISTED = 6
_KEPT = 2 * _LISTED + 1  # RFC 8216 6.2.2: a segment stays for its own length and the playlist's after it is unlisted
_FIRST_LISTED = 2  # with fewer, a player stalls at once
_HEADING = ("#EXTM3U", "#EXT-X-VERSION:7", "#EXT-X-INDEPENDENT-SEGMENTS")
_OVERHEAD_MARGIN = 1.25  # sound has no bound of its own


@dataclass(frozen=True, slots=True)
class Fragment:
    """One keyframe interval of one rendition, with its sound."""

    data: bytes = field(repr=False)
    seconds: float
    video_bytes: int


@dataclass(slots=True)
class _Variant:
    """One rendition's header, the fragments that wait for the others', and its highest bit rate."""

    rendition: Rendition
    header: Header | None = None
    waiting: deque[Fragment] = field(default_factory=deque)
    peak: float = 0.0

    def note(self, fragment: Fragment) -> None:
        """Raise the peak to what the encoder's buffer allows, or to the fragment's own rate if that is more."""
        seconds = max(fragment.seconds, KEYFRAME_SECONDS / 2)
        allowed = 1000 * self.rendition.video_kbps * (1 + RENDITION_BUFFER_SECONDS / KEYFRAME_SECONDS)
        overhead = 8 * (len(fragment.data) - fragment.video_bytes) / seconds
        self.peak = max(self.peak, allowed + _OVERHEAD_MARGIN * overhead, 8 * len(fragment.data) / seconds)


class Variants:
    """Collects the fragments of each rendition, and keeps `playlists` and `media`, by file name, up to date."""

    def __init__(self, renditions: Sequence[Rendition], run: str) -> None:
        self.playlists: dict[str, str] = {}  # empty until there is enough to play
        self.media: dict[str, bytes] = {}
        self._variants = {f"{run}_r{number}": _Variant(each) for number, each in enumerate(renditions, 1)}
        self._names = list(self._variants)
        self._listed: deque[tuple[int, datetime, float]] = deque(maxlen=_LISTED)  # number, start, seconds
        self._target_seconds = KEYFRAME_SECONDS

    def begin(self, index: int, header: Header, initialization: bytes, bandwidth: int = 0) -> None:
        variant = self._variants[self._names[index]]
        variant.header, variant.peak = header, bandwidth
        self.media[f"{self._names[index]}_init.mp4"] = initialization

    def add(self, index: int, fragment: Fragment, now: datetime) -> None:
        """Take a rendition's next fragment, which has ended at `now`."""
        self._variants[self._names[index]].waiting.append(fragment)
        if not all(variant.waiting for variant in self._variants.values()):
            return
        number, start = 0, now - timedelta(seconds=fragment.seconds)
        if self._listed:
            last, began, seconds = self._listed[-1]
            number, start = last + 1, began + timedelta(seconds=seconds)
        self._listed.append((number, start, fragment.seconds))
        self._target_seconds = max(self._target_seconds, math.floor(fragment.seconds + 0.5))
        for name, variant in self._variants.items():
            variant.note(own := variant.waiting.popleft())
            self.media[f"{name}_seg{number}.mp4"] = own.data
            self.media.pop(f"{name}_seg{number - _KEPT}.mp4", None)
        if len(self._listed) >= _FIRST_LISTED:
            self.playlists = {MASTER: self._master()} | {f"{name}.m3u8": self._playlist(name) for name in self._names}

    def _master(self) -> str:
        lines = [*_HEADING]
        for name, variant in self._variants.items():
            assert variant.header is not None
            tracks, video = variant.header.tracks.values(), variant.header.tracks[variant.header.lead]
            size, codecs = f"{video.width}x{video.height}", ",".join(map(codec_text, tracks))
            lines += [f'#EXT-X-STREAM-INF:BANDWIDTH={math.ceil(variant.peak)},RESOLUTION={size},CODECS="{codecs}"']
            lines += [f"{name}.m3u8"]
        return "\n".join([*lines, ""])

    def _playlist(self, name: str) -> str:
        lines = [*_HEADING, f"#EXT-X-TARGETDURATION:{self._target_seconds}"]
        lines += [f"#EXT-X-MEDIA-SEQUENCE:{self._listed[0][0]}", f'#EXT-X-MAP:URI="{name}_init.mp4"']
        for number, start, seconds in self._listed:
            lines += [f"#EXT-X-PROGRAM-DATE-TIME:{start.isoformat(timespec='milliseconds')}"]
            lines += [f"#EXTINF:{seconds:.5f},", f"{name}_seg{number}.mp4"]
        return "\n".join([*lines, ""])


def codec_text(track: Track) -> str:
    """Return the RFC 6381 name of a track that ffmpeg has encoded: H.264, H.265 or AAC-LC."""
    if track.kind != b"vide":
        return "mp4a.40.2"
    if track.codec == b"avc1":
        return f"avc1.{track.description.partition(b'avcC')[2][1:4].hex()}"
    profile, compatible, constraints, level = struct.unpack_from("!xBI6sB", track.description.partition(b"hvcC")[2])
    tier, reversed_bits = "H" if profile & 0x20 else "L", int(f"{compatible:032b}"[::-1], 2)
    flags = "".join(f".{byte:X}" for byte in constraints.rstrip(b"\0"))
    return f"hvc1.{profile & 0x1F}.{reversed_bits:X}.{tier}{level}{flags}"

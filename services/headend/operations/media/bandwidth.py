"""Declares each rendition's peak bitrate in the manifests, as measured on its segments.

ffmpeg declares averages. A player that trusts one chooses a rendition that its line cannot carry in a busy scene.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import NamedTuple

from headend.operations.media.packaging import DASH, HLS

_ATTRIBUTE = re.compile(r'([A-Z0-9-]+)=("[^"]*"|[^,]*)')
_SEGMENT = re.compile(r"^#EXTINF:([\d.]+).*\n(?:#.*\n)*(.+)", re.MULTILINE)
_TARGET = re.compile(r"#EXT-X-TARGETDURATION:(\d+)")
_VARIANT = re.compile(r"^#EXT-X-STREAM-INF:(.*)\n(.+)", re.MULTILINE)
_RENDITION = re.compile(r"^#EXT-X-MEDIA:(.*)", re.MULTILINE)
_REPRESENTATION = re.compile(r'(<Representation\b[^>]*?\bid="(\d+)"[^>]*?\bbandwidth=")\d+')


class Bitrate(NamedTuple):
    """Bits a second."""

    peak: int
    average: int


def declare_peaks(folder: Path) -> None:
    """Rewrites `BANDWIDTH` and `AVERAGE-BANDWIDTH` in HLS, and `bandwidth` in DASH."""
    rates = {file.name: _measured(file) for file in folder.glob("*.m3u8") if file.name != HLS}
    (folder / HLS).write_text(_in_hls((folder / HLS).read_text("utf-8"), rates), "utf-8")
    if (manifest := folder / DASH).exists():

        def declared(found: re.Match[str]) -> str:
            rate = rates.get(f"media_{found[2]}.m3u8")
            return f"{found[1]}{rate.peak}" if rate else found[0]

        manifest.write_text(_REPRESENTATION.sub(declared, manifest.read_text("utf-8")), "utf-8")


def bitrate_of(segments: Sequence[tuple[float, int]], target_seconds: int) -> Bitrate:
    """Measures segments, each given as seconds and bytes.

    As in section 4.1 of RFC 8216, the peak is that of any run of segments that lasts from half to one and a half of the
    target duration. So a last segment of one keyframe does not count by itself.
    """
    peak = average = 8 * sum(size for _, size in segments) / (sum(seconds for seconds, _ in segments) or 1)
    for first in range(len(segments)):
        seconds, size = 0.0, 0
        for index in range(first, len(segments)):
            seconds, size = seconds + segments[index][0], size + segments[index][1]
            if seconds > 1.5 * target_seconds:
                break
            if seconds and seconds >= 0.5 * target_seconds:
                peak = max(peak, 8 * size / seconds)
    return Bitrate(ceil(peak), ceil(average))


def _measured(playlist: Path) -> Bitrate:
    text = playlist.read_text("utf-8")
    segments = [(float(seconds), (playlist.parent / name).stat().st_size) for seconds, name in _SEGMENT.findall(text)]
    return bitrate_of(segments, int(target[1]) if (target := _TARGET.search(text)) else 0)


def _in_hls(master: str, rates: Mapping[str, Bitrate]) -> str:
    """A variant's figure is its own, and that of the largest rendition in each group that plays with it."""
    groups = defaultdict(list)
    for rendition in (dict(_ATTRIBUTE.findall(line)) for line in _RENDITION.findall(master)):
        if "URI" in rendition:
            groups[rendition["TYPE"], rendition["GROUP-ID"]].append(rendition["URI"].strip('"'))

    def declared(variant: re.Match[str]) -> str:
        attributes, own = dict(_ATTRIBUTE.findall(variant[1])), variant[2]
        played = [names for (kind, group), names in groups.items() if attributes.get(kind) == group]
        if not any(own in names for names in played):  # with no picture, the variant is one of its own group
            played.append([own])
        attributes["BANDWIDTH"] = str(sum(max(rates[name].peak for name in names) for names in played))
        attributes["AVERAGE-BANDWIDTH"] = str(sum(max(rates[name].average for name in names) for names in played))
        return f"#EXT-X-STREAM-INF:{','.join(map('='.join, attributes.items()))}\n{own}"

    return _VARIANT.sub(declared, master)

"""Writes a listing as an HLS media playlist, and reads back the segment addresses that it wrote."""

import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from headend.agent.viewing.listing import LONGEST_SEGMENT, Cut, Entry
from headend.agent.viewing.sources import Source
from headend.archive.fmp4 import SECOND
from headend.archive.times import from_micros

_LATEST = 10**11 * SECOND


class SegmentAddress(NamedTuple):
    """What a request for a segment, or for the header before it, asks for."""

    start: Cut
    end: Cut
    opens: bool
    origin: int
    copy: str


def copy_name(source: Source) -> str:
    """Return a word for a source that does not tell a viewer the machine's name."""
    return f"{zlib.crc32(f'{source.stream} {source.streamer}'.encode()):08x}"


def write_playlist(entries: Sequence[Entry], start: int, target: int, query: str, *, kind: str, ended: bool) -> str:
    """Return the playlist. `query` names the stream and the link, and no address asks for a time before `start`."""
    lines = ["#EXTM3U", "#EXT-X-VERSION:7", f"#EXT-X-TARGETDURATION:{target}", "#EXT-X-MEDIA-SEQUENCE:0"]
    lines.append(f"#EXT-X-PLAYLIST-TYPE:{kind}")
    if kind == "EVENT":  # a player would otherwise begin near the end
        lines.append("#EXT-X-START:TIME-OFFSET=0")
    for number, entry in enumerate(entries):
        first, last = max(entry.start.time, start), entry.end.time
        copy = copy_name(entry.source)
        if entry.opens:
            lines += ["#EXT-X-DISCONTINUITY"] if number else []
            # From the middle, since another copy may change its format a little earlier or later.
            lines.append(f'#EXT-X-MAP:URI="init.mp4?{query}&at={(first + last) // 2},{last},0,0,0&copy={copy}"')
        reach = -1 if entry.opens else entry.start.reach
        time = from_micros(entry.start.time).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        lines += [
            f"#EXT-X-PROGRAM-DATE-TIME:{time}",
            f"#EXTINF:{(last - entry.start.time) / SECOND:.6f},",
            f"segment.m4s?{query}&at={first},{last},{reach},{entry.end.reach},{entry.origin}&copy={copy}",
        ]
    return "\n".join([*lines, "#EXT-X-ENDLIST"] if ended else lines) + "\n"


def read_address(query: Mapping[str, str]) -> SegmentAddress:
    """Raises ValueError for an address that no playlist holds."""
    try:
        first, last, reach, end_reach, origin = map(int, query.get("at", "").split(","))
    except ValueError:
        raise ValueError("this is not the address of a segment: take one from a playlist") from None
    longest = LONGEST_SEGMENT + SECOND
    if not (0 <= first < last < _LATEST and -1 <= reach <= longest and 0 <= end_reach <= longest >= last - first):
        raise ValueError("the segment's range is reversed or too long: take its address from a playlist")
    if not -_LATEST < origin <= first:
        raise ValueError("the segment's media time is out of range: take its address from a playlist")
    return SegmentAddress(Cut(first, max(0, reach)), Cut(last, end_reach), reach < 0, origin, query.get("copy", ""))

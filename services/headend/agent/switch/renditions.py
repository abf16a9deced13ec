"""Keeps an edge's HLS playlists of a stream with renditions going from the ingest to the standby.

The playlists of each name that machine's own run of ffmpeg. So the edge copies the segments of one of them, gives them
time stamps that continue those before, and lists them itself. It lists only what it holds: players are some segments
behind, and will ask for those of a peer that has died.
"""

import asyncio
import logging
import math
import re
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from headend.agent.hls.cache import FileCache, Origin
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.transcode.pipes import Packager
from headend.agent.transcode.variants import MASTER, Fragment
from headend.archive.fmp4 import Header, header_of, shifted, track_starts, track_totals
from headend.model.stream import Rendition

log = logging.getLogger(__name__)

_IDLE_SECONDS = 30.0  # after the last viewer's request
_POLL_SECONDS = 0.2
_LISTING_SECONDS = 2.0
_COPY_SECONDS = 3.0  # for the segments of one number: a peer that takes longer cannot keep up
_LATE_SECONDS = 0.5
_FIRST_CHOICE_SECONDS = 1.0
_FIRST_SEGMENTS = 3
_MOST_CAUGHT_UP = 2
_VARIANT = re.compile(r"BANDWIDTH=(\d+).*\n([\w-]+)\.m3u8", re.ASCII)
_SEGMENT = re.compile(r"DATE-TIME:(\S+)\n#EXTINF:([\d.]+),\n[\w-]+_seg(\d+)\.mp4", re.ASCII)
_FAILURES = (TimeoutError, LookupError, ValueError, struct.error)


@dataclass(frozen=True, slots=True)
class _Listing:
    """What a peer's playlists hold."""

    origin: Origin
    bandwidths: dict[str, int]  # by the name of each variant, which holds that of the run
    ends: dict[int, datetime]  # of each segment, by its number
    seconds: float  # of the newest
    grown: float  # when that was first seen
    growing: bool  # it has been seen to get a segment

    @property
    def run(self) -> str:
        return next(iter(self.bandwidths))


class RenditionCopy:
    """Copies one stream's renditions into `packager`, until nobody has asked for them for a while.

    `stream` gives the stream as it is now desired. It begins with the peer named `preferred`, or else the ingest.
    """

    def __init__(self, stream: Callable[[], DesiredStream | None], name: str, cache: FileCache, preferred: str) -> None:
        self.packager = Packager(())
        self.asked = self._started = time.monotonic()
        self._stream, self._name, self._cache, self._preferred = stream, name, cache, preferred
        self._listings: dict[Origin, _Listing] = {}  # of the peers that answer
        self._taken: _Listing | None = None  # as it was when its last segment was copied
        self._next_number = 0
        self._headers: list[Header] = []
        self._ends: dict[tuple[int, int], int] = {}  # the ticks up to which each track of each variant is listed
        self._offsets: dict[tuple[int, int], int] = {}

    async def run(self) -> None:
        watches: dict[Origin, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while (named := self._origins()) and time.monotonic() - self.asked < _IDLE_SECONDS:
                wanted = {*named, *([self._taken.origin] if self._taken else [])}
                for origin in wanted - watches.keys():
                    watches[origin] = tasks.create_task(self._watch(origin))
                for origin in watches.keys() - wanted:
                    watches.pop(origin).cancel()
                    self._listings.pop(origin, None)
                if (chosen := self._choose(named, time.monotonic())) is not None:
                    try:
                        await self._copy(chosen)
                    except _FAILURES:
                        self._listings.pop(chosen.origin, None)
                await asyncio.sleep(_POLL_SECONDS / 2)
            for watch in watches.values():
                watch.cancel()
        self.packager.started.set()

    def _origins(self) -> list[Origin]:
        if (stream := self._stream()) is None or not stream.standby_wanted:
            return []
        urls = [stream.ingest_hls_url, stream.standby_hls_url]
        standby_first = self._taken is None and stream.standby == self._preferred
        return [Origin(url, stream.peer_key) for url in (reversed(urls) if standby_first else urls) if url]

    def _choose(self, named: list[Origin], now: float) -> _Listing | None:
        """Return the listing to copy from. Another is taken once it has a segment that this one should have had."""
        listings, taken = [self._listings[origin] for origin in named if origin in self._listings], self._taken
        if taken is None:
            waited = now - self._started >= _FIRST_CHOICE_SECONDS
            return next((each for each in listings if waited or each.origin == named[0]), None)
        current = self._listings.get(taken.origin)
        others = [each for each in listings if each.run != taken.run and each.growing]
        replaced = taken.origin not in named and any(now - each.grown < 2 * each.seconds for each in others)
        if current is None or current.run != taken.run or replaced:
            return next((each for each in others if each.grown >= taken.grown + taken.seconds / 2), None)
        if max(current.ends) >= self._next_number:
            return current
        return next((each for each in others if each.grown >= taken.grown + taken.seconds + _LATE_SECONDS), None)

    async def _watch(self, origin: Origin) -> None:
        known: _Listing | None = None
        while True:
            try:
                async with asyncio.timeout(_LISTING_SECONDS):
                    known = self._listings[origin] = await self._list(origin, known)
            except _FAILURES:
                self._listings.pop(origin, None)
            await asyncio.sleep(_POLL_SECONDS)

    async def _list(self, origin: Origin, known: _Listing | None) -> _Listing:
        if known is not None and origin in self._listings:
            bandwidths = known.bandwidths
        else:
            bandwidths = {
                name: int(bits) for bits, name in _VARIANT.findall((await self._get(origin, MASTER)).decode())
            }
        run = next(iter(bandwidths), "")
        rows = _SEGMENT.findall((await self._get(origin, f"{run}.m3u8")).decode())
        ends = {int(n): datetime.fromisoformat(start) + timedelta(seconds=float(length)) for start, length, n in rows}
        if known is not None and (known.run, max(known.ends)) == (run, max(ends)):
            return known
        return _Listing(origin, bandwidths, ends, float(rows[-1][1]), time.monotonic(), growing=known is not None)

    async def _get(self, origin: Origin, name: str) -> bytes:
        file = await self._cache.get(self._name, name, origin)
        if file.status != 200:
            raise LookupError(name)
        return file.body

    async def _get_each(self, listing: _Listing, suffix: str) -> list[bytes]:
        async with asyncio.timeout(_COPY_SECONDS):
            return await asyncio.gather(*(self._get(listing.origin, name + suffix) for name in listing.bandwidths))

    async def _copy(self, listing: _Listing) -> None:
        if self._taken is None or self._taken.run != listing.run:
            self._turn(listing, await self._get_each(listing, "_init.mp4"))
        for number, end in listing.ends.items():
            if number >= self._next_number:
                segments = await self._get_each(listing, f"_seg{number}.mp4")
                for index, fragment in enumerate([self._retimed(*each) for each in enumerate(segments)]):
                    self.packager.variants.add(index, fragment, end)
                self._taken, self._next_number = listing, number + 1
        if self.packager.variants.playlists:
            self.packager.started.set()

    def _turn(self, listing: _Listing, openings: list[bytes]) -> None:
        """Go on with another run, from as many segments back as were missed."""
        cuts = [int.from_bytes(opening[:4]) for opening in openings]
        headers = [header_of(opening[:cut], opening[cut:]) for opening, cut in zip(openings, cuts, strict=True)]
        if self._taken is not None and [each.tracks for each in headers] == [each.tracks for each in self._headers]:
            count = min(max(round((listing.grown - self._taken.grown) / max(listing.seconds, 1)), 1), _MOST_CAUGHT_UP)
        else:
            if self._taken is not None:
                log.warning(
                    "%s: its renditions have changed their format, so HLS players must load them again", self._name
                )
            sizes = [Rendition(header.tracks[header.lead].height, 0) for header in headers]
            self.packager.begin_run(sizes)
            for index, bandwidth in enumerate(listing.bandwidths.values()):
                self.packager.variants.begin(index, headers[index], openings[index], bandwidth)
            count, self._headers, self._ends = _FIRST_SEGMENTS, headers, {}
        self._taken, self._next_number, self._offsets = listing, max(listing.ends) + 1 - count, {}

    def _retimed(self, variant: int, segment: bytes) -> Fragment:
        """Return a variant's next segment, moved to where the one before has ended."""
        header, cut = self._headers[variant], int.from_bytes(segment[:4])
        index, lead = segment[:cut], header.tracks[header.lead]
        starts = track_starts(index)
        first = starts[header.lead]
        ahead = self._offsets.setdefault((variant, header.lead), self._ends.get((variant, header.lead), first) - first)
        for track, start in starts.items():
            # Sound keeps its place beside the video, unless it would then overlap what is listed.
            in_step = math.ceil(ahead * header.tracks[track].scale / lead.scale)
            offset = self._offsets.setdefault(
                (variant, track), max(in_step, self._ends.get((variant, track), 0) - start)
            )
            self._ends[variant, track] = start + offset + track_totals(index, track)[0]
        ticks, size = track_totals(index, header.lead)
        moved = shifted(index, {track: self._offsets[variant, track] for track in starts})
        return Fragment(moved + segment[cut:], ticks / lead.scale, size)

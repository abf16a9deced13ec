"""The routes of archive playback: playlists, and the segments and headers that they name."""

import asyncio
import gzip
import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from aiohttp import hdrs, web

from headend.agent.viewing.answers import RefusedError, Slots, send
from headend.agent.viewing.cutting import select, write_segment
from headend.agent.viewing.growing import Growing, GrowingPlaylists
from headend.agent.viewing.listing import SKEW, Listing
from headend.agent.viewing.playlist import SegmentAddress, copy_name, read_address, write_playlist
from headend.agent.viewing.requests import Admission, Admitted, asked_range, nothing_recorded
from headend.agent.viewing.sound import SoundEncoder, write_header
from headend.agent.viewing.sources import Source, TimelineReader
from headend.archive.fmp4 import SECOND, read_header
from headend.archive.machines import MachineError
from headend.archive.times import from_micros, to_micros
from headend.links import Range
from headend.model.bounds import MAX_PLAYLIST_RANGE

PLAYLISTS_AT_ONCE, READS_AT_ONCE, ANSWERS_AT_ONCE = 8, 8, 128
_WAIT_SECONDS = 5
_EXTEND_SECONDS = 1
# A playlist that starts at about the present waits this long for its first segment, since players fail on an empty one.
_FIRST_SEGMENT = 10 * SECOND
_LONGEST_GROWTH = 2 * round(MAX_PLAYLIST_RANGE.total_seconds()) * SECOND
_SEGMENT_CACHE_SECONDS, _PLAYLIST_CACHE_SECONDS = 3600, 10


class ArchiveHls:
    """Answers for playlists and segments. Reading has few slots, and sending, which waits for viewers, has many."""

    def __init__(self, reader: TimelineReader, admission: Admission, sound: SoundEncoder) -> None:
        self._reader, self._admission, self._sound = reader, admission, sound
        self._growing = GrowingPlaylists()
        self._listing = Slots(PLAYLISTS_AT_ONCE, "playlists", wait_seconds=_WAIT_SECONDS)
        self._reading = Slots(READS_AT_ONCE, "reads of the archive", wait_seconds=_WAIT_SECONDS)
        self._sending = Slots(ANSWERS_AT_ONCE, "answers to viewers of the archive")

    async def playlist(self, request: web.Request) -> web.StreamResponse:
        wanted = asked_range(request, None)
        start = to_micros(wanted.start)
        if wanted.end or not self._growing.has(request.query.get("stream", ""), start):
            asked_range(request, MAX_PLAYLIST_RANGE)
        admitted = self._admission.admit(request, wanted)
        async with self._sending.taken():
            if wanted.end:
                listing, kind, ended = Listing(start), "VOD", True
                complete = await self._extend(listing, admitted.sources, to_micros(wanted.end), growing=False)
            else:
                growing = await self._grown(admitted, start)
                listing, kind, ended, complete = growing.listing, "EVENT", growing.ended, growing.complete
            if not listing.entries:
                raise nothing_recorded(complete)
            write = partial(write_playlist, kind=kind, ended=ended)
            text = await self._reader.in_thread(
                write, listing.entries[:], start, listing.target_seconds, admitted.query
            )
            settled = complete and wanted.end and to_micros(wanted.end) < _now() - _FIRST_SEGMENT
            headers = {
                "Content-Type": "application/vnd.apple.mpegurl",
                "Cache-Control": admitted.cache_control(_PLAYLIST_CACHE_SECONDS if settled else _EXTEND_SECONDS),
                "Vary": "Accept-Encoding",
            }
            body = text.encode()
            if "gzip" in request.headers.get(hdrs.ACCEPT_ENCODING, ""):  # each line repeats the link
                body = await self._reader.in_thread(partial(gzip.compress, body, 1, mtime=0))
                headers["Content-Encoding"] = "gzip"
            return await send(request, body, headers)

    async def header(self, request: web.Request) -> web.StreamResponse:
        return await self._answer(request, header_only=True)

    async def segment(self, request: web.Request) -> web.StreamResponse:
        return await self._answer(request, header_only=False)

    async def _grown(self, admitted: Admitted, start: int) -> Growing:
        growing = self._growing.get(admitted.stream, start)
        listing = growing.listing
        while True:
            async with growing.lock:
                if not growing.ended and time.monotonic() >= growing.extended_at + _EXTEND_SECONDS:
                    end = min(_now(), start + _LONGEST_GROWTH)
                    ended = end == start + _LONGEST_GROWTH
                    growing.complete = await self._extend(listing, admitted.sources, end, growing=not ended)
                    growing.extended_at, growing.ended = time.monotonic(), ended
            if listing.entries or _now() > start + _FIRST_SEGMENT:
                return growing
            await asyncio.sleep(_EXTEND_SECONDS)

    async def _extend(self, listing: Listing, sources: Sequence[Source], end: int, *, growing: bool) -> bool:
        """List more, and return whether every machine answered."""

        async def lookup(source: Source, first: int, last: int) -> tuple[list[int], int]:
            with suppress(MachineError):
                return await self._reader.keyframes(source, first, last)
            return [], first

        if end <= listing.reached:
            return True
        async with self._listing.taken():
            held = await self._reader.held(sources, listing.wanted_from, end)
            await listing.extend(held.spans, end, lookup, growing=growing)
        return held.complete

    async def _answer(self, request: web.Request, *, header_only: bool) -> web.StreamResponse:
        try:
            address = read_address(request.query)
        except ValueError as error:
            raise RefusedError(400, str(error)) from None
        read = Range(from_micros(address.start.time), from_micros(address.end.time + address.end.ahead))
        admitted = self._admission.admit(request, read)
        sources = self._reader.in_order(admitted.sources, lambda source: copy_name(source) == address.copy)
        async with self._sending.taken():
            async with self._reading.taken():
                body, whole = await self._best_copy(sources, address, header_only)
            digest = await self._reader.in_thread(hashlib.sha256, body)
            headers = {
                "Content-Type": "video/mp4",
                "Cache-Control": admitted.cache_control(_SEGMENT_CACHE_SECONDS if whole else 0),
                "ETag": f'"{digest.hexdigest()[:32]}"',
            }
            return await send(request, body, headers)

    async def _best_copy(
        self, sources: Sequence[Source], address: SegmentAddress, header_only: bool
    ) -> tuple[bytes, bool]:
        """Return the answer from the first copy that has all of it, else from the one with most, and which that was."""
        best: tuple[int, bytes] | None = None
        complete = True
        for source in sources:
            try:
                found = await (self._read_header if header_only else self._read_segment)(source, address)
            except MachineError:
                found, complete = None, False
            if found and (best is None or found[0] < best[0]):
                best = found
                if not best[0]:
                    break
        if best is None:
            raise nothing_recorded(complete)
        return best[1], not best[0]

    async def _read_header(self, source: Source, address: SegmentAddress) -> tuple[int, bytes] | None:
        async with self._reader.downloaded(source, address.start.time, address.end.time, enough=1 << 16) as file:
            header = await self._reader.in_thread(read_header, file.fileno())
        return (0, write_header(header)) if header else None

    async def _read_segment(self, source: Source, address: SegmentAddress) -> tuple[int, bytes] | None:
        """Return how much of the segment a source lacks, and what it has."""
        start, end = address.start.time, address.end.time + address.end.ahead
        # By another copy's clock, a recording that begins here may begin a little later, after the end of another.
        tries = [start, start + SKEW] if address.opens and start + SKEW < end else [start]
        for since in tries:
            async with self._reader.downloaded(source, since, end) as file:
                selection = await self._reader.in_thread(select, file.fileno(), address)
                if not selection or (since != tries[-1] and selection.frames[-1].end < tries[-1]):
                    continue
                tracks = await self._sound.tracks(selection, file.fileno())
                body = await self._reader.in_thread(write_segment, selection.header, tracks, file.fileno())
                return selection.missing, body
        return None


def _now() -> int:
    return time.time_ns() // 1000

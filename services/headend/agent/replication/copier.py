"""Compares a peer's archive of a stream with this machine's, and fetches what lacks. Times are in microseconds."""

import asyncio
import logging
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path

from headend.agent.archive import Archives, segment_duration
from headend.agent.archive.folder import Folder
from headend.agent.archive.segments import recordings
from headend.agent.replication import pieces, ranges
from headend.agent.replication.peer import CopyError, PeerClient, Source
from headend.agent.replication.ranges import TOLERANCE, Range
from headend.archive.fmp4 import SECOND, Run
from headend.client.config import retention_of
from headend.v1.renderer_pb2 import Retention, StreamConfig

# A turn begins no piece after this long, so that one stream's backlog keeps no other waiting.
_TURN_SECONDS = 20.0
_SHORTEST_PIECE = 5 * SECOND
_SCAN_SECONDS = 10.0
# Left to the recorders whatever the limit, and more than `overwriting` keeps free, so that no copy causes a deletion.
_RESERVE_BYTES = 3 * 10**9
_FULLEST_PERCENT = 98.0
log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Order:
    """What to copy: all that `source` holds `within` a range and that `config` says to keep."""

    source: Source
    config: StreamConfig
    within: Range
    max_disk_percent: float


@dataclass(frozen=True, slots=True)
class Difference:
    """What a peer holds and this machine lacks."""

    lacking: Sequence[Range]
    complete: bool  # the peer could read all of its disks


@dataclass(slots=True)
class _Notes:
    """What earlier turns learnt of one source."""

    empty: list[Range] = field(default_factory=list)  # within its spans, but with no video
    cut: tuple[int, Run] | None = None  # where the last piece was cut, and the run that goes on from there


class Copier:
    """Copies footage into the archives. With a `kbps` of 0, it compares and refuses to fetch."""

    def __init__(self, archives: Archives, kbps: int) -> None:
        self._archives, self._kbps, self._peers = archives, kbps, PeerClient(kbps)
        self._notes: defaultdict[tuple[str, str], _Notes] = defaultdict(_Notes)
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def compare(self, order: Order) -> Difference:
        """Ask the peer what it holds, and read this machine's disks. Raises CopyError."""
        if self._archives.cleanup.clock.disagrees:  # footage would look expired, and so as if none were lacking
            raise CopyError("the clock of the machine that is to fetch it is wrong: see `headend status`")
        theirs, complete = [], True
        for wanted in ranges.kept(order.config, time.time_ns() // 1000, order.within):
            spans, readable = await self._peers.spans(order.source, wanted)
            theirs += spans
            complete &= readable
        if not (theirs := ranges.union(theirs)):
            return Difference((), complete)
        folders = self._archives.folders_of(order.source.stream)
        ours = await asyncio.to_thread(_spans, folders, theirs[0][0], theirs[-1][1])
        notes = self._notes.get((order.source.stream, order.source.streamer), _Notes())
        return Difference(ranges.lacking(theirs, [*ours, *notes.empty]), complete)

    async def take_turn(self, order: Order) -> Difference:
        """Fetch for a while, oldest first, and return what a new comparison finds lacking. Raises CopyError."""
        source = order.source
        async with self._turns[source.stream]:
            if not (before := await self.compare(order)).lacking:
                return before
            if not self._kbps:
                raise CopyError("the agent was started with --copy-kbps 0")
            deadline, stored = time.monotonic() + _TURN_SECONDS, list[int]()
            try:
                for start, end in before.lacking:
                    while end - start > TOLERANCE and time.monotonic() < deadline:
                        start = await self._fetch_piece(order, start, end, stored)
            except OSError as error:
                raise CopyError(f"cannot write the copy: {error.strerror}") from None
            finally:
                if stored:
                    log.info("%s: copied %d segments from %s", source.stream, len(stored), source.streamer)
            if stored:
                await self._until_scanned(source, stored[-1])
            return await self.compare(order)

    async def _fetch_piece(self, order: Order, start: int, end: int, stored: list[int]) -> int:
        """Fetch the first piece of a range, add its start to `stored`, and return where the rest begins."""
        source, longest = order.source, _piece_length(retention_of(order.config))
        notes = self._notes[source.stream, source.streamer]
        try:
            root = self._archives.folder_for_copy(source.stream)
        except LookupError as error:
            raise CopyError(str(error)) from None
        run = None
        if notes.cut and abs(notes.cut[0] - start) <= TOLERANCE:
            start, run = notes.cut
        while True:
            until = end if end - start <= longest + SECOND else start + longest
            await asyncio.to_thread(_require_room, root, 0, order.max_disk_percent)
            with await asyncio.to_thread(lambda: tempfile.TemporaryFile(dir=root)) as download:

                def append(chunk: bytes) -> None:
                    # The download and the segment that is made of it lie side by side for a moment.
                    _require_room(root, download.tell() + 2 * len(chunk), order.max_disk_percent)
                    download.write(chunk)
                    download.flush()

                await self._peers.download(source, (start, until), lambda chunk: asyncio.to_thread(append, chunk))
                file, more = download.fileno(), until if until < end else None
                piece, cut = await asyncio.to_thread(pieces.read_piece, file, start, cut_if_reaches=more)
                if piece is None and cut:  # its keyframes are further apart
                    longest *= 2
                    continue
                name, rest = None, max(piece.end, start + pieces.ROUNDING) if piece else until
                if piece and (run or cut or piece.end - max(start, piece.start) > TOLERANCE or piece.start > start):
                    run = run if run and abs(piece.start - start) <= pieces.ROUNDING else pieces.new_run()
                    name = await asyncio.to_thread(pieces.store, piece, file, run, root, _folder(source))
                    notes.cut = (rest, pieces.run_after(run, piece)) if cut else None
                else:
                    notes.cut = None
            if name is None:
                notes.empty = ranges.union([*notes.empty, (start, rest)])
            else:
                stored.append(name)
            return rest

    async def _until_scanned(self, source: Source, start: int) -> None:
        """Wait until the archives list a new segment, or else the next comparison would fetch it again."""
        deadline = time.monotonic() + _SCAN_SECONDS
        while time.monotonic() < deadline:
            folders = self._archives.folders_of(source.stream)
            if any(folder.path == _folder(source) and start in folder.starts for folder in folders):
                return
            await asyncio.sleep(0.1)


def _folder(source: Source) -> str:
    return f"{source.stream}/_from-{source.streamer}"


def _piece_length(retention: Retention) -> int:
    """Return the length of the stream's own segments, so that a copy outlives its retention no longer than they do."""
    duration = segment_duration(retention.max_age.ToTimedelta() or timedelta.max)
    return max(_SHORTEST_PIECE, duration // timedelta(microseconds=1))


def _spans(folders: Sequence[Folder], start: int, end: int) -> list[Range]:
    spans: list[Range] = []
    for folder in folders:
        with suppress(OSError):  # what cannot be read is no copy
            spans += [(recording.start, recording.end) for recording in recordings(folder, start, end)]
    return spans


def _require_room(root: Path, size: int, max_percent: float) -> None:
    usage = shutil.disk_usage(root)
    max_percent = min(max_percent, _FULLEST_PERCENT)
    if 100 * (usage.used + size) >= max_percent * (usage.used + usage.free) or usage.free - size < _RESERVE_BYTES:
        raise CopyError(f"{root.resolve()} is too full: copies may fill it to {max_percent:g}%, and leave 3 GB free")

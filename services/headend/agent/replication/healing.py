"""Keeps this machine's copy of each stream with backups as complete as its peers'. Times are in microseconds.

Each peer is compared once over the whole retention, and from then on only over the time since. While this machine's
own recording is unbroken, that takes a look at a few headers and no request.
"""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from headend.agent.archive import Archives
from headend.agent.archive.folder import Folder
from headend.agent.archive.segments import is_unbroken
from headend.agent.replication import ranges
from headend.agent.replication.copier import Copier, Difference, Order
from headend.agent.replication.peer import CopyError, Source, UnreachableError
from headend.archive.fmp4 import SECOND
from headend.client import Update
from headend.tasks.retries import repeat
from headend.tasks.supervision import race
from headend.v1.renderer_pb2 import StreamConfig

# Newer footage may still be on its way to either disk.
_SETTLED = 10 * SECOND
# Recorders start a keyframe or two apart. That is healed, and not worth a warning.
_WORTH_A_WARNING = 10 * SECOND
_CHECK_SECONDS = 60.0
_SECOND_CHECK_SECONDS = 15.0  # by then the moment at which the recording began has settled
_FULL_CHECK_SECONDS = 24 * 3600.0
_PATIENCE_SECONDS = 30.0  # a peer may be restarting, or a moment behind with its config
_PAUSE_SECONDS = 0.5
# A disk on which recordings are being overwritten must not be given them back.
_MAX_DISK_PERCENT = 90.0


@dataclass(slots=True)
class _Peer:
    """How this machine's copy of a stream stands against one peer's. `due` and `failing_since` are monotonic."""

    source: Source
    equal_until: int = 0
    lacking: int = 0
    error: str = ""
    failing_since: float | None = None
    due: float = 0.0


@dataclass(slots=True)
class _Copy:
    """This machine's copy of one stream."""

    config: StreamConfig
    peers: dict[str, _Peer]
    full_check_due: float
    folders: Sequence[Folder] = field(default=())  # as they were at the last check


class Healing:
    """Finds what this machine's copies lack, and fetches it. `warnings` says why, for each incomplete one."""

    def __init__(self, archives: Archives, copier: Copier, changed: Callable[[], None]) -> None:
        self.warnings: dict[str, str] = {}
        self._archives, self._copier, self._changed = archives, copier, changed
        self._copies: dict[str, _Copy] = {}
        self._unreachable: dict[str, tuple[float, UnreachableError]] = {}  # until when, by URL

    def configure(self, update: Update) -> None:
        for name in update.removed | update.changed:
            config, old = update.config.streams.get(name), self._copies.pop(name, None)
            if config is not None and config.HasField("healing") and config.archive_key:
                same = old is not None and (old.config.retention, old.config.holds) == (config.retention, config.holds)
                known = {peer.source: peer for peer in old.peers.values()} if old and same else {}
                sources = (Source(name, p.streamer, p.archive_url, config.archive_key) for p in config.archive_peers)
                peers = {source.streamer: known.get(source) or _Peer(source) for source in sources}
                copy = self._copies[name] = _Copy(config, peers, time.monotonic() + _FULL_CHECK_SECONDS)
                if old and same:
                    copy.full_check_due, copy.folders = old.full_check_due, old.folders
            self._report(name)

    async def run(self) -> None:
        """Check and fetch side by side, so that every incomplete copy is reported while the first is being fetched."""
        await race(repeat(self._check_all, pause=_PAUSE_SECONDS), repeat(self._fetch_all, pause=_PAUSE_SECONDS))

    async def _check_all(self) -> None:
        for name, peer in self._due(lacking=False):
            began = time.process_time()
            await self._visit(name, peer, fetch=False)
            await asyncio.sleep(min(time.process_time() - began, 1.0))  # leaves the agent half of its time

    async def _fetch_all(self) -> None:
        for name, peer in self._due(lacking=True):
            await self._visit(name, peer, fetch=True)

    def _due(self, *, lacking: bool) -> list[tuple[str, _Peer]]:
        now = time.monotonic()
        peers = ((name, peer) for name, copy in self._copies.items() for peer in copy.peers.values())
        return [(name, peer) for name, peer in peers if peer.due <= now and bool(peer.lacking) == lacking]

    async def _visit(self, name: str, peer: _Peer, *, fetch: bool) -> None:
        copy = self._copies.get(name)
        if copy is None or copy.peers.get(peer.source.streamer) is not peer:
            return
        self._notice_losses(copy)
        start, end = peer.equal_until, time.time_ns() // 1000 - _SETTLED
        percent = min(copy.config.healing.max_disk_percent, _MAX_DISK_PERCENT)
        try:
            # They overlap, so that a gap across the end of the last check is seen as long enough to count.
            order = Order(peer.source, copy.config, (max(0, start - SECOND), end), percent)
            difference = await self._difference(order, copy.folders, fetch=fetch)
            peer.lacking = ranges.length(difference.lacking)
            if not (difference.lacking or difference.complete):
                raise CopyError(f"{peer.source.streamer} cannot read all of its archive folders")
        except CopyError as error:
            now = time.monotonic()
            peer.failing_since = peer.failing_since or now
            peer.error, peer.due = str(error), now + min(1 + now - peer.failing_since, _CHECK_SECONDS)
        else:
            peer.error, peer.failing_since = "", None
            if not peer.lacking and peer.equal_until == start:
                peer.equal_until = end
                peer.due = time.monotonic() + (_CHECK_SECONDS if start else _SECOND_CHECK_SECONDS)
        self._report(name)

    async def _difference(self, order: Order, folders: Sequence[Folder], *, fetch: bool) -> Difference:
        if order.within[0] and not fetch and await asyncio.to_thread(is_unbroken, folders, *order.within):
            return Difference((), complete=True)
        until, error = self._unreachable.get(order.source.url, (0.0, None))
        if error and time.monotonic() < until:  # or each of its streams would wait for it in turn
            raise CopyError(str(error))
        try:
            return await (self._copier.take_turn if fetch else self._copier.compare)(order)
        except UnreachableError as unreachable:
            self._unreachable[order.source.url] = time.monotonic() + _SECOND_CHECK_SECONDS, unreachable
            raise

    def _notice_losses(self, copy: _Copy) -> None:
        """Begin the comparisons anew if segments have gone that retention keeps, and once a day in any case."""
        folders = self._archives.folders_of(copy.config.name)
        oldest = ranges.oldest_kept(copy.config, time.time_ns() // 1000)
        starts = {(folder.root, folder.path): folder.starts for folder in folders}

        def kept(times: Sequence[int], newest: int) -> int:
            return max(0, bisect_right(times, newest) - bisect_right(times, oldest))

        lost = any(
            kept(starts.get((old.root, old.path), ()), old.starts[-1]) < kept(old.starts, old.starts[-1])
            for old in copy.folders
        )
        copy.folders = folders
        if lost or time.monotonic() >= copy.full_check_due:
            copy.full_check_due = time.monotonic() + _FULL_CHECK_SECONDS
            for peer in copy.peers.values():
                peer.equal_until, peer.due = 0, 0.0

    def _report(self, name: str) -> None:
        peers = self._copies[name].peers.values() if name in self._copies else ()
        warning = next(filter(None, map(_warning, peers)), None)
        if warning != self.warnings.get(name):
            if warning is None:
                del self.warnings[name]
            else:
                self.warnings[name] = warning
            self._changed()


def _warning(peer: _Peer) -> str | None:
    name = peer.source.streamer
    if peer.lacking > _WORTH_A_WARNING and not peer.error:
        return f"this copy is catching up with {name}"
    if peer.lacking and peer.error:
        return f"this copy lacks footage that {name} has, and cannot fetch it: {peer.error}"
    if peer.failing_since and time.monotonic() - peer.failing_since > _PATIENCE_SECONDS:
        return f"this copy may lack footage that {name} has: {peer.error}"
    return None

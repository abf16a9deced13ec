"""All of a machine's archives: scans the disks, chooses where to record, and has `cleanup` delete what is due."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path

from aiohttp import web

from headend.agent.archive.cleanup import Cleanup
from headend.agent.archive.disk import Disk
from headend.agent.archive.folder import Folder
from headend.agent.archive.server import ServedArchive, serving
from headend.client import Config
from headend.tasks.retries import repeat
from headend.v1.renderer_pb2 import StreamConfig

_PAUSE_SECONDS = 0.5


class Archives:
    """The archives on all of a machine's disks. `streamer` is the machine's name, for messages.

    It scans once as it is made, so that `names` and `folder_for` are right from the start. Raises ValueError if one
    folder lies inside another.
    """

    def __init__(self, folders: Sequence[Path], state_dir: Path, streamer: str = "STREAMER") -> None:
        roots = list(dict.fromkeys(folder.resolve() for folder in folders))
        for inner, outer in permutations(roots, 2):
            if inner.is_relative_to(outer):  # its recordings would look like orphans of the outer one
                raise ValueError(f"the archive folder {inner} lies inside the archive folder {outer}")
        for root in roots:
            with suppress(OSError):  # the scan reports it
                root.mkdir(parents=True, exist_ok=True)
        self._disks = [Disk(root) for root in roots]
        self.cleanup = Cleanup(state_dir, streamer)
        self._streams: Mapping[str, StreamConfig] = {}
        self._chosen: dict[str, Disk] = {}
        self._archives = self._scan()
        self.names = frozenset(self._archives)
        self.errors: Mapping[str, str] = {}
        self.routes: list[web.RouteDef] = []  # served beside the archives, if added before `run`

    @property
    def disks(self) -> int:
        return sum(not disk.lost for disk in self._disks)

    @property
    def dvr_percent(self) -> float:
        """How full the disks are together, with each file system counted once."""
        disks = {disk.device: disk for disk in self._disks if not disk.lost}.values()
        used, free = sum(disk.used for disk in disks), sum(disk.free for disk in disks)
        return 100 * used / (used + free) if used + free else 0.0

    def folder_for(self, name: str) -> Path:
        """Return the archive folder in which to record a stream: where its newest segment is, or else the emptiest.

        Raises LookupError if the machine has none.
        """
        if not self._disks:
            raise LookupError("this machine has no archive folder")
        disks = [disk for disk in self._disks if not disk.lost] or self._disks
        if self._chosen.get(name) not in disks:
            if folders := self._archives.get(name):
                root = max(folders, key=lambda folder: folder.starts[-1]).root
                self._chosen[name] = next(disk for disk in self._disks if disk.root == root)
            else:
                # Streams that arrive together have yet to use any space, and must not all take one disk.
                coming = Counter(disk for stream, disk in self._chosen.items() if stream not in self._archives)
                self._chosen[name] = max(disks, key=lambda disk: (not disk.unreadable, disk.free / (1 + coming[disk])))
        return self._chosen[name].root

    def folder_for_copy(self, name: str) -> Path:
        """Return the archive folder for footage that is fetched. Raises LookupError if it is not there to be used."""
        root = self.folder_for(name)
        if error := next(disk for disk in self._disks if disk.root == root).read_error(name):
            raise LookupError(error)
        return root

    def folders_of(self, name: str) -> Sequence[Folder]:
        """Return the folders that hold a stream's segments, as last scanned."""
        return self._archives.get(name, ())

    def configure(self, config: Config) -> None:
        self._streams = self.cleanup.streams = config.streams
        self._chosen = {name: disk for name, disk in self._chosen.items() if name in config.streams}

    async def run(
        self,
        host: str,
        port: int,
        *,
        current: Callable[[], bool],
        may_delete: Callable[[], bool],
        changed: Callable[[], None],
    ) -> None:
        """Scan, serve and, while `may_delete`, delete, until cancelled.

        `current` says whether the config is confirmed as up to date. `changed` is called when `names` or `errors`
        change. All three are called on the event loop.
        """

        async def scan_and_delete() -> None:
            self._archives = await asyncio.to_thread(self._scan)
            if self.names != self._archives.keys():
                self.names = frozenset(self._archives)
                changed()
            errors = await asyncio.to_thread(
                self.cleanup.run_pass, self._disks, self._archives, current(), may_delete()
            )
            if self.errors != errors:
                self.errors = errors
                changed()

        self.cleanup.stopped = False
        try:
            async with serving(host, port, self._served, self.routes):
                await repeat(scan_and_delete, pause=_PAUSE_SECONDS)
        finally:
            self.cleanup.stopped = True

    def _served(self, name: str) -> ServedArchive | None:
        stream = self._streams.get(name)
        if not (stream and stream.serve_archive and stream.archive_key):
            return None
        readable = not any(disk.read_error(name) for disk in self._disks)
        return ServedArchive(stream.archive_key.encode(), self._archives.get(name, ()), readable)

    def _scan(self) -> Mapping[str, Sequence[Folder]]:
        archives: dict[str, list[Folder]] = {}
        for disk in self._disks:
            disk.scan()
            for folder in disk.folders.values():
                if folder.starts:
                    archives.setdefault(folder.stream, []).append(folder)
        return archives

"""All of a machine's archives: scans the disks, chooses where to record, and has `cleanup` delete what is due."""

import asyncio
import ssl
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from pathlib import Path

from aiohttp import web

from headend.agent.archive.cleanup import Cleanup
from headend.agent.archive.disk_monitor import DiskMonitor
from headend.agent.archive.disk_set import DiskSet
from headend.agent.archive.empty_segments import remove_empty_segments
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
        self._set = DiskSet(roots, state_dir)
        self._disks = [monitor.disk for monitor in self._set.monitors]
        self.cleanup = Cleanup(state_dir, streamer)
        self._streams: Mapping[str, StreamConfig] = {}
        self._chosen: dict[str, DiskMonitor] = {}
        self._archives = self._scan()
        self.names = frozenset(self._archives)
        self.hardware = self._set.hardware()
        self.recording_paths = self._recording_paths()
        self.errors: Mapping[str, str] = {}
        self.tls: ssl.SSLContext | None = None  # of the listener, if set before `run`
        self.routes: list[web.RouteDef] = []  # served beside the archives, if added before `run`

    @property
    def dvr_percent(self) -> float:
        """How full the disks are together, with each file system counted once."""
        disks = {disk.device: disk for disk in self._disks if not disk.lost}.values()
        used, free = sum(disk.used for disk in disks), sum(disk.free for disk in disks)
        return 100 * used / (used + free) if used + free else 0.0

    def folder_for(self, name: str) -> Path:
        """Return the archive folder in which to record a stream: where its newest segment is, or else the emptiest.

        A stream leaves a disk that cannot be written, and does not return when it recovers. Raises LookupError if the
        machine has no disk that can be written.
        """
        return self._choose(name).disk.root

    def recording_path(self, name: str) -> Path:
        """Return a path to `folder_for` the stream that leads nowhere once that folder's disk is gone."""
        return self._choose(name).recording_path

    def _choose(self, name: str) -> DiskMonitor:
        problems = {monitor: monitor.problem for monitor in self._set.monitors}
        usable = {monitor.disk.root: monitor for monitor, problem in problems.items() if problem is None}
        if not usable:
            said = (f"the disk {each.disk.root} {problem.detail}" for each, problem in problems.items() if problem)
            raise LookupError("; ".join(said) or "this machine has no archive folder")
        if self._chosen.get(name) not in usable.values():
            if folders := [folder for folder in self._archives.get(name, ()) if folder.root in usable]:
                self._chosen[name] = usable[max(folders, key=lambda folder: folder.starts[-1]).root]
            else:
                # Streams that arrive together have yet to use any space, and must not all take one disk.
                coming = Counter(each for stream, each in self._chosen.items() if stream not in each.disk.folders)
                self._chosen[name] = max(
                    usable.values(), key=lambda each: (not each.disk.unreadable, each.disk.free / (1 + coming[each]))
                )
        return self._chosen[name]

    def folder_for_copy(self, name: str) -> Path:
        """Return the archive folder for footage that is fetched. Raises LookupError if it is not there to be used."""
        monitor = self._choose(name)
        if error := monitor.disk.read_error(name):
            raise LookupError(error)
        return monitor.recording_path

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

        `current` says whether the config is confirmed as up to date. `changed` is called when `names`, `errors`,
        `hardware` or `recording_paths` change. All three are called on the event loop.
        """

        async def scan_and_delete() -> None:
            self._archives = await asyncio.to_thread(self._scan)
            found = frozenset(self._archives), self._set.hardware(), self._recording_paths()
            if (self.names, self.hardware, self.recording_paths) != found:
                self.names, self.hardware, self.recording_paths = found
                changed()
            for monitor in self._set.monitors:
                if monitor.lately_full and monitor.readable and may_delete():
                    await asyncio.to_thread(remove_empty_segments, monitor.disk, self._streams, self.cleanup.deleter)
            errors = await asyncio.to_thread(
                self.cleanup.run_pass, self._disks, self._archives, current(), may_delete()
            )
            if self.errors != errors:
                self.errors = errors
                changed()

        self.cleanup.stopped = False
        try:
            async with serving(host, port, self.served, self.routes, tls=self.tls):
                await repeat(scan_and_delete, pause=_PAUSE_SECONDS)
        finally:
            self.cleanup.stopped = True

    def served(self, name: str) -> ServedArchive | None:
        """Return a stream's archive, if the config has this machine serve it."""
        stream = self._streams.get(name)
        if not (stream and stream.serve_archive and stream.archive_key):
            return None
        readable = not any(disk.read_error(name) for disk in self._disks)
        others = [key.encode() for key in stream.other_archive_keys]
        return ServedArchive(stream.archive_key.encode(), self._archives.get(name, ()), readable, others)

    def _recording_paths(self) -> list[Path]:
        return [monitor.recording_path for monitor in self._set.monitors if monitor.problem is None]

    def _scan(self) -> Mapping[str, Sequence[Folder]]:
        archives: dict[str, list[Folder]] = {}
        self._set.check(self.cleanup.can_overwrite)
        for disk in self._disks:
            for folder in disk.folders.values():
                if folder.starts:
                    archives.setdefault(folder.stream, []).append(folder)
        return archives

"""All of a machine's archives: the shell that looks at the disks, asks `retention`, and acts."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path

from headend.agent.archive.clock import AgeingClock
from headend.agent.archive.deletion import delete_before
from headend.agent.archive.disk import Disk
from headend.agent.archive.folder import Folder
from headend.agent.archive.held_orphans import load_hold, save_hold
from headend.agent.archive.retention import EVERYTHING, Instruction, cutoff, next_hold
from headend.agent.archive.server import Served, serving
from headend.client import Config
from headend.v1.renderer_pb2 import StreamConfig

_PAUSE_SECONDS = 0.5
# Deleting yields after this long, so that a large archive does not keep new ones from being seen.
_DELETING_SECONDS = 1.0
log = logging.getLogger(__name__)


class Archives:
    """Looks at the disks once as it is made, so that `names` and `folder_for` are right from the start.

    Raises ValueError if one folder lies inside another. `streamer` is this machine's name, for messages.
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
        self._streamer = streamer
        self._hold_file = state_dir / "cleanup-hold.json"
        self._held = self._saved = load_hold(self._hold_file)
        self._streams: Mapping[str, StreamConfig] = {}
        self._chosen: dict[str, Disk] = {}
        self._stopped = False
        self._clock, self._doubting = AgeingClock(*_clocks()), False
        self._archives = self._scan()
        self.names = frozenset(self._archives)
        self.errors: Mapping[str, str] = {}
        self.needs_current = False  # something is due that only a current config may do

    @property
    def disks(self) -> int:
        return sum(not disk.lost for disk in self._disks)

    @property
    def dvr_percent(self) -> float:
        """Of all the disks together, each file system counted once."""
        disks = {disk.device: disk for disk in self._disks if not disk.lost}.values()
        used, free = sum(disk.used for disk in disks), sum(disk.free for disk in disks)
        return 100 * used / (used + free) if used + free else 0.0

    def folder_for(self, name: str) -> Path:
        """The one of `folders` below which to record this stream. Raises LookupError if there are none."""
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

    def configure(self, config: Config) -> None:
        self._streams = config.streams
        self._chosen = {name: disk for name, disk in self._chosen.items() if name in config.streams}

    async def run(
        self,
        host: str,
        port: int,
        *,
        current: Callable[[], bool],
        cleared: Callable[[], bool],
        changed: Callable[[], None],
    ) -> None:
        """Scans, serves and, while `cleared`, deletes, until cancelled. The callbacks are called on the event loop."""
        self._stopped = False
        try:
            async with serving(host, port, self._served):
                while True:
                    self._archives = await asyncio.to_thread(self._scan)
                    if self.names != self._archives.keys():
                        self.names = frozenset(self._archives)
                        changed()
                    errors = await asyncio.to_thread(self._retain, self._streams, current(), cleared())
                    if self.errors != errors:
                        self.errors = errors
                        changed()
                    await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._stopped = True

    def _served(self, name: str) -> Served | None:
        stream = self._streams.get(name)
        if not (stream and stream.serve_archive and stream.archive_key):
            return None
        readable = not any(disk.trouble_with(name) for disk in self._disks)
        return Served(stream.archive_key.encode(), self._archives.get(name, ()), readable)

    def _scan(self) -> Mapping[str, Sequence[Folder]]:
        archives: dict[str, list[Folder]] = {}
        for disk in self._disks:
            disk.scan()
            for folder in disk.folders.values():
                if folder.starts:
                    archives.setdefault(folder.stream, []).append(folder)
        return archives

    def _retain(self, streams: Mapping[str, StreamConfig], current: bool, cleared: bool) -> dict[str, str]:
        """Deletes what is due, and returns the errors by stream."""
        named = (self._archives.keys() | (self._held or ())) & streams.keys()
        instructions = {name: _instruction(streams[name]) for name in named}
        waiting = self._waiting(instructions, current)
        errors, now = {}, self._now()
        self.needs_current = any(
            cutoff(instruction, now, current=True) == EVERYTHING or name in (self._held or ())
            for name, instruction in instructions.items()
        )
        deadline = time.monotonic() + _DELETING_SECONDS
        for name in sorted(self._archives):
            troubles = {disk.root: disk.trouble_with(name) for disk in self._disks}
            if trouble := next(filter(None, (troubles[folder.root] for folder in self._archives[name])), None):
                errors[name] = trouble
            elif name in waiting:
                errors[name] = waiting[name]
            elif cleared and name in instructions:
                try:
                    self._delete(streams[name], instructions[name], now, current, deadline)
                except OSError as error:
                    errors[name] = f"cannot delete old recordings: {error.strerror}"
        return errors

    def _waiting(self, instructions: Mapping[str, Instruction], current: bool) -> dict[str, str]:
        """The orphans that must be kept for now, each with the reason."""
        orphans = frozenset(name for name, instruction in instructions.items() if instruction.unaccounted)
        if self._held is None and not orphans:
            return {}
        held = orphans if self._held is None else self._held
        weighed = not any(disk.unreadable for disk in self._disks)
        try:
            held = next_hold(held, instructions, self._archives.keys(), self._size, current=current)
        except OSError:
            weighed = False
        self._held = held
        unsaved = ""
        if held != self._saved:
            try:
                save_hold(self._hold_file, held)
                self._saved = held
            except OSError as error:
                unsaved = f"; {self._hold_file} cannot be written: {error.strerror}"
        approval = (
            "no delete accounts for most of this machine's archive, so cleanup waits for"
            f" `headend approve-cleanup {self._streamer}`{unsaved}"
        )
        unweighed = {} if weighed else dict.fromkeys(orphans, "cleanup waits until every archive folder can be read")
        return unweighed | dict.fromkeys(held & orphans, approval)

    def _size(self, name: str) -> int:
        return sum(folder.size for folder in self._archives[name])

    def _now(self) -> int:
        wall, monotonic = _clocks()
        now = self._clock.now(wall, monotonic)
        if now != wall and not self._doubting:
            log.warning("the clock leapt %d s ahead; for an hour, recordings age as if it had not", (wall - now) / 1e6)
        self._doubting = now != wall
        return now

    def _delete(self, stream: StreamConfig, instruction: Instruction, now: int, current: bool, deadline: float) -> None:
        if (before := cutoff(instruction, now, current=current)) is None:
            return
        # Each stream gets a moment even past the deadline, so that a large archive starves no other.
        deadline = max(deadline, time.monotonic() + _DELETING_SECONDS / 100)

        def go_on() -> bool:
            return not self._stopped and self._streams.get(stream.name) is stream and time.monotonic() < deadline

        wall = time.time_ns() // 1000  # files are stamped by it, right or wrong
        deleted = sum(delete_before(folder, before, instruction, wall, go_on) for folder in self._archives[stream.name])
        if deleted and before == EVERYTHING:
            log.info("deleted %d segments of %s, whose grace period is over", deleted, stream.name)


def _clocks() -> tuple[int, int]:
    return time.time_ns() // 1000, time.monotonic_ns() // 1000


def _instruction(stream: StreamConfig) -> Instruction:
    retention = stream.retention
    return Instruction(
        recording=stream.record,
        max_age=retention.max_age.ToMicroseconds() if retention.HasField("max_age") else None,
        delete_time=retention.delete_time.ToMicroseconds() if retention.HasField("delete_time") else None,
        unaccounted=retention.unaccounted,
    )

"""All of a machine's archives: scans the disks, asks `retention` what is due, and deletes it."""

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
from headend.agent.archive.server import ServedArchive, serving
from headend.client import Config
from headend.tasks.retries import repeat
from headend.v1.renderer_pb2 import StreamConfig

_PAUSE_SECONDS = 0.5
# Deleting yields after this long, so that a large archive does not keep new ones from being seen.
_DELETING_SECONDS = 1.0
log = logging.getLogger(__name__)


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
        self._streamer = streamer
        self._hold_file = state_dir / "cleanup-hold.json"
        self._held = self._saved = load_hold(self._hold_file)
        self._streams: Mapping[str, StreamConfig] = {}
        self._chosen: dict[str, Disk] = {}
        self._stopped = False
        self._clock, self._ignoring_leap = AgeingClock(*_clocks()), False
        self._archives = self._scan()
        self.names = frozenset(self._archives)
        self.errors: Mapping[str, str] = {}
        self.needs_current = False  # something is due that only a current config may do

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

    def configure(self, config: Config) -> None:
        self._streams = config.streams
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
            errors = await asyncio.to_thread(self._apply_retention, self._streams, current(), may_delete())
            if self.errors != errors:
                self.errors = errors
                changed()

        self._stopped = False
        try:
            async with serving(host, port, self._served):
                await repeat(scan_and_delete, pause=_PAUSE_SECONDS)
        finally:
            self._stopped = True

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

    def _apply_retention(self, streams: Mapping[str, StreamConfig], current: bool, may_delete: bool) -> dict[str, str]:
        """Deletes what is due, and returns the errors by stream."""
        named = (self._archives.keys() | (self._held or ())) & streams.keys()
        instructions = {name: _instruction(streams[name]) for name in named}
        waiting = self._held_orphans(instructions, current)
        errors, now = {}, self._now()
        self.needs_current = any(
            cutoff(instruction, now, current=True) == EVERYTHING or name in (self._held or ())
            for name, instruction in instructions.items()
        )
        deadline = time.monotonic() + _DELETING_SECONDS
        for name in sorted(self._archives):
            read_errors = {disk.root: disk.read_error(name) for disk in self._disks}
            if read_error := next(filter(None, (read_errors[folder.root] for folder in self._archives[name])), None):
                errors[name] = read_error
            elif name in waiting:
                errors[name] = waiting[name]
            elif may_delete and name in instructions:
                try:
                    self._delete(streams[name], instructions[name], now, current, deadline)
                except OSError as error:
                    errors[name] = f"cannot delete old recordings: {error.strerror}"
        return errors

    def _held_orphans(self, instructions: Mapping[str, Instruction], current: bool) -> dict[str, str]:
        """The orphans that must be kept for now, each with the reason."""
        orphans = frozenset(name for name, instruction in instructions.items() if instruction.unaccounted)
        if self._held is None and not orphans:
            return {}
        held = orphans if self._held is None else self._held
        measured = not any(disk.unreadable for disk in self._disks)
        try:
            held = next_hold(held, instructions, self._archives.keys(), self._size, current=current)
        except OSError:
            measured = False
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
        unmeasured = {} if measured else dict.fromkeys(orphans, "cleanup waits until every archive folder can be read")
        return unmeasured | dict.fromkeys(held & orphans, approval)

    def _size(self, name: str) -> int:
        return sum(folder.size for folder in self._archives[name])

    def _now(self) -> int:
        """Return the time by which recordings age, and log a leap of the wall clock once."""
        wall, monotonic = _clocks()
        now = self._clock.now(wall, monotonic)
        if now != wall and not self._ignoring_leap:
            log.warning("the clock leapt %d s ahead; for an hour, recordings age as if it had not", (wall - now) / 1e6)
        self._ignoring_leap = now != wall
        return now

    def _delete(self, stream: StreamConfig, instruction: Instruction, now: int, current: bool, deadline: float) -> None:
        if (before := cutoff(instruction, now, current=current)) is None:
            return
        # Each stream gets a moment even past the deadline, so that a large archive starves no other.
        deadline = max(deadline, time.monotonic() + _DELETING_SECONDS / 100)

        def keep_going() -> bool:
            return not self._stopped and self._streams.get(stream.name) is stream and time.monotonic() < deadline

        wall = time.time_ns() // 1000  # files are stamped by it, right or wrong
        deleted = sum(
            delete_before(folder, before, instruction, wall, keep_going) for folder in self._archives[stream.name]
        )
        if deleted and before == EVERYTHING:
            log.info("deleted %d segments of %s, whose grace period is over", deleted, stream.name)


def _clocks() -> tuple[int, int]:
    """Return the wall clock and the monotonic clock, in microseconds."""
    return time.time_ns() // 1000, time.monotonic_ns() // 1000


def _instruction(stream: StreamConfig) -> Instruction:
    retention = stream.retention
    return Instruction(
        recording=stream.record,
        max_age=retention.max_age.ToMicroseconds() if retention.HasField("max_age") else None,
        delete_time=retention.delete_time.ToMicroseconds() if retention.HasField("delete_time") else None,
        unaccounted=retention.unaccounted,
    )

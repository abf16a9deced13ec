"""One pass of deleting: asks `retention` what is due in each archive, and has `deletion` remove it."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

from headend.agent.archive.deletion import Deleted, Deleter
from headend.agent.archive.disk import Disk
from headend.agent.archive.folder import Folder
from headend.agent.archive.held_orphans import load_hold, save_hold
from headend.agent.archive.overwriting import overwrite_order, shortfall
from headend.agent.archive.retention import EVERYTHING, Instruction, Reason, cutoff, next_hold
from headend.agent.archive.saved_clock import SavedClock
from headend.client.config import retention_of
from headend.v1.renderer_pb2 import StreamConfig

# Deleting yields after this long, so that a large archive does not keep new ones from being seen.
_DELETING_SECONDS = 1.0
_CUT_OFF_RESERVE = 0.1  # of a disk; no less than what overwriting keeps free, so that what is due goes first
_LONGEST_IDLE = 60_000_000  # a file can change while its folder stays the same
log = logging.getLogger(__name__)


class Cleanup:
    """Deletes what the config says is due. `streamer` is the machine's name, for messages.

    One thread runs the passes. Another may replace `streams` or set `stopped`, which ends a deletion under way.
    """

    def __init__(self, state_dir: Path, streamer: str) -> None:
        self.streams: Mapping[str, StreamConfig] = {}
        self.stopped = False
        self.needs_current = False  # something is due that only a current config may do
        self.in_touch: Callable[[], bool] = lambda: True  # whether the agent would have heard of a new hold
        self.deleter = Deleter()
        self._streamer = streamer
        self._hold_file = state_dir / "cleanup-hold.json"
        self._held = self._saved = load_hold(self._hold_file)
        self.clock = SavedClock(state_dir / "clock.json")
        self._stuck: frozenset[int] = frozenset()  # the devices on which overwriting last freed nothing
        self._disks: Sequence[Disk] = ()
        self._archives: Mapping[str, Sequence[Folder]] = {}
        self._instructions: dict[str, tuple[StreamConfig, Instruction]] = {}
        # The oldest segment of a full archive is always partly due. This saves reading it on every pass.
        self._idle_until: WeakKeyDictionary[Folder, tuple[Instruction, int]] = WeakKeyDictionary()

    def can_overwrite(self, disk: Disk) -> bool:
        """Return whether room can be made on a full disk by overwriting, so that it does not count as failing."""
        if self.clock.disagrees or disk.device in self._stuck:
            return False
        streams, folders = self.streams, disk.folders.values()
        allowed = {
            folder.stream: instruction_of(stream)
            for folder in folders
            if (stream := streams.get(folder.stream)) and retention_of(stream).overwrite
        }
        return next(overwrite_order(folders, allowed), None) is not None

    def run_pass(
        self, disks: Sequence[Disk], archives: Mapping[str, Sequence[Folder]], current: bool, may_delete: bool
    ) -> dict[str, str]:
        """Delete what is due among the `archives` of the latest scan, and return the errors by stream."""
        self._disks, self._archives, streams = disks, archives, self.streams
        named = (self._archives.keys() | (self._held or ())) & streams.keys()
        instructions = self._instructions_of(named, streams)
        waiting = self._held_orphans(instructions, current)
        errors, now = {}, self.clock.now(self._oldest_segment)
        self.needs_current = now is not None and any(
            cutoff(instruction, now, current=True) == EVERYTHING or name in (self._held or ())
            for name, instruction in instructions.items()
        )
        deadline = time.monotonic() + _DELETING_SECONDS
        unreadable = any(disk.unreadable for disk in disks)
        for name in sorted(self._archives):
            if unreadable and (read_error := self._read_error(name)):
                errors[name] = read_error
            elif name in waiting:
                errors[name] = waiting[name]
            elif may_delete and now is not None and name in instructions:
                try:
                    self._delete(streams[name], instructions[name], now, current, deadline)
                except OSError as error:
                    errors[name] = f"cannot delete old recordings: {error.strerror}"
        if may_delete and now is not None:
            errors |= self._overwrite(streams, instructions)
        return errors

    def _instructions_of(self, names: Iterable[str], streams: Mapping[str, StreamConfig]) -> dict[str, Instruction]:
        """Return each stream's instruction, which is worked out again only when its config has been replaced."""
        earlier, self._instructions = self._instructions, {}
        for name in names:
            stream, known = streams[name], earlier.get(name)
            self._instructions[name] = known if known and known[0] is stream else (stream, instruction_of(stream))
        return {name: known[1] for name, known in self._instructions.items()}

    def _read_error(self, name: str) -> str | None:
        errors = {disk.root: disk.read_error(name) for disk in self._disks}
        return next(filter(None, (errors[folder.root] for folder in self._archives[name])), None)

    def _overwrite(
        self, streams: Mapping[str, StreamConfig], instructions: Mapping[str, Instruction]
    ) -> dict[str, str]:
        """Make room on each file system that is short of it, and return the errors by stream."""
        errors: dict[str, str] = {}
        stuck = set()
        readable = [disk for disk in self._disks if not disk.lost and "" not in disk.unreadable]
        for device, short in {disk.device: disk for disk in readable if shortfall(disk.used, disk.free)}.items():
            try:
                wanted = shortfall(*shutil.disk_usage(short.root)[1:])  # retention may have made room since the scan
            except OSError:
                continue  # the next scan reports it
            folders = [folder for disk in readable if disk.device == device for folder in disk.folders.values()]
            before, deadline = self._overwritten(), time.monotonic() + _DELETING_SECONDS
            for folder, start in overwrite_order(folders, instructions):
                done = self._overwritten().size - before.size >= wanted
                if done or self.stopped or self.streams is not streams or time.monotonic() > deadline:
                    break
                try:
                    instruction, wall = instructions[folder.stream], time.time_ns() // 1000
                    self.deleter.delete(folder, [start], Reason.DISK_FULL, instruction, wall)
                except FileNotFoundError:
                    continue  # retention has just emptied the folder
                except OSError as error:
                    errors[folder.stream] = f"cannot overwrite old recordings: {error.strerror}"
            else:
                if wanted and self._overwritten() == before:
                    stuck.add(device)
        self._stuck = frozenset(stuck)
        return errors

    def _overwritten(self) -> Deleted:
        return self.deleter.totals.get(Reason.DISK_FULL, Deleted())

    def _oldest_segment(self) -> int | None:
        return min((folder.starts[0] for folders in self._archives.values() for folder in folders), default=None)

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

    def _may_trim(self, folders: Sequence[Folder]) -> Sequence[Folder]:
        """Return the folders from which to delete what is due.

        A machine that is cut off cannot know of a new hold, so it deletes only from disks that are nearly full.
        """
        if self.in_touch():
            return folders
        nearly_full = {disk.root for disk in self._disks if disk.free <= _CUT_OFF_RESERVE * (disk.used + disk.free)}
        return [folder for folder in folders if folder.root in nearly_full]

    def _delete(self, stream: StreamConfig, instruction: Instruction, now: int, current: bool, deadline: float) -> None:
        if (before := cutoff(instruction, now, current=current)) is None:
            return
        if instruction.max_age and (too_young := self.clock.too_young(instruction.max_age)):
            instruction = replace(instruction, holds=instruction.holds + too_young)
        due = [folder for folder in self._archives[stream.name] if not self._is_idle(folder, instruction, before)]
        if not due:
            return
        # Each stream gets a moment even past the deadline, so that a large archive starves no other.
        deadline = max(deadline, time.monotonic() + _DELETING_SECONDS / 100)

        def keep_going() -> bool:
            return not self.stopped and self.streams.get(stream.name) is stream and time.monotonic() < deadline

        wall = time.time_ns() // 1000  # files are stamped by it, right or wrong
        reason = Reason.GRACE_OVER if before == EVERYTHING else Reason.RETENTION
        for folder in self._may_trim(due):
            outcome = self.deleter.delete(
                folder, folder.starts, reason, instruction, wall, before=before, keep_going=keep_going
            )
            if before != EVERYTHING:
                self._idle_until[folder] = instruction, min(outcome.idle_until, before + _LONGEST_IDLE)

    def _is_idle(self, folder: Folder, instruction: Instruction, before: int) -> bool:
        """Return whether the last look at a folder has shown that nothing in it can be due yet."""
        known = self._idle_until.get(folder)
        return known is not None and known[0] is instruction and before <= known[1]


def instruction_of(stream: StreamConfig) -> Instruction:
    """Return what a stream's config says of its archive."""
    retention = retention_of(stream)
    return Instruction(
        recording=stream.record,
        max_age=retention.max_age.ToMicroseconds() if retention.HasField("max_age") else None,
        delete_time=retention.delete_time.ToMicroseconds() if retention.HasField("delete_time") else None,
        unaccounted=retention.unaccounted,
        overwrite=retention.overwrite,
        priority=retention.priority,
        holds=tuple((held.start_time.ToMicroseconds(), held.end_time.ToMicroseconds()) for held in stream.holds),
    )

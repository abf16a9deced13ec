"""Decides whether one archive folder holds the disk that it should, and whether that disk can be written."""

import logging
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from math import inf
from pathlib import Path

from headend.agent.archive.disk import Disk
from headend.agent.archive.disk_faults import FULL, READ_ONLY, FaultBackoff, Problem, is_full, problem_of
from headend.agent.archive.folder import segment_name
from headend.agent.archive.known_disks import KnownDisk
from headend.agent.archive.marks import ACCEPTANCE, find_or_make_mark, guarded_path, mount_point_of
from headend.archive.fmp4 import SECOND
from headend.model.streamer import DiskFault

_PROBE_SECONDS = 5.0
_PROBE_BYTES = 4096
_SHORT_OF_ROOM_SECONDS = 120.0  # longer than a recorder's newest file counts as open
_UNMOUNTED = Problem(DiskFault.MISSING, "is missing: it is not mounted")
_NO_FOLDER = Problem(DiskFault.MISSING, "is missing: there is no such folder")
_REPLACED = Problem(DiskFault.REPLACED, "was emptied or replaced")
log = logging.getLogger(__name__)


class DiskMonitor:
    """Scans a disk while it has its mark, and says what keeps it from being recorded to.

    `known` is None for a folder that the agent has not used before. Whatever lies there is then taken for the disk.
    One thread checks. Others may read the attributes, which are replaced and never changed in place.
    """

    def __init__(self, disk: Disk, known: KnownDisk | None, links: Path) -> None:
        self.disk, self.known = disk, known
        self.problem: Problem | None = None
        self.recording_path = disk.root  # through which to write
        self._links = links
        self._backoff = FaultBackoff()
        self._full = False
        self._probed: Problem | None = None
        self._probe_time = self._full_time = -inf

    @property
    def readable(self) -> bool:
        return "" not in self.disk.unreadable

    @property
    def lately_full(self) -> bool:
        """Whether a recorder may lately have found no room, and have left an empty file."""
        return time.monotonic() - self._full_time < _SHORT_OF_ROOM_SECONDS

    def check(self, can_overwrite: Callable[[Disk], bool]) -> None:
        now, before = time.monotonic(), self.problem
        seen = self._take_acceptance() or self._absence()
        if seen:
            self.disk.set_unreadable(f"the disk {seen.detail}")
        else:
            self.disk.scan(still_there=lambda: self._absence() is None)
            if self.readable:
                seen = self._write_problem(now, can_overwrite)
            else:
                seen = self._absence() or Problem(DiskFault.FAILED, f"cannot be read: {self.disk.unreadable['']}")
        self.problem = self._backoff.step(seen, now)
        if self.problem != before:
            self._log_change()

    def _take_acceptance(self) -> Problem | None:
        """Take the disk that lies in the folder for the right one, if an operator has said so."""
        root = self.disk.root
        if os.path.isdir(root / ACCEPTANCE):
            try:
                (root / ACCEPTANCE).rmdir()
            except OSError as error:
                return self._absence() and problem_of(error)
            if self._absence():
                log.warning("a new disk is accepted at %s; the one before held %s", root, self._contents())
                self.known = None
                self.disk.forget()
            self._backoff, self._probe_time = FaultBackoff(), -inf
        return None

    def _absence(self) -> Problem | None:
        """Return why the folder does not hold the known disk, or None if it does."""
        root, known = self.disk.root, self.known
        try:
            os.stat(root / known.mark if known else root)
        except (FileNotFoundError, NotADirectoryError):
            if not os.path.isdir(root):
                return _NO_FOLDER
            return _UNMOUNTED if self._is_unmounted() else _REPLACED
        except OSError as error:
            return Problem(DiskFault.FAILED, f"cannot be read: {error.strerror}")
        return _UNMOUNTED if known and not known.mark and self._is_unmounted() else None

    def _is_unmounted(self) -> bool:
        return bool(self.known and not os.path.ismount(self.known.mount_point))

    def _write_problem(self, now: float, can_overwrite: Callable[[Disk], bool]) -> Problem | None:
        disk = self.disk
        streams = {folder.stream for folder in disk.folders.values() if folder.starts}
        if now - self._probe_time >= _PROBE_SECONDS or not self.known or streams != self.known.streams.keys():
            self._probe_time, self._probed = now, self._probe()
            if absence := self._absence():  # it went meanwhile, and what is known of it must stay
                self._probe_time = -inf
                return absence
            self._note_contents()
        self._full = is_full(disk.used, disk.free, was_full=self._full)
        if self._full or self._probed == FULL:
            self._full_time = now
        if self._probed not in (None, FULL):
            return self._probed
        if self._full and can_overwrite(disk):
            return None if self.known and self.known.mark else FULL
        return FULL if self._full else self._probed

    def _probe(self) -> Problem | None:
        """Mark the disk if it has no mark yet, and write a small file inside the mark."""
        root = self.disk.root
        known = self.known = self.known or KnownDisk("", mount_point_of(root))
        try:
            if not known.mark:
                known = self.known = replace(known, mark=find_or_make_mark(root))
            self._guard(known.mark)
            probe = root / known.mark / "probe"
            try:
                probe.write_bytes(bytes(_PROBE_BYTES))
            finally:
                probe.unlink(missing_ok=True)
        except OSError as error:
            return problem_of(error)
        return None if os.access(root, os.W_OK) else READ_ONLY

    def _guard(self, mark: str) -> None:
        """Set the path to write through. Without the link, only the next check stops the writing to a lost disk."""
        path = self.disk.root
        if "%" not in str(self._links):  # MediaMTX would read it as a pattern
            with suppress(OSError):
                path = guarded_path(self.disk.root, mark, self._links)
        self.recording_path = path

    def _note_contents(self) -> None:
        streams: dict[str, tuple[int, int]] = {}
        root = str(self.disk.root)
        for folder in self.disk.folders.values():
            if folder.starts:
                start, end = folder.starts[0] // SECOND, folder.starts[-1] // SECOND
                with suppress(OSError):
                    end = max(end, int(os.lstat(f"{root}/{folder.path}/{segment_name(folder.starts[-1])}").st_mtime))
                earlier_start, earlier_end = streams.get(folder.stream, (start, end))
                streams[folder.stream] = min(start, earlier_start), max(end, earlier_end)
        if self.known:
            self.known = replace(self.known, mount_point=mount_point_of(self.disk.root), streams=streams)

    def _log_change(self) -> None:
        if self.problem is None:
            log.info("the disk %s can be recorded to again", self.disk.root)
        elif self.readable:
            log.warning("the disk %s %s", self.disk.root, self.problem.detail)
        else:
            log.error("the disk %s %s; it held %s", self.disk.root, self.problem.detail, self._contents())

    def _contents(self) -> str:
        streams = sorted(self.known.streams.items()) if self.known else []
        return ", ".join(f"{name} from {_time(start)} to {_time(end)}" for name, (start, end) in streams) or "nothing"


def _time(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"

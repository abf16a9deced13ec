"""All of a machine's archive disks: checks each, remembers them across restarts, and reports their problems."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

from headend.agent.archive.disk import Disk
from headend.agent.archive.disk_monitor import DiskMonitor
from headend.agent.archive.known_disks import KnownDisk, load_known_disks, save_known_disks
from headend.agent.archive.marks import find_mark, mount_point_of
from headend.model import bounds
from headend.v1.streamer_pb2 import DiskProblem, Hardware
from headend.wire.streamers import DISK_FAULT_TO_PROTO

_SAVE_SECONDS = 60.0
_LOST_MARK = "_headend-disk-unknown"  # no disk has it
_NAMED_STREAMS = 100
_SIZE_DRIFT = 0.01
_SPARE_BYTES = 16  # for the hardware's other fields
log = logging.getLogger(__name__)


class DiskSet:
    """The monitors of the disks at `roots`. A folder that the agent has not used before is created."""

    def __init__(self, roots: Sequence[Path], state_dir: Path) -> None:
        self._file = state_dir / "disks.json"
        known = load_known_disks(self._file)
        self._saved: Mapping[str, KnownDisk] = known or {}
        self._save_time, self._save_error = -inf, ""
        self._reported_gb = 0.0
        if known is None:
            known = {str(root): KnownDisk(find_mark(root) or _LOST_MARK, mount_point_of(root)) for root in roots}
        for root in roots:
            if str(root) not in known:
                with suppress(OSError):  # the check reports it
                    root.mkdir(parents=True, exist_ok=True)
        self.monitors = [DiskMonitor(Disk(root), known.get(str(root)), state_dir / "disks") for root in roots]

    def check(self, can_overwrite: Callable[[Disk], bool]) -> None:
        for monitor in self.monitors:
            monitor.check(can_overwrite)
        self._save()

    def hardware(self) -> Hardware:
        """Return what to report of the disks, with as many names of lost streams as fit."""
        problems = list(filter(None, map(_reported, self.monitors)))
        hardware = Hardware(
            archive_disks=len(self.monitors),
            archive_gb=self._size_gb(),
            archive_failing=0 < len(problems) == len(self.monitors),
            disk_problems=problems,
        )
        while hardware.ByteSize() > bounds.MAX_REPORTED_HARDWARE_BYTES - _SPARE_BYTES:
            if names := max((problem.streams for problem in hardware.disk_problems), key=len):
                del names[len(names) * 3 // 4 :]
            else:
                del hardware.disk_problems[-1]
        return hardware

    def _size_gb(self) -> float:
        """Return the size of the disks that can be read, with each file system counted once.

        A pool's size drifts as it is written, and every change is an event, so a small one is not taken.
        """
        sizes = {each.disk.device: each.disk.used + each.disk.free for each in self.monitors if each.readable}
        size = sum(sizes.values()) / 1e9
        if abs(size - self._reported_gb) > _SIZE_DRIFT * self._reported_gb:
            self._reported_gb = float(f"{size:.4g}")
        return self._reported_gb

    def _save(self) -> None:
        """Save a change of disks or streams at once, and the times of the recordings now and then."""
        now, known = time.monotonic(), {str(each.disk.root): each.known for each in self.monitors if each.known}
        if known == self._saved or (_outline(known) == _outline(self._saved) and now - self._save_time < _SAVE_SECONDS):
            return
        try:
            save_known_disks(self._file, known)
        except OSError as error:
            if str(error) != self._save_error:
                log.error(
                    "cannot save %s, so a disk that is lost before the next start goes unnoticed: %s", self._file, error
                )
            self._save_error = str(error)
        else:
            self._saved, self._save_time, self._save_error = known, now, ""


def _outline(disks: Mapping[str, KnownDisk]) -> object:
    return {root: (disk.mark, set(disk.streams)) for root, disk in disks.items()}


def _reported(monitor: DiskMonitor) -> DiskProblem | None:
    problem, known = monitor.problem, monitor.known
    if problem is None:
        return None
    path = bytes(monitor.disk.root).decode(errors="replace")
    reported = DiskProblem(path=path, fault=DISK_FAULT_TO_PROTO[problem.fault], detail=problem.detail)
    if known and known.streams and not monitor.readable:
        reported.stream_count = len(known.streams)
        reported.streams.extend(sorted(known.streams)[:_NAMED_STREAMS])
        reported.start_time.FromSeconds(min(start for start, _ in known.streams.values()))
        reported.end_time.FromSeconds(max(end for _, end in known.streams.values()))
    return reported

"""The only code that deletes recordings. Every deletion has a reason, and none takes what is on hold."""

import logging
import os
import stat
import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from headend.agent.archive.folder import Folder, opened, segment_name
from headend.agent.archive.retention import EVERYTHING, Instruction, Reason, may_be_open, may_go, on_hold
from headend.agent.archive.segments import Segment, latest_time
from headend.archive.times import from_micros
from headend.model.wording import counted

log = logging.getLogger(__name__)


class Deleted(NamedTuple):
    """Counts deleted segments, and their bytes."""

    segments: int = 0
    size: int = 0


class Outcome(NamedTuple):
    """Says what one call has deleted, and when another like it would delete more."""

    segments: int
    idle_until: int  # no `before` up to this takes another, unless the folder or the instruction changes


class Deleter:
    """Deletes segments, logs why, and counts them. Any thread may call it, or read `totals`."""

    def __init__(self) -> None:
        self.totals: Mapping[Reason, Deleted] = {}  # replaced, and never changed in place
        self._counting = threading.Lock()

    def delete(
        self,
        folder: Folder,
        starts: Iterable[int],
        reason: Reason,
        instruction: Instruction,
        now: int,
        *,
        before: int = EVERYTHING,
        keep_going: Callable[[], bool] = lambda: True,
    ) -> Outcome:
        """Delete those of the segments `starts`, given in order, that ended before `before`.

        A segment stays, whatever the reason, if any of it is on hold or if it may still be written at `now`, the wall
        clock. `keep_going` is asked before each, so that deletion stops when its instruction is withdrawn. If a segment
        cannot be deleted, the others still are, and its error is raised at the end.
        """
        if folder.starts[0] >= before:
            return Outcome(0, folder.starts[0])
        deleted: list[int] = []
        size, failure, idle_until = 0, None, EVERYTHING
        # A clock that was once ahead has left names in the future, which sort after the segment that is being written.
        newest = folder.starts[-1], folder.starts[bisect_right(folder.starts, now) - 1]
        with opened(folder.root, folder.path) as descriptor:
            for start in starts:
                if start >= before or not keep_going():
                    idle_until = min(idle_until, start)
                    break
                if on_hold(instruction, start, start):  # saves reading it on every pass
                    continue
                try:
                    status = os.lstat(segment_name(start), dir_fd=descriptor)
                    if not stat.S_ISREG(status.st_mode):
                        continue
                    if start in newest and may_be_open(instruction, status.st_mtime_ns // 1000, now):
                        idle_until = min(idle_until, start)
                        continue
                    if before != EVERYTHING or instruction.holds:
                        end = latest_time(Segment.of(folder, start, status))
                        if not may_go(instruction, start, end, before):
                            idle_until = idle_until if on_hold(instruction, start, end) else min(idle_until, end)
                            continue
                    os.unlink(segment_name(start), dir_fd=descriptor)
                    deleted.append(start)
                    size += status.st_size
                except FileNotFoundError:
                    continue
                except OSError as error:
                    failure = error
        if deleted:
            self._account(folder, deleted, size, reason)
        if failure:
            raise failure
        if not instruction.recording and len(deleted) == len(folder.starts):
            for path in dict.fromkeys((folder.path, folder.stream)):
                parent, _, name = path.rpartition("/")
                with suppress(OSError), opened(folder.root, parent) as descriptor:
                    os.rmdir(name, dir_fd=descriptor)  # refused unless it is empty
        return Outcome(len(deleted), idle_until)

    def _account(self, folder: Folder, starts: list[int], size: int, reason: Reason) -> None:
        first, last = (f"{from_micros(start):%Y-%m-%dT%H:%M:%SZ}" for start in (starts[0], starts[-1]))
        what = f"{counted(len(starts), 'segment')} of {folder.stream} ({size:,} bytes)"
        when = f"at {first}" if len(starts) == 1 else f"from {first} to {last}"
        log.info("deleted %s in %s, begun %s; reason: %s", what, folder.root, when, reason)
        with self._counting:
            before = self.totals.get(reason, Deleted())
            self.totals = {**self.totals, reason: Deleted(before.segments + len(starts), before.size + size)}

"""The only code that deletes recordings. Every deletion has a reason, and none takes what is on hold."""

import logging
import os
import stat
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress

from headend.agent.archive.folder import Folder, opened, segment_name
from headend.agent.archive.retention import EVERYTHING, Instruction, Reason, may_be_open, on_hold
from headend.agent.archive.segments import Segment, latest_time

log = logging.getLogger(__name__)


class Deleter:
    """Deletes segments and logs why."""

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
    ) -> int:
        """Delete those of the segments `starts`, given in order, that ended before `before`, and return how many.

        A segment stays, whatever the reason, if any of it is on hold or if it may still be written at `now`, the wall
        clock. `keep_going` is asked before each, so that deletion stops when its instruction is withdrawn. If a segment
        cannot be deleted, the others still are, and its error is raised at the end.
        """
        if folder.starts[0] >= before:
            return 0
        deleted, failure = 0, None
        # A clock that was once ahead has left names in the future, which sort after the segment that is being written.
        newest = folder.starts[-1], folder.starts[bisect_right(folder.starts, now) - 1]
        with opened(folder.root, folder.path) as descriptor:
            for start in starts:
                if start >= before or not keep_going():
                    break
                try:
                    status = os.lstat(segment_name(start), dir_fd=descriptor)
                    if not stat.S_ISREG(status.st_mode):
                        continue
                    if start in newest and may_be_open(instruction, status.st_mtime_ns // 1000, now):
                        continue
                    if before != EVERYTHING or instruction.holds:
                        end = latest_time(Segment.of(folder, start, status))
                        if end >= before or on_hold(instruction, start, end):
                            continue
                    os.unlink(segment_name(start), dir_fd=descriptor)
                    deleted += 1
                except FileNotFoundError:
                    continue
                except OSError as error:
                    failure = error
        if deleted:
            log.info("deleted %d segments of %s: %s", deleted, folder.stream, reason)
        if failure:
            raise failure
        if not instruction.recording and deleted == len(folder.starts):
            for path in dict.fromkeys((folder.path, folder.stream)):
                parent, _, name = path.rpartition("/")
                with suppress(OSError), opened(folder.root, parent) as descriptor:
                    os.rmdir(name, dir_fd=descriptor)  # refused unless it is empty
        return deleted

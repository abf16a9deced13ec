"""The only code that deletes recordings."""

import os
import stat
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress

from headend.agent.archive.folder import Folder, opened, segment_name
from headend.agent.archive.retention import EVERYTHING, Instruction, may_be_open
from headend.agent.archive.segments import Segment, latest_time


def delete_before(
    folder: Folder, cutoff: int, instruction: Instruction, now: int, keep_going: Callable[[], bool]
) -> int:
    """Delete the segments that ended before `cutoff`, oldest first, and return how many.

    `keep_going` is asked before each, so that deletion stops when its instruction is withdrawn. If a segment cannot be
    deleted, the others still are, and its error is raised at the end.
    """
    if folder.starts[0] >= cutoff:
        return 0
    deleted, failure = 0, None
    # A clock that was once ahead has left names in the future, which sort after the segment that is being written.
    newest = folder.starts[-1], folder.starts[bisect_right(folder.starts, now) - 1]
    with opened(folder.root, folder.path) as descriptor:
        for start in folder.starts:
            if start >= cutoff or not keep_going():
                break
            try:
                status = os.lstat(segment_name(start), dir_fd=descriptor)
                if not stat.S_ISREG(status.st_mode):
                    continue
                if start in newest and may_be_open(instruction, status.st_mtime_ns // 1000, now):
                    continue
                segment = Segment.of(folder, start, status)
                if cutoff == EVERYTHING or latest_time(segment) < cutoff:
                    os.unlink(segment_name(start), dir_fd=descriptor)
                    deleted += 1
            except FileNotFoundError:
                continue
            except OSError as error:
                failure = error
    if failure:
        raise failure
    if not instruction.recording and deleted == len(folder.starts):
        for path in dict.fromkeys((folder.path, folder.stream)):
            parent, _, name = path.rpartition("/")
            with suppress(OSError), opened(folder.root, parent) as descriptor:
                os.rmdir(name, dir_fd=descriptor)  # refused unless it is empty
    return deleted

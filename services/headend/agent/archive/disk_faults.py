"""When a disk counts as full, and when one that failed is used again. It reads no clock and no disk."""

import errno
from math import inf
from typing import NamedTuple

from headend.model.streamer import DiskFault

_RESERVE_BYTES = 250 * 10**6
FIRST_PAUSE_SECONDS = 5.0
LONGEST_PAUSE_SECONDS = 600.0
_GROWTH = 4
_STEADY_SECONDS = 3600.0  # a disk that has worked for this long starts with the first pause again


class Problem(NamedTuple):
    """Why a disk is not recorded to. `detail` follows the disk's name in a sentence."""

    fault: DiskFault
    detail: str


FULL = Problem(DiskFault.FULL, "is full")
READ_ONLY = Problem(DiskFault.READ_ONLY, "is read-only")
_RECOVERING = Problem(DiskFault.RECOVERING, "works again, and is recorded to after a pause")


def is_full(used: int, free: int, *, was_full: bool) -> bool:
    """Return whether a disk is full. It stays so until it has room to last, or its recordings would come and go."""
    size = used + free
    reserve = min(_RESERVE_BYTES, size // 20)
    return free < (max(2 * reserve, size // 200) if was_full else reserve)


def problem_of(error: OSError) -> Problem:
    """Return what an error in writing says of a disk."""
    match error.errno:
        case errno.ENOSPC | errno.EDQUOT:
            return FULL
        case errno.EROFS:
            return READ_ONLY
        case errno.EACCES | errno.EPERM:
            return Problem(DiskFault.READ_ONLY, "does not let the agent's user write")
    return Problem(DiskFault.FAILED, f"has failed: {error.strerror}")


class FaultBackoff:
    """Keeps a disk out of use for a while from each failure, and for longer each time that it soon fails again."""

    def __init__(self) -> None:
        self._in_use = False  # a fault that is there from the start has moved nothing, and earns no pause
        self._in_use_since = self._until = -inf
        self._pause = 0.0

    def step(self, seen: Problem | None, now: float) -> Problem | None:
        """Take in what is wrong with the disk now, and return why it is not to be used, if it is not."""
        if seen and self._in_use:
            again = self._pause and now - self._in_use_since < _STEADY_SECONDS
            self._pause = min(_GROWTH * self._pause, LONGEST_PAUSE_SECONDS) if again else FIRST_PAUSE_SECONDS
            self._until = now + self._pause
        problem = seen or (_RECOVERING if now < self._until else None)
        if problem is None and not self._in_use:
            self._in_use_since = now
        self._in_use = problem is None
        return problem

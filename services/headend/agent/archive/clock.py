"""The time by which recordings age. It reads no clock; times are in microseconds."""

from collections.abc import Sequence
from typing import NamedTuple

from headend.model.deletion import MAX_CLOCK_SKEW_SECONDS

CUT_OFF = 600_000_000  # without a check for this long, the server counts as down, and the disks must not fill
_MAX_SKEW = MAX_CLOCK_SKEW_SECONDS * 1_000_000
_MOST_MISDATED = 16


class Misdated(NamedTuple):
    """A range of segments' names from while the wall clock was behind. Their footage is younger than they say."""

    start: int
    end: int
    behind: int


class AgeingClock:
    """Reckons the time from the server's latest answer and the monotonic clock. A wrong one would empty every archive.

    Until the first answer it counts from `known`, a time that has certainly passed.
    """

    def __init__(self, known: int, monotonic: int, misdated: Sequence[Misdated] = ()) -> None:
        self.misdated = list(misdated)
        self._offset = known - monotonic
        self._checked, self._checked_at = False, monotonic
        self._accounted_at = monotonic  # up to when it is known how segments were named

    def check(self, server: int, monotonic: int) -> None:
        """Take in the server's time, and the monotonic time at which it arrived."""
        self._offset, self._checked, self._checked_at = server - monotonic, True, monotonic

    def skew(self, wall: int, monotonic: int) -> int | None:
        """Return by how much the wall clock is ahead of the server's, or None if that has never been heard."""
        return wall - monotonic - self._offset if self._checked else None

    def disagrees(self, wall: int, monotonic: int) -> bool:
        return abs(self.skew(wall, monotonic) or 0) > _MAX_SKEW

    def passed(self, wall: int, monotonic: int) -> int:
        """Return a time that has passed by both the wall clock and the reckoning."""
        return min(wall, monotonic + self._offset)

    def now(self, wall: int, monotonic: int) -> int | None:
        """Return the time by which recordings age, or None if nothing may be deleted. Call it on every pass."""
        self._note_misdating(wall, monotonic)
        if monotonic - self._checked_at < CUT_OFF and (not self._checked or self.disagrees(wall, monotonic)):
            return None
        return self.passed(wall, monotonic)

    def too_young(self, max_age: int, monotonic: int) -> tuple[tuple[int, int], ...]:
        """Return the ranges of misdated names whose footage is not yet `max_age` old."""
        cutoff = monotonic + self._offset - max_age
        return tuple(
            (max(start, cutoff - behind), end) for start, end, behind in self.misdated if cutoff - behind < end
        )

    def _note_misdating(self, wall: int, monotonic: int) -> None:
        behind = monotonic + self._offset - wall
        if behind > _MAX_SKEW:
            start = wall - (monotonic - self._accounted_at)
            if self.misdated and abs(self.misdated[-1].behind - behind) < _MAX_SKEW:
                start = min(start, self.misdated.pop().start)
            # The end reaches ahead, since it is saved only now and then.
            self.misdated = [*self.misdated, Misdated(start, wall + _MAX_SKEW, behind)][-_MOST_MISDATED:]
        if self._checked:
            self._accounted_at = monotonic

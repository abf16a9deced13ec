"""The time by which recordings age. It reads no clock; times are in microseconds."""

_LEAP = 60_000_000
_CONFIRMATION = 3_600_000_000


class AgeingClock:
    """Follows the wall clock, but accepts a leap ahead only after an hour: a wrong one would empty every archive."""

    def __init__(self, wall: int, monotonic: int) -> None:
        self._offset = wall - monotonic
        self._accepted_at = monotonic  # when the wall clock was last accepted

    def now(self, wall: int, monotonic: int) -> int:
        if wall - monotonic <= self._offset + _LEAP or monotonic - self._accepted_at >= _CONFIRMATION:
            self._offset, self._accepted_at = wall - monotonic, monotonic
        return monotonic + self._offset

"""The time by which recordings age. It reads no clock; times are in microseconds."""

_LEAP = 60_000_000
_DOUBT = 3_600_000_000


class AgeingClock:
    """Follows the wall clock, but believes a leap ahead only after an hour: a wrong one would empty every archive."""

    def __init__(self, wall: int, monotonic: int) -> None:
        self._offset = wall - monotonic
        self._believed = monotonic  # when the wall clock last was

    def now(self, wall: int, monotonic: int) -> int:
        if wall - monotonic <= self._offset + _LEAP or monotonic - self._believed >= _DOUBT:
            self._offset, self._believed = wall - monotonic, monotonic
        return monotonic + self._offset

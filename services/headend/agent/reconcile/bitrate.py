"""Measures a stream's bitrate."""

WINDOW_SECONDS = 5.0
_WEIGHT = 0.3
_NOTICEABLE_SHARE = 0.2
_NOTICEABLE_KBPS = 50


class Bitrate:
    """A smoothed bitrate. `kbps` follows only large changes, because each change resends the list of streams."""

    def __init__(self) -> None:
        self.kbps = 0
        self._smoothed = 0.0
        self._start: tuple[float, int] | None = None

    def count(self, inbound_bytes: int, now: float) -> None:
        """Take a reading of a byte counter that restarts with every connection, and is 0 while there is none."""
        if self._start is None or inbound_bytes < self._start[1] or not inbound_bytes:
            self._start = (now, inbound_bytes) if inbound_bytes else None
        elif (seconds := now - self._start[0]) >= WINDOW_SECONDS:
            measured = (inbound_bytes - self._start[1]) * 8 / 1000 / seconds
            self._start = (now, inbound_bytes)
            self._smoothed += (measured - self._smoothed) * (_WEIGHT if self.kbps else 1)
            if not self.kbps or abs(self._smoothed - self.kbps) > max(_NOTICEABLE_SHARE * self.kbps, _NOTICEABLE_KBPS):
                self.kbps = round(self._smoothed)

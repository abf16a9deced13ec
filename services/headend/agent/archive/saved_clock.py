"""Feeds an `AgeingClock` with the machine's clocks and the server's, and keeps what it knows across restarts."""

import json
import logging
import time
from collections.abc import Callable
from pathlib import Path

from headend.agent.archive.clock import AgeingClock, Misdated
from headend.agent.control.data_folder import write_private
from headend.tasks.retries import ErrorLog

_VERSION = 1
_SAVE_EVERY = 60_000_000
log = logging.getLogger(__name__)


class SavedClock:
    """Gives the time by which recordings age, in microseconds. One thread calls `now`; others read the attributes."""

    def __init__(self, path: Path) -> None:
        # The server's latest time, and the monotonic time at which it arrived.
        self.server_time: Callable[[], tuple[int, int] | None] = lambda: None
        self.skew_seconds = 0.0
        self.disagrees = False
        self._path = path
        self._clock: AgeingClock | None = None
        self._checked, self._save_at = False, 0
        self._log_unsaved = ErrorLog(log, "cannot save the time: %s")

    def now(self, oldest_segment: Callable[[], int | None]) -> int | None:
        """Return the time, or None if nothing may be deleted.

        With no saved time the reckoning begins at the oldest segment, since a wrong clock may have named newer ones.
        """
        heard = self.server_time()
        wall, monotonic = _clocks()
        if self._clock is None:
            saved, misdated = self._load()
            self._clock = AgeingClock(saved or oldest_segment() or wall, monotonic, misdated)
        clock = self._clock
        if heard:
            clock.check(*heard)
            if not self._checked:
                self._checked, self._save_at = True, 0
        now = clock.now(wall, monotonic)
        self.skew_seconds = round((clock.skew(wall, monotonic) or 0) / 1e6, 1)
        if self.disagrees != (disagrees := clock.disagrees(wall, monotonic)):
            self.disagrees, self._save_at = disagrees, 0
            if disagrees:
                log.warning("the clock is %+.0f s from the server's, so no recording is deleted", self.skew_seconds)
            else:
                log.info("the clock agrees with the server's again")
        if monotonic >= self._save_at and (heard or now):
            self._save_at = monotonic + _SAVE_EVERY
            self._save(clock.passed(wall, monotonic), clock.misdated)
        return now

    def too_young(self, max_age: int) -> tuple[tuple[int, int], ...]:
        """Return the ranges that only look older than `max_age`, because the clock was behind."""
        return self._clock.too_young(max_age, _clocks()[1]) if self._clock and self._clock.misdated else ()

    def _load(self) -> tuple[int | None, list[Misdated]]:
        try:
            match json.loads(self._path.read_bytes()):
                case {"version": version, "passed": int(passed), "misdated": list(ranges)} if version == _VERSION:
                    return passed, [Misdated(*map(int, each)) for each in ranges]
        except FileNotFoundError:
            return None, []
        except (OSError, ValueError, TypeError):
            pass
        log.warning("%s is damaged or from a later version, and is ignored", self._path)
        return None, []

    def _save(self, passed: int, misdated: list[Misdated]) -> None:
        saved = json.dumps({"version": _VERSION, "passed": passed, "misdated": misdated})
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_private(self._path, saved.encode(), durable=True)
        except OSError as error:  # an earlier time only keeps recordings longer
            self._log_unsaved(error)


def _clocks() -> tuple[int, int]:
    """Return the wall clock and the monotonic clock, in microseconds."""
    return time.time_ns() // 1000, time.monotonic_ns() // 1000

"""Keeps a server's memory near what it uses, at a cost for each object that does not grow with their number.

The services hold millions of small objects and almost no cycles. So the collector walks each new object once, and the
older ones only after the process has grown by a share, which bounds what their dead cycles can hold.
"""

import ctypes
import gc
import os
import platform
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from headend.tasks.retries import repeat

_YOUNG_OBJECTS = 50_000
_NEVER = 2**31 - 1

_CHECK_SECONDS = 0.25
_BUSY_CORES = 0.5
_TRIM_AFTER_GROWTH = 1.02
_COLLECT_AFTER_GROWTH = 1.25
_REVIEW_SECONDS = 60
_LONGEST_WAIT_SECONDS = 300

_M_ARENA_MAX = -8  # from glibc's malloc.h
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def prepare_allocators() -> None:
    """Sets up the collector and malloc. Call it before the process starts a thread."""
    gc.set_threshold(_YOUNG_OBJECTS, _NEVER, _NEVER)
    if _glibc and "MALLOC_ARENA_MAX" not in os.environ:
        # What one thread's arena has free is of no use to another, and the interpreter lock makes them take turns.
        _glibc.mallopt(_M_ARENA_MAX, 1)


class Reclaimer:
    """Frees dead cycles and returns free pages to the system after the process has grown.

    Both hold up other work, so they wait until the process is not busy, for up to five minutes.
    """

    def __init__(
        self,
        resident: Callable[[], int] = lambda: psutil.Process().memory_info().rss,
        now: Callable[[], float] = time.monotonic,
        processor_time: Callable[[], float] = time.process_time,
    ) -> None:
        self._read_size, self._now, self._processor_time = resident, now, processor_time
        self._size = 0
        self._trimmed_size = self._collected_size = self._resident()
        self._check_time = self._tidy_time = self._review_time = now()
        self._used = processor_time()

    async def run(self) -> None:
        await repeat(self.check, pause=_CHECK_SECONDS)

    async def check(self) -> None:
        now, used = self._now(), self._processor_time()
        busy = used - self._used > _BUSY_CORES * (now - self._check_time)
        self._check_time, self._used = now, used
        if busy and now - self._tidy_time < _LONGEST_WAIT_SECONDS:
            return
        self._tidy_time, size = now, self._resident()
        if now - self._review_time >= _REVIEW_SECONDS:
            grown = size > self._collected_size * _COLLECT_AFTER_GROWTH
            size = self._reclaim(generation=2 if grown else 0)
            self._review_time, self._collected_size = now, size if grown else min(size, self._collected_size)
        elif size > self._trimmed_size * _TRIM_AFTER_GROWTH:
            self._reclaim(generation=0)

    def _resident(self) -> int:
        """Returns the size, or the last one known: reading it opens a file, and connections may have taken them all."""
        with suppress(OSError, psutil.Error):
            self._size = self._read_size()
        return self._size

    def _reclaim(self, generation: int) -> int:
        gc.collect(generation)
        if _glibc:
            _glibc.malloc_trim(0)
        self._trimmed_size = self._resident()
        return self._trimmed_size

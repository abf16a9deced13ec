"""Measures how much of the time the machine ran this process, which carries every link.

A slow machine must not pass for a fault of the product. So a wait is counted in the seconds that an idle machine would
have needed, and the checks are told when the proxies stood still.
"""

import asyncio
import time
from pathlib import Path

from tests.chaos.history import Span

_TICK = 0.25
_STALL = 0.5
_SCHEDULER = Path("/proc/thread-self/schedstat")


class Starvation:
    def __init__(self, stalls):
        self._stalls = stalls
        self.elapsed = 0.0
        self.served = 0.0  # `elapsed`, less the stalls, and scaled by the share of a core that was to be had

    async def run(self):
        before, scheduled = time.time(), _ran_and_waited()
        while True:
            await asyncio.sleep(_TICK)
            now, latest = time.time(), _ran_and_waited()
            ran, waited = latest[0] - scheduled[0], latest[1] - scheduled[1]
            if now - before > _TICK + _STALL:
                self._stalls.append(Span(before + _TICK, now))
            self.elapsed += now - before
            self.served += min(now - before, _TICK + _STALL) * (ran / (ran + waited) if ran else 1)
            before, scheduled = now, latest


def _ran_and_waited():
    """Nanoseconds on a core, and in the queue for one. Only Linux tells."""
    return tuple(map(int, _SCHEDULER.read_text().split()[:2])) if _SCHEDULER.exists() else (0, 0)

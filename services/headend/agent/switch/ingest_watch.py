"""Lets a standby see its ingest fall silent, so that it can write the archive in its place."""

import asyncio
import math
import time
from collections.abc import Callable

from headend.agent.switch.choice import Activity
from headend.agent.switch.feed import Feed
from headend.agent.switch.frames import Frame

_STARTING_SECONDS = 5.0  # by how much later than its standby an ingest may get its first video
_REDIAL_SECONDS = 0.5
_LONGEST_REDIAL_SECONDS = 3.0


class IngestWatch:
    """Pulls the video track of the ingest at `url`, and throws it away. Start it once the standby has video.

    `silent` holds from the moment that a frame is overdue until the next keyframe, with which the ingest writes again.
    """

    def __init__(self, url: str, changed: Callable[[], None], *, silent: bool) -> None:
        self.url, self.silent, self._changed = url, silent, changed
        self._started = time.monotonic()
        self._heard: Activity | None = None  # of the latest pull that had video
        self._unreachable = False

    async def run(self) -> None:
        while True:
            feed = Feed(self.url, self._receive, lead_only=True)
            await feed.run()
            self._unreachable = not feed.answered
            absent = time.monotonic() - max(self._started, self._heard.heard if self._heard else -math.inf)
            await asyncio.sleep(min(max(absent / 30, _REDIAL_SECONDS), _LONGEST_REDIAL_SECONDS))

    def check(self, now: float) -> bool:
        """Return whether the ingest has just been found silent."""
        if self.silent:
            return False
        if self._heard is None:
            self.silent = self._unreachable or now - self._started >= _STARTING_SECONDS
        else:
            self.silent = self._heard.is_silent(now)
        return self.silent

    def _receive(self, feed: Feed, frame: Frame) -> None:
        self._heard = feed.activity
        if self.silent and frame.key:
            self.silent = False
            self._changed()

"""Remembers what each growing playlist has listed, since a player relies on that not to change."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from headend.agent.viewing.answers import RefusedError
from headend.agent.viewing.listing import Listing

MAX_PLAYLISTS = 1000
MAX_ENTRIES = 500_000  # in all of them: about 150 MB
# A player asks again every few seconds, also while it is paused.
_IN_USE_SECONDS = 60
_KEPT_SECONDS = 3600


@dataclass(slots=True)
class Growing:
    """One growing playlist, which all viewers of a stream from one start share."""

    listing: Listing
    asked_at: float = 0.0
    extended_at: float = float("-inf")
    complete: bool = True  # every machine answered the last time
    ended: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class GrowingPlaylists:
    """Holds the growing playlists. When there is no room, a new one is refused before one that is in use is dropped."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._playlists: dict[tuple[str, int], Growing] = {}  # the one that was asked for longest ago comes first

    def has(self, stream: str, start: int) -> bool:
        return (stream, start) in self._playlists

    def get(self, stream: str, start: int) -> Growing:
        """Return a playlist, which may be new. Raises RefusedError."""
        if not (growing := self._playlists.pop((stream, start), None)):
            self._make_room()
            growing = Growing(Listing(start))
        growing.asked_at = self._clock()
        self._playlists[stream, start] = growing
        return growing

    def _make_room(self) -> None:
        entries = sum(len(each.listing.entries) for each in self._playlists.values())
        for key, oldest in list(self._playlists.items()):
            idle = self._clock() - oldest.asked_at
            if len(self._playlists) < MAX_PLAYLISTS and entries < MAX_ENTRIES and idle < _KEPT_SECONDS:
                return
            if idle < _IN_USE_SECONDS:
                raise RefusedError(503, "this streamer serves as many growing playlists as it can: give `to` as well")
            entries -= len(self._playlists.pop(key).listing.entries)

"""Keeps gRPC's queue of events short during an overload of reports, so that new calls are still accepted.

gRPC accepts one new call at a time, and each waits in that queue behind every report that has arrived. A streamer sends
its next report only after an answer. So while few answers are under way the queue empties, and the backlog waits here.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

SIZE = 128  # fewer let more new calls in, but leave the event loop waiting for gRPC's thread
STUCK_SECONDS = 0.05

T = TypeVar("T")


class AnswerWindow:
    """Lets `SIZE` answers be written at once, in the order in which they came.

    A write to a client that does not read never ends. So one that has taken `STUCK_SECONDS` loses its place.
    """

    def __init__(self) -> None:
        self._writing: set[object] = set()
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._check: asyncio.TimerHandle | None = None

    async def send(self, write: Callable[[T], Awaitable[None]], answer: T) -> None:
        place = object() if len(self._writing) < SIZE else self._join_queue()
        try:
            if isinstance(place, asyncio.Future):
                await place
            else:
                self._writing.add(place)
            await write(answer)
        finally:
            self._writing.discard(place)
            if self._waiting:
                self._admit()

    def _join_queue(self) -> asyncio.Future[None]:
        self._waiting.append(place := asyncio.get_running_loop().create_future())
        if self._check is None:
            self._check_later()
        return place

    def _admit(self) -> None:
        while self._waiting and len(self._writing) < SIZE:
            if not (place := self._waiting.popleft()).cancelled():
                self._writing.add(place)
                place.set_result(None)

    def _check_later(self) -> None:
        self._check = asyncio.get_running_loop().call_later(STUCK_SECONDS, self._drop_stuck, set(self._writing))

    def _drop_stuck(self, earlier: set[object]) -> None:
        self._writing -= earlier
        self._admit()
        self._check = None
        if self._waiting:
            self._check_later()

"""Keeps the rounds of the event loop short while thousands of open calls have a message waiting.

gRPC hands over every waiting message in one round, but only one new call in every few rounds. So without a limit an
overload of reports would shut out operators, health checks and streamers that connect.
"""

import asyncio
from collections import deque


class Turns:
    """Lets `per_round` callers go on in each round of the event loop, in the order in which they came."""

    def __init__(self, per_round: int) -> None:
        self._per_round = self._left = per_round
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def wait(self) -> None:
        if self._left:
            self._use()
        else:
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn

    def _use(self) -> None:
        self._left -= 1
        if not self._left:
            asyncio.get_running_loop().call_soon(self._next_round)

    def _next_round(self) -> None:
        self._left = self._per_round
        while self._left and self._waiting:
            if not (turn := self._waiting.popleft()).cancelled():
                turn.set_result(None)
                self._use()

"""Which replica of a service to call, and when to try the next."""

import asyncio
import logging
import random
from collections.abc import Sequence

import grpc

from headend.rpc.channel import Target

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.1


class Replicas:
    def __init__(self, service: str, targets: Target | Sequence[Target], longest_pause: float) -> None:
        self._service = service
        self._targets = [targets] if isinstance(targets, Target) else list(targets)
        if not self._targets:
            raise ValueError(f"needs the address of at least one {service}")
        self._longest_pause = longest_pause
        self._pause = _FIRST_PAUSE_SECONDS
        self.problem = "not connected yet"

    def __len__(self) -> int:
        return len(self._targets)

    @property
    def current(self) -> Target:
        return self._targets[0]

    def answered(self) -> None:
        if self._pause > _FIRST_PAUSE_SECONDS:
            log.info("reached the %s at %s", self._service, self.current.address)
        self._pause, self.problem = _FIRST_PAUSE_SECONDS, ""

    async def turn(self, why: str) -> None:
        """Go on to the next, after a pause of random length, so that a fleet does not come back all at once."""
        self.problem = f"{self._service} at {self.current.address}: {why}"
        log.log(logging.WARNING if self._pause == _FIRST_PAUSE_SECONDS else logging.DEBUG, "%s", self.problem)
        self._targets.append(self._targets.pop(0))
        await asyncio.sleep(self._pause * random.uniform(0.25, 1))
        self._pause = min(2 * self._pause, self._longest_pause)


def described(error: grpc.aio.AioRpcError) -> str:
    return f"{error.code().name}: {error.details()}"

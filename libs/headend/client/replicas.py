"""Which replica of a service to call, and when to try the next."""

import logging
import random
from collections.abc import Sequence

import grpc

from headend.rpc.channel import Target

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.1


class Replicas:
    """Rotates through the addresses of one service, with jittered backoff, and keeps the last failure."""

    def __init__(self, service: str, targets: Target | Sequence[Target], longest_pause: float) -> None:
        self._service = service
        self._targets = [targets] if isinstance(targets, Target) else list(targets)
        if not self._targets:
            raise ValueError(f"needs the address of at least one {service}")
        self._longest_pause = longest_pause
        self._pause = _FIRST_PAUSE_SECONDS
        self.problem = "not connected yet"
        self.wrong_cluster = False  # the problem is that the replica serves another cluster

    def __len__(self) -> int:
        return len(self._targets)

    @property
    def current(self) -> Target:
        return self._targets[0]

    def pick(self) -> Target:
        """Return any replica at random, the current one included."""
        return random.choice(self._targets)

    def move_to(self, target: Target) -> None:
        """Make this replica the current one. The order in which the others follow it stays."""
        at = self._targets.index(target)
        self._targets = self._targets[at:] + self._targets[:at]

    def mark_reachable(self) -> None:
        """Record that the current replica answered, which clears the problem and resets the backoff."""
        if self._pause > _FIRST_PAUSE_SECONDS:
            log.info("reached the %s at %s", self._service, self.current.address)
        self._pause, self.problem, self.wrong_cluster = _FIRST_PAUSE_SECONDS, "", False

    def fail_over(self, why: str, *, wrong_cluster: bool = False) -> float:
        """Record a failure, move to the next replica, and return the seconds to wait before calling it.

        The pause has a random length, so that a fleet does not reconnect all at once.
        """
        self.problem = f"{self._service} at {self.current.address}: {why}"
        self.wrong_cluster = wrong_cluster
        log.log(logging.WARNING if self._pause == _FIRST_PAUSE_SECONDS else logging.DEBUG, "%s", self.problem)
        self._targets.append(self._targets.pop(0))
        pause, self._pause = self._pause, min(2 * self._pause, self._longest_pause)
        return pause * random.uniform(0.25, 1)


def describe_rpc_error(error: grpc.aio.AioRpcError) -> str:
    return f"{error.code().name}: {error.details()}"

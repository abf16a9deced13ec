"""What a service looks like to the process that hosts it."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import grpc


@dataclass(frozen=True, slots=True)
class Health:
    """Says whether a service can answer, and what is wrong. One that is ready and has problems is degraded."""

    ready: bool
    problems: tuple[str, ...] = ()


READING_TOKENS = Health(ready=False, problems=("it has not yet read the tokens",))


class Service(Protocol):
    """What the hosting process needs from each service."""

    @property
    def name(self) -> str:
        """The full gRPC name, such as `headend.v1.InventoryService`."""

    def register(self, server: grpc.aio.Server) -> None: ...

    async def run(self) -> None:
        """Work until cancelled, waiting out outages. An exception ends the process, unless its host restarts it."""

    def health(self) -> Health: ...


@runtime_checkable
class Finishing(Protocol):
    """A service that has work to complete before the process stops."""

    async def finish(self) -> None:
        """The process is about to stop. `run` goes on until this returns, which must be within 25 s."""

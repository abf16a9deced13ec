"""Starts a service again after a crash, so that the others in its process go on."""

import asyncio
import logging
from dataclasses import replace

from headend.events.commits import NewerFormatError
from headend.serving.service import Health, Service
from headend.sql.errors import UnusableDatabaseError
from headend.tasks.retries import Backoff, retry

log = logging.getLogger("headend")

PAUSES = Backoff(1, 30, reset_after=60)


class Restarting:
    """Runs a service whose `run` can be called again, and adds its crashes to its health.

    A crash stays in the health until the service has run for as long as it takes for the pauses to start over.
    """

    def __init__(self, service: Service, pauses: Backoff = PAUSES) -> None:
        self.name = service.name
        self._service, self._pauses = service, pauses
        self._noun = service.name.rpartition(".")[2].removesuffix("Service").lower()
        self._crashes = 0
        self._error = ""
        self._started: float | None = None  # None during a pause
        self._was_ready = False

    async def run(self) -> None:
        await retry(self._attempt, on=Exception, when=self._may_restart, pause=self._pauses, on_error=self._note)

    def health(self) -> Health:
        health = self._service.health()
        self._was_ready |= health.ready
        if not self._crashes or self._has_recovered():
            return health
        times = "once" if self._crashes == 1 else f"{self._crashes} times"
        state = "is about to be started again" if self._started is None else "was started again"
        problem = f"{self._noun} crashed {times}, last with {self._error}, and {state}: see the log"
        return replace(health, problems=(problem, *health.problems))

    async def _attempt(self) -> None:
        self._started = asyncio.get_running_loop().time()
        await self._service.run()

    def _has_recovered(self) -> bool:
        now = asyncio.get_running_loop().time()
        return self._started is not None and now - self._started > self._pauses.reset_after

    def _may_restart(self, error: Exception) -> bool:
        """Stored data that this release refuses ends the start, since no retry can help and someone is watching."""
        refused = isinstance(_cause(error), UnusableDatabaseError | NewerFormatError)
        return not refused or self._was_ready or self._service.health().ready

    def _note(self, error: Exception) -> None:
        log.error("%s crashed; the other services go on, and it is started again", self._noun, exc_info=error)
        self._crashes = 1 if self._has_recovered() else self._crashes + 1
        self._error, self._started = type(_cause(error)).__name__, None  # its message could hold a password


def _cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error

"""How far a service has come through inventory's revisions, for the calls that wait on `min_revision`."""

import asyncio

from headend.rpc.refusal import invalid, unavailable

MAX_WAIT_SECONDS = 60


class Progress:
    """Tracks the revision that a service has reached, or why it cannot answer, and wakes the calls that wait."""

    def __init__(self, why_not: str) -> None:
        self.revision = 0
        self.why_not = why_not  # empty while the service can answer
        self._moved = asyncio.Event()

    def advance(self, revision: int) -> None:
        self.revision, self.why_not = revision, ""
        self._wake()

    def suspend(self, why_not: str) -> None:
        """Make waiting and new calls fail with this reason until the next `advance`."""
        self.why_not = why_not
        self._wake()

    async def reach(self, min_revision: int) -> None:
        """Return once the service can answer for that revision. Raises UNAVAILABLE if it is suspended or too slow."""
        if min_revision < 0:
            raise invalid("min_revision", "must not be negative")
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                while not self.why_not and self.revision < min_revision:
                    await self._moved.wait()
        except TimeoutError:
            raise unavailable(f"still at revision {self.revision}, waiting for {min_revision}") from None
        if self.why_not:
            raise unavailable(self.why_not)

    def _wake(self) -> None:
        self._moved.set()
        self._moved = asyncio.Event()

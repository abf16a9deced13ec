"""Gives a running handler what it may use, and the means to report its progress."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from headend.operations.blobstores.registry import Stores
from headend.operations.handler import Handler
from headend.operations.protocol import PERCENT, Json, Response
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.records import Lease
from headend.rpc.upstream import Upstream
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.v1.audit_pb2 import Actor

_PROGRESS_EVERY_SECONDS = 1.0
_ANNOUNCED = "~announced"


@dataclass(frozen=True, slots=True)
class Dependencies:
    """The services, stores and settings that every run in this process shares."""

    cluster: Upstream  # inventory, placement and the renderer
    stores: Stores
    database: Database
    operations: OperationStore
    public_url: str  # where others reach the web port, with no slash at the end
    trace_url: str  # empty, or a URL that holds `{trace_id}`


class Job:
    """What a handler is given for one run: its dependencies, its notes, and ways to send responses."""

    def __init__(self, lease: Lease, handler: Handler, dependencies: Dependencies, scratch: Path) -> None:
        self.dependencies = dependencies
        self.key = lease.key  # the same in every run, and for no other request
        self.source = lease.operation.source
        self.actor = Actor.FromString(lease.operation.actor or b"")  # for the audit log
        self.actor.via = f"operation {lease.operation.id}"
        self.notes: Json = lease.notes  # stored by `save`, by each response, and when the run ends
        self.last_activity = time.monotonic()
        self._lease = lease
        self._family = handler.family
        self._scratch = scratch
        self._percent: int = lease.operation.percent
        self._progress_sent_at = float("-inf")

    async def scratch(self) -> Path:
        """Returns a folder on this machine that is empty at the run's start and removed at its end."""
        await asyncio.to_thread(self._scratch.mkdir, parents=True, exist_ok=True)
        return self._scratch

    def alive(self) -> None:
        """Reports activity.

        Work that reports none for long is taken to hang, and is stopped. Any thread may call it.
        """
        self.last_activity = time.monotonic()

    async def save(self) -> None:
        """Stores the notes. Raises LeaseLostError if another worker has taken the operation over."""
        await self._store()

    async def announce(self, step: str = "scheduled", data: Json | None = None) -> None:
        """Sends `response.FAMILY.STEP`, unless an earlier run did."""
        if step not in (announced := self.notes.setdefault(_ANNOUNCED, [])):
            announced.append(step)
            self._lease.responses.append(Response(f"{self._family}.{step}", data or {}))
            await self._store()

    async def progress(self, percent: float) -> None:
        """Sends `response.FAMILY.processing`: at most once a second, and never with a figure that has been sent.

        It does not wait out an outage of the database, so the work goes on. The response is then stored with the next.
        """
        self.alive()
        whole = min(int(percent), 100)
        if whole > self._percent and time.monotonic() - self._progress_sent_at >= _PROGRESS_EVERY_SECONDS:
            self._percent, self._progress_sent_at = whole, time.monotonic()
            self._lease.responses.append(Response(f"{self._family}.processing", {PERCENT: whole}))
            with suppress(DatabaseDownError):
                await self.dependencies.operations.save(self._lease, _give_up)

    async def _store(self) -> None:
        self.alive()
        await self.dependencies.operations.save(self._lease, lambda _: self.alive())  # waiting is no stall


def _give_up(error: Exception) -> None:
    raise error

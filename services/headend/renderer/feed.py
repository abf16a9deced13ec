"""Reads the two topics and hands out their steps, starting again from a replay when the log was lost."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress

from headend.eventlog.log import EventLog, LogError
from headend.events.commits import Assembler, Commit
from headend.events.topics import ASSIGNMENTS, CHECKPOINT_KEY, CLUSTER_CHANGES
from headend.renderer.pairing import Pairing, Step

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
# How long a layout waits for a later one that pairs exactly with the settings.
PATIENCE_SECONDS = 1.0


class Feed:
    def __init__(self, events: EventLog) -> None:
        self._events = events
        self._pairing = Pairing()
        self._arrived = asyncio.Event()
        self.lost = False  # from a failure of the log until a replay has caught up with what is served

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.TaskGroup() as readers:
                    readers.create_task(self._read(CLUSTER_CHANGES, self._pairing.add_settings))
                    readers.create_task(self._read(ASSIGNMENTS, self._pairing.add_layouts))
            except* LogError as errors:
                if not self.lost:
                    log.warning("replaying the event log, which failed: %s", errors.exceptions[0])
            self._pairing, self.lost = Pairing(), True
            await asyncio.sleep(RETRY_SECONDS)

    async def step_after(self, cluster_id: str, revision: int) -> Step:
        now, deadline = asyncio.get_running_loop().time, None
        while True:
            self._arrived.clear()
            step = self._pairing.take(cluster_id, revision)
            if step is None and deadline is not None and now() >= deadline:
                step = self._pairing.take(cluster_id, revision, exact=False)
            if step is not None:
                self.lost = False
                return step
            overtaken = self._pairing.overtaken(cluster_id, revision)
            deadline = (deadline or now() + PATIENCE_SECONDS) if overtaken else None
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._arrived.wait()

    async def _read(self, topic: str, add: Callable[[Commit], None]) -> None:
        """Keeps the commits of one batch apart: any of them may be the one that is planned."""
        assembler, replayed = Assembler(topic), False

        def hand_over() -> None:
            if commit := assembler.take():
                add(commit)
                self._arrived.set()

        async with aclosing(self._events.read(topic)) as batches:
            async for records, caught_up in batches:
                start = 0
                if replayed:
                    for end in [i + 1 for i, record in enumerate(records) if record.key == CHECKPOINT_KEY]:
                        assembler.add(records[start:end])
                        hand_over()
                        start = end
                assembler.add(records[start:])
                if replayed := caught_up:
                    hand_over()

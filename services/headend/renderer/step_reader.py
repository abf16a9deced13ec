"""Reads the two topics and gives out their steps. After a failure of the log, it replays them."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

from headend.encryption.key_file import NO_KEY_FILE, KeyFile
from headend.eventlog.log import Batch, EventLog, LogError
from headend.events.commits import Assembler, Commit
from headend.events.topics import ASSIGNMENTS, CHECKPOINT_KEY, CLUSTER_CHANGES
from headend.renderer.decryption import Decryption
from headend.renderer.pairing import Pairing, Step
from headend.tasks.retries import repeat
from headend.tasks.supervision import race

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
# How long a layout waits for a later one that pairs exactly with the settings.
EXACT_PAIR_WAIT_SECONDS = 1.0


class StepReader:
    """Follows the settings and the layouts in `run`, and gives the paired steps to the caller of `step_after`."""

    def __init__(self, events: EventLog, key_file: KeyFile = NO_KEY_FILE) -> None:
        self.decryption = Decryption(events, key_file)
        self._events = events
        self._pairing = Pairing()
        self._arrived = asyncio.Event()
        self.lost = False  # from a failure of the log until a replay has caught up with what is served

    async def run(self) -> None:
        """Reads both topics for ever, and replays them from the start after each failure of the log."""
        await repeat(self._read_both, on=LogError, pause=RETRY_SECONDS, on_error=self._discard_replay)

    async def _read_both(self) -> None:
        pairing = self._pairing
        await race(
            self._read(CLUSTER_CHANGES, self.decryption.read(), pairing.add_settings),
            self._read(ASSIGNMENTS, self._events.read(ASSIGNMENTS), pairing.add_layouts),
        )

    def _discard_replay(self, error: Exception) -> None:
        if not self.lost:
            log.warning("replaying the event log, which failed: %s", error)
        self._pairing, self.lost = Pairing(), True

    async def step_after(self, cluster_id: str, revision: int) -> Step:
        """Waits for the next step after the state being served. It prefers an exact pair, for a short while."""
        now, deadline = asyncio.get_running_loop().time, None
        while True:
            self._arrived.clear()
            step = self._pairing.take(cluster_id, revision)
            if step is None and deadline is not None and now() >= deadline:
                step = self._pairing.take(cluster_id, revision, exact=False)
            if step is not None:
                self.lost = False
                return step
            has_inexact_pair = self._pairing.has_inexact_pair(cluster_id, revision)
            deadline = (deadline or now() + EXACT_PAIR_WAIT_SECONDS) if has_inexact_pair else None
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await self._arrived.wait()

    async def _read(self, topic: str, read: AsyncGenerator[Batch, None], add: Callable[[Commit], None]) -> None:
        """Passes on one topic's commits. After the replay each comes alone, since any may be the planned one."""
        assembler, replayed = Assembler(topic), False

        def emit_commit() -> None:
            if commit := assembler.take():
                add(commit)
                self._arrived.set()

        async with aclosing(read) as batches:
            async for records, caught_up in batches:
                start = 0
                if replayed:
                    for end in [i + 1 for i, record in enumerate(records) if record.key == CHECKPOINT_KEY]:
                        assembler.add(records[start:end])
                        emit_commit()
                        start = end
                assembler.add(records[start:])
                if replayed := caught_up:
                    emit_commit()

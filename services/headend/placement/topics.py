"""Follows the two core topics for as long as the process can, whether it leads or stands by."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Sequence
from contextlib import aclosing, suppress

from headend.eventlog.log import EventLog, Record, Writer
from headend.events.commits import Assembler, Commit, checkpoint_in
from headend.events.topics import ASSIGNMENTS, CHECKPOINT_KEY, CLUSTER_CHANGES, TERM_KEY
from headend.events.validation import is_damaged, may_be_ours, overlay
from headend.tasks.supervision import background
from headend.v1.events_pb2 import Checkpoint

log = logging.getLogger(__name__)

_INPUT_WAIT_SECONDS = 5.0


class Topics:
    """Collects inventory's writes until they are taken, and keeps a copy of the topic of assignments.

    `remembered` is what the topic held when an earlier read lost it. It stands in until something is committed again.
    """

    def __init__(self, events: EventLog, remembered: Commit | None) -> None:
        self._events = events
        self._remembered = remembered
        self._news = asyncio.Event()
        self._replaying = {CLUSTER_CHANGES, ASSIGNMENTS}
        self._inputs = Assembler(CLUSTER_CHANGES)
        self._input_end: Checkpoint | None = None
        self._assignments = Assembler(ASSIGNMENTS)
        self._values: dict[str, bytes | None] = {}
        self._checkpoint: Checkpoint | None = None
        self._own_checkpoint: Checkpoint | None = None  # the last that this process wrote
        self._changed: set[str] | None = None  # keys, since `take_stored`. None stands for all.
        self._term: bytes | None = None  # the last that was read
        self._unconfirmed: dict[str, bytes | None] = {}  # what was appended, and has not been read back yet
        self._damaged: set[str] = set()  # keys whose last record is unreadable
        self._unrepaired: set[str] = set()  # those of them that the scheduler has not been told of
        self._step_requested = False

    async def read_inputs(self) -> None:
        async with aclosing(self._events.read(CLUSTER_CHANGES)) as batches:
            async for batch in batches:
                self._inputs.add(batch.records)
                last = next((record for record in reversed(batch.records) if record.key == CHECKPOINT_KEY), None)
                self._input_end = checkpoint_in(last) or self._input_end
                self._note(CLUSTER_CHANGES, batch.caught_up)

    async def read_assignments(self) -> None:
        async with aclosing(self._events.read(ASSIGNMENTS)) as batches:
            async for batch in batches:
                for key, value, _ in batch.records:
                    self._inspect(key, value)
                self._assignments.add([record for record in batch.records if record.key != TERM_KEY])
                self._note(ASSIGNMENTS, batch.caught_up)

    async def news(self) -> None:
        """Return once both topics are replayed, and something has been read since the last call."""
        await self._news.wait()
        self._news.clear()

    async def catch_up(self, writer: Writer) -> None:
        """Return when all that earlier leaders committed has been read, and what inventory had committed by now.

        Several writes can end in the same checkpoint, so the new leader appends a record that is only its own, and
        waits to read it.
        """
        term = secrets.token_hex(16).encode()
        inputs_read = asyncio.Event()
        async with background(self._catch_up_on_inputs(inputs_read)):
            await writer.append([Record(TERM_KEY, term)])
            await self._until(lambda: self._term == term and not self._replaying)
            await inputs_read.wait()
        self._unconfirmed, self._unrepaired = {}, set(self._damaged)
        self.request_step()

    def take_input(self) -> Commit | None:
        """Return inventory's new writes as one commit, if there are any."""
        return self._inputs.take()

    def take_stored(self) -> tuple[Commit | None, set[str] | None]:
        """Return the whole topic of assignments, and the keys that changed since the last call, or None for all.

        The commit is no copy: it stays as it is only until the next call of this or of a leader's methods.
        """
        self._absorb()
        if self._checkpoint is None:
            return self._remembered, None
        changed, self._changed = self._changed, set()
        return Commit(self._values, self._checkpoint, {}), changed

    def take_lost_keys(self) -> set[str]:
        """Return the keys that the leader must write again, because their records are unreadable."""
        keys, self._unrepaired = self._unrepaired, set()
        if keys:
            log.warning("publishing %d unreadable records of the layout again", len(keys))
        return keys

    @property
    def remembered(self) -> Commit | None:
        """The layout that the topic has lost, for as long as nothing has been committed in its place."""
        return self._remembered

    def worth_remembering(self) -> Commit | None:
        """Return the layout if this process was the last to lead. Publishing an older one would undo moves."""
        self._values = dict(self._values)  # a cancelled standby's thread may still be reading them
        self._absorb()
        if self._checkpoint is None:
            return self._remembered
        own = self._own_checkpoint
        is_own = own and own.cluster_id == self._checkpoint.cluster_id and not _is_before(own, self._checkpoint)
        return Commit(self._values, self._checkpoint, {}) if is_own and self._values else None

    def request_step(self) -> None:
        """Make `step_due` return even if there is no commit."""
        self._step_requested = True
        if not self._replaying:
            self._news.set()

    async def step_due(self, timeout: float | None) -> None:
        """Wait for a reason to step, for `timeout` seconds at most."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while True:
                    await self.news()
                    self._absorb()
                    requested, self._step_requested = self._step_requested, False
                    if self._inputs.has_commit or self._unrepaired or requested:
                        return

    def will_append(self, records: Sequence[Record]) -> None:
        """Note the leader's own records, which need no parsing when they are read back."""
        self._unconfirmed.update({key: value for key, value, _ in records})

    def appended(self, records: Sequence[Record]) -> None:
        """Take in a write that the log has acknowledged, since the topic may be lost before it is read back."""
        *values, end = records
        self._store({key: value for key, value, _ in values})
        self._checkpoint = self._own_checkpoint = checkpoint_in(end)
        self._remembered = self._changed = None

    async def _catch_up_on_inputs(self, done: asyncio.Event) -> None:
        head = checkpoint_in(await self._events.last(CLUSTER_CHANGES))
        with suppress(TimeoutError):  # a restored inventory may have gone back, and a stale revision is never planned
            async with asyncio.timeout(_INPUT_WAIT_SECONDS):
                await self._until(lambda: not _is_before(self._input_end, head))
        done.set()

    def _inspect(self, key: str, value: bytes | None) -> None:
        is_own = key in self._unconfirmed and self._unconfirmed.pop(key) == value
        if key == TERM_KEY:
            self._term = value
        elif not is_own and may_be_ours(key) and is_damaged(ASSIGNMENTS, key, value):
            self._damaged.add(key)
            self._unrepaired.add(key)
        elif self._damaged:
            self._damaged.discard(key)
            self._unrepaired.discard(key)

    def _note(self, topic: str, caught_up: bool) -> None:
        if caught_up:
            self._replaying.discard(topic)
        if not self._replaying:
            self._news.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            await self.news()

    def _absorb(self) -> None:
        if ASSIGNMENTS not in self._replaying and (commit := self._assignments.take()):
            known = self._values.get
            self._store({key: value for key, value in commit.values.items() if known(key) != value}, foreign=True)
            self._checkpoint, self._remembered = commit.checkpoint, None

    def _store(self, values: dict[str, bytes | None], *, foreign: bool = False) -> None:
        if foreign:
            overlay(ASSIGNMENTS, self._values, values)
        else:
            self._values.update(values)
        for key in [key for key, value in values.items() if value is None]:
            del self._values[key]
        if self._changed is not None:
            self._changed.update(values)


def _is_before(read: Checkpoint | None, head: Checkpoint | None) -> bool:
    if head is None or read is None:
        return head is not None
    return read.cluster_id == head.cluster_id and read.revision < head.revision

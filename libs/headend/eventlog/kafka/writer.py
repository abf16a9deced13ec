"""Appends in Kafka transactions, through changes of partition leader and coordinator.

After a failure the writer starts a new producer, which settles the old one's transaction. It then reads the topic to
learn whether that was committed, so nothing is stored twice, and whether another writer came in between.

A transaction begins with a request that names its partition. After an append the writer makes that request ahead, for
the next one. Such a transaction holds no record, so it holds no reader back, and a new writer aborts it like any other.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer, errors

from headend.eventlog.handoff import Handoff, Span
from headend.eventlog.kafka.internals.election import Candidate
from headend.eventlog.kafka.interruptions import Interruptions
from headend.eventlog.kafka.partition import Partition
from headend.eventlog.kafka.records import batches
from headend.eventlog.kafka.topics import Topic
from headend.eventlog.limits import check_sizes
from headend.eventlog.log import DeposedError, LogError, Record
from headend.tasks.supervision import background

# How long a writer waits for Kafka to replace a broker. By default that takes 9 s, and a request from another broker
# to a frozen one can take 30 s to time out.
PATIENCE_SECONDS = 45
_SLOWEST_RECORDS_PER_SECOND = 10_000  # a large append gets that much time on top
# Kafka refuses to begin a transaction for a few milliseconds after a commit, and aiokafka then pauses for 20.
_BEGIN_AFTER_SECONDS = 0.015
_UNUSED_SECONDS = 20  # for a transaction that was begun ahead. Its time-out runs, and would fence this writer
_VISIBLE_POLL_SECONDS = 0.001
_VERIFY_SECONDS = 1


class KafkaWriter:
    """Implements `Writer` with one Kafka transaction for each append."""

    def __init__(self, topic: Topic, candidate: Candidate, compression: str | None) -> None:
        self._topic = topic
        self._candidate = candidate
        self._compression = compression
        self._partition = Partition(topic)
        self._producer: AIOKafkaProducer = None
        self._departures = 0
        self._end = 0  # the offset after what this writer found in the topic, or has appended
        self._restarted = False  # since the last commit, so another writer may have had the topic meanwhile
        self._in_doubt: range | None = None  # the offsets of a transaction whose commit got no answer
        self._marker: int | None = None  # the first offset that the marker of this writer's last commit can have
        self._begun_at: float | None = None  # when the producer began a transaction ahead
        self._appended = asyncio.Event()
        self._handoff = Handoff()  # the topic's, once that is taken
        self._lock = asyncio.Lock()
        self._work = Interruptions()
        self._invalid = asyncio.Event()
        self.reason = ""  # why it has stopped leading

    @property
    def valid(self) -> bool:
        return not self._invalid.is_set()

    async def fence(self) -> None:
        """Take the topic's transactional id. That settles what an earlier writer left open, and shuts it out."""

        async def find_end() -> None:
            self._end, self._restarted = await self._partition.end(), False
            self._check_valid()
            self._handoff = self._partition.handoff
            self._handoff.begin(self._end)

        async with self._lock:
            await self._run(find_end)

    async def append(self, records: Sequence[Record]) -> None:
        records, committed = list(records), False
        check_sizes(records)

        async def store() -> None:
            nonlocal committed
            if not committed and not await self._was_committed():
                await self._transact(records)
            committed = True
            # The broker acknowledges a commit before readers can see it, and a read that begins after an append must.
            await self._until_settled(self._end)

        async with self._lock:
            self._check_valid()
            if records:
                await self._run(store, PATIENCE_SECONDS + len(records) // _SLOWEST_RECORDS_PER_SECOND)
                self._appended.set()

    async def deposed(self) -> None:
        await self._invalid.wait()

    async def begin_ahead(self) -> None:
        """Wait until appends have paused, and begin the transaction of the next one."""

        async def begin() -> None:
            if self._begun_at is None:
                began = time.monotonic()
                await self._producer.begin_transaction()
                # The producer adds the partition for an empty batch too, and then drops the batch.
                await (await self._producer.send_batch(self._producer.create_batch(), self._topic.name, partition=0))
                self._begun_at = began

        await self._appended.wait()
        while self._appended.is_set():
            self._appended.clear()
            await asyncio.sleep(_BEGIN_AFTER_SECONDS)
        if self._lock.locked():  # perhaps by an append, right after which Kafka would refuse
            self._appended.set()
            return
        async with self._lock:
            await self._run(begin)

    async def inspect(self) -> None:
        """Check that the topic has lost nothing, and have a producer ready. An idle writer finds out no other way."""

        async def look() -> None:
            await self._partition.verify()
            await self._partition.start()
            if await self._partition.end() < self._end:
                raise await self._partition.loss()
            if self._begun_at is not None and time.monotonic() - self._begun_at > _UNUSED_SECONDS:
                self._begun_at = None
                await self._producer.abort_transaction()

        async with self._lock:
            await self._run(look)

    def invalidate(self, reason: str) -> None:
        """Make the append under way and every later one fail with this reason, and wake `deposed`."""
        if self.valid:
            self._handoff.finish()
        self.reason = self.reason or reason
        self._invalid.set()
        self._work.interrupt()

    def close(self) -> None:
        self.invalidate(f"this writer no longer leads {self._topic.name}")
        self._discard_producer()
        self._partition.disconnect()

    async def _run(self, step: Callable[[], Awaitable[None]], patience: float | None = None) -> None:
        """Repeat the step until it works. If it cannot, or is cancelled, that is the end of this writer."""

        async def attempt() -> None:
            async with self._connected(), background(self._keep_verifying()):
                await step()

        self._check_valid()
        patience = patience or PATIENCE_SECONDS
        try:
            async with self._work.block(patience):
                await self._topic.brokers.until_answered(attempt)
        except TimeoutError:
            self.invalidate(f"cannot write to {self._topic.name}: Kafka did not answer within {patience} s")
            raise DeposedError(self.reason) from None
        except BaseException as error:
            self.invalidate(str(error) or f"an append to {self._topic.name} was cancelled")
            raise

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        try:
            async with self._partition.connected():  # first, so that a process that cannot write fences no one
                if not self._producer or self._departures != self._topic.brokers.departures:
                    await self._start_producer()
                yield
        except BaseException as error:
            self._discard_producer()
            if isinstance(error, errors.ProducerFenced):
                raise self._taken() from error
            raise

    async def _start_producer(self) -> None:
        self._discard_producer()
        self._departures, self._restarted = self._topic.brokers.departures, True
        await self._candidate.heartbeat()  # one that has lost the election must not fence its successor
        self._producer = await self._topic.clients.producer(self._topic.name, self._compression)
        await self._producer.partitions_for(self._topic.name)
        await self._candidate.heartbeat()  # nor go on, if it lost meanwhile

    def _discard_producer(self) -> None:
        self._topic.clients.discard(self._producer)
        self._producer = self._begun_at = None

    async def _transact(self, records: Sequence[Record]) -> None:
        if self._begun_at is None:
            await self._producer.begin_transaction()
        self._begun_at = None
        first, end, sent_at = None, self._end, time.time()
        for batch in batches(records, self._producer.create_batch):
            count = batch.record_count()
            # Each is awaited, because a transaction commits even if one of its batches was refused.
            offset = (await (await self._producer.send_batch(batch, self._topic.name, partition=0))).offset
            if offset < end:
                raise await self._partition.loss()
            first, end = offset if first is None else first, offset + count
        assert first is not None
        if self._restarted and await self._partition.between(self._end, first):
            raise self._taken()
        # Before the commit: a lone append in a recreated copy of the topic would pass for the whole state.
        await self._partition.verify()
        self._restarted, self._in_doubt = False, range(first, end)
        await self._producer.commit_transaction()
        if end - first == len(records):
            # The last commit's marker precedes these records. If there is room for just one offset, that is it.
            self._note_commit(Span(first - 1 if self._marker == first - 1 else first, end, records, sent_at))
        else:
            self._note_commit(Span(end, end, ()))  # another program wrote among them, so readers must fetch

    def _note_commit(self, span: Span) -> None:
        self._end = self._marker = span.end
        self._in_doubt = None
        self._handoff.put(span)

    async def _was_committed(self) -> bool:
        """Whether an earlier try of this append got through."""
        if not (offsets := self._in_doubt):
            return False
        await self._until_settled(offsets.stop)
        if committed := bool(await self._partition.between(offsets.stop - 1, offsets.stop)):
            self._note_commit(Span(offsets.stop, offsets.stop, ()))
        self._in_doubt = None
        return committed

    async def _until_settled(self, offset: int) -> None:
        """Wait for the marker that ends a transaction whose records end at this offset."""
        while True:  # nothing announces it, and it is never there at once
            await asyncio.sleep(_VISIBLE_POLL_SECONDS)
            if await self._partition.end() > offset:
                return

    async def _keep_verifying(self) -> None:
        """The clients would retry for ever on a topic that is gone."""
        while True:
            await asyncio.sleep(_VERIFY_SECONDS)
            await self._partition.verify()

    def _check_valid(self) -> None:
        if not self.valid:
            raise DeposedError(self.reason)

    def _taken(self) -> LogError:
        return DeposedError(f"another writer has taken {self._topic.name}")

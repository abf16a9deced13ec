"""Appends in Kafka transactions.

The first failure of any kind invalidates the writer, so nothing is ever sent twice.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from aiokafka import errors
from aiokafka.client import CoordinationType
from aiokafka.protocol.transaction import AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest

from headend.eventlog.kafka.brokers import (
    FAILURES,
    NO_CONNECTION,
    REQUEST_SECONDS,
    Brokers,
    Connection,
    check,
    describe,
)
from headend.eventlog.kafka.election import HEARTBEAT_SECONDS, Candidate
from headend.eventlog.kafka.partition import Partition, open_partition
from headend.eventlog.kafka.records import Encoder
from headend.eventlog.limits import check_sizes
from headend.eventlog.log import DeposedError, LogError, Record
from headend.tasks.retries import retry
from headend.tasks.supervision import background, supervise

_TRANSACTION_MS = 120_000
_INSPECT_SECONDS = 1.0


class KafkaWriter:
    """Implements `Writer` with one Kafka transaction for each append."""

    def __init__(self, brokers: Brokers, partition: Partition, coordinator: Connection) -> None:
        self._brokers = brokers
        self._partition = partition
        self._coordinator = coordinator
        self._lock = asyncio.Lock()
        self._invalid = asyncio.Event()
        self._reason = ""

    async def fence(self) -> None:
        """Take the topic's transactional id. That settles what an earlier writer left open, and shuts it out."""
        topic = self._partition.topic
        granted = await self._coordinator.send(InitProducerIdRequest(topic, _TRANSACTION_MS))
        check(granted.error_code)
        self._producer = (topic, granted.producer_id, granted.producer_epoch)
        self._encoder = Encoder(granted.producer_id, granted.producer_epoch)
        self._end = await self._partition.end()

    async def append(self, records: Sequence[Record]) -> None:
        check_sizes(records)
        async with self._lock:
            if self._invalid.is_set():
                raise DeposedError(self._reason)
            if records:
                with self._invalidating_on_failure():
                    await self._transact(records)

    async def deposed(self) -> None:
        await self._invalid.wait()

    def invalidate(self, reason: str) -> None:
        """Make every later append fail with this reason, and wake `deposed`."""
        self._reason = self._reason or reason
        self._invalid.set()

    async def keep_checking(self, inspect: Callable[[], Awaitable[None]], interval: float) -> None:
        """Run a check at each interval, and invalidate the writer if it fails.

        An idle writer finds out no other way.
        """
        with suppress(LogError):
            while not self._invalid.is_set():
                await asyncio.sleep(interval)
                with self._invalidating_on_failure():
                    await inspect()

    async def inspect_topic(self) -> None:
        async with self._lock:
            await self._partition.fetch(self._end, wait=0)
            await self._partition.verify()

    async def _transact(self, records: Sequence[Record]) -> None:
        await self._begin()
        for batch, count in self._encoder.batches(records):
            offset = await self._partition.produce(self._partition.topic, batch)
            if offset < self._end:
                raise self._partition.cut_short()
            self._end = offset + count
        # Before the commit: a lone append in a recreated copy of the topic would pass for the whole state.
        await self._partition.verify()
        check((await self._coordinator.send(EndTxnRequest(*self._producer, True))).error_code)
        # The broker acknowledges a commit before readers can see it, and a read that begins after an append must.
        async with asyncio.timeout(REQUEST_SECONDS):
            while (end := (await self._partition.fetch(self._end, wait=1)).end) <= self._end:
                pass
        self._end = end

    async def _begin(self) -> None:
        request = AddPartitionsToTxnRequest(*self._producer, [(self._partition.topic, [0])])

        async def add_partition() -> None:
            [(_, [(_, error_code)])] = (await self._coordinator.send(request)).errors
            check(error_code)

        async with asyncio.timeout(REQUEST_SECONDS):
            await retry(add_partition, on=errors.ConcurrentTransactions, pause=0.001)

    @contextmanager
    def _invalidating_on_failure(self) -> Iterator[None]:
        topic = self._partition.topic
        try:
            yield
        except errors.InvalidProducerEpoch as error:
            self.invalidate(f"another writer has taken {topic}")
            raise DeposedError(self._reason) from error
        except FAILURES as error:
            if isinstance(error, NO_CONNECTION):
                self._brokers.failed(error)
            self.invalidate(f"cannot write to {topic}: {describe(error)}")
            raise LogError(self._reason) from error
        except BaseException as error:
            self.invalidate(describe(error))
            raise


@asynccontextmanager
async def take_topic(brokers: Brokers, topic: str, candidate: Candidate) -> AsyncIterator[KafkaWriter]:
    """One attempt to win the election and fence the earlier writers."""
    async with brokers.coordinator(candidate.group, CoordinationType.GROUP) as group:
        await candidate.win(group)
        async with (
            open_partition(brokers, topic) as partition,
            brokers.coordinator(topic, CoordinationType.TRANSACTION) as transactions,
        ):
            writer = KafkaWriter(brokers, partition, transactions)
            await writer.fence()
            try:
                # A pause since the election may have cost the lead, and then this writer must not start.
                await candidate.heartbeat(group)
            except DeposedError as error:
                raise _LostElectionError(describe(error)) from error
            heartbeats = partial(writer.keep_checking, partial(candidate.heartbeat, group), HEARTBEAT_SECONDS)
            inspections = partial(writer.keep_checking, writer.inspect_topic, _INSPECT_SECONDS)
            async with background(
                supervise(f"keeping the lead of {topic}", heartbeats), supervise(f"inspecting {topic}", inspections)
            ):
                try:
                    yield writer
                finally:
                    writer.invalidate(f"this writer no longer leads {topic}")


class _LostElectionError(errors.KafkaError):  # type: ignore[misc]
    """The lead was lost between the election and the fencing, so the attempt starts over."""

    retriable = True

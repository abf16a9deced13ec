"""Reading a topic's one partition, and noticing when the topic has lost records."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition, errors

from headend.eventlog.handoff import Handoff
from headend.eventlog.kafka.internals.metadata import Metadata, TopicMetadata
from headend.eventlog.kafka.topics import Topic, ensure_topic
from headend.eventlog.log import LogError

_POLL_RECORDS = 10_000
# A poll that finds only markers or aborted records moves on, but does not return before its time is up.
SHORT_POLL_SECONDS = 0.01


class Partition:
    """Stays with the topic that it first found, and raises LogError once that is lost.

    Its methods are called under `connected`. After any other error they may be called again.
    """

    def __init__(self, topic: Topic, fetch_wait: float = SHORT_POLL_SECONDS) -> None:
        self._topic = topic
        self._fetch_wait = fetch_wait
        self._key = TopicPartition(topic.name, 0)
        self._known: TopicMetadata | None = None
        self._start: int | None = None
        self._consumer: AIOKafkaConsumer = None
        self._departures = 0

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Creates a topic that is missing at the first use."""
        try:
            if not self._consumer or self._departures != self._topic.brokers.departures:
                await self._connect()
            yield
        except BaseException:
            self.disconnect()
            raise

    def disconnect(self) -> None:
        self._topic.clients.discard(self._consumer)
        self._consumer = None

    @property
    def handoff(self) -> Handoff:
        """That of the topic which it found. It must have been connected."""
        assert self._known
        return self._topic.handoffs[self._topic.name, self._known.id]

    def pause(self) -> None:
        """Fetch nothing ahead until the next poll. It need not be connected."""
        if self._consumer and not self._consumer.paused():
            self._consumer.pause(self._key)

    async def start(self) -> int:
        """The first offset. Only retention moves it, so on a compacted topic that is a loss."""
        start = int((await self._consumer.beginning_offsets([self._key]))[self._key])
        if self._topic.compacted and self._start not in (None, start):
            raise await self.loss()
        self._start = start
        return start

    async def end(self) -> int:
        """Where committed records end."""
        return int((await self._consumer.end_offsets([self._key]))[self._key])

    async def poll(self, position: int, wait: float) -> tuple[list[ConsumerRecord], int]:
        """Some committed records, and the position after them. Call `verify` before trusting them."""
        if await self._consumer.position(self._key) != position:
            self._consumer.seek(self._key, position)
        if self._consumer.paused():
            self._consumer.resume(self._key)
        try:
            polled = await self._consumer.getmany(timeout_ms=wait * 1000, max_records=_POLL_RECORDS)
        except errors.OffsetOutOfRangeError:
            raise await self.loss() from None
        return polled.get(self._key, []), await self._consumer.position(self._key)

    def is_at_end(self, position: int) -> bool:
        """Whether the last fetch knew of no committed record from this position on."""
        end = self._consumer.last_stable_offset(self._key)
        return end is not None and position >= end

    async def between(self, position: int, end: int) -> list[ConsumerRecord]:
        """The committed records in a range of offsets, less any that retention has removed."""
        found: list[ConsumerRecord] = []
        position = max(position, await self.start())
        while position < end:
            records, position = await self.poll(position, SHORT_POLL_SECONDS)
            found += [record for record in records if record.offset < end]
            await self.verify()
        self.pause()
        return found

    async def verify(self) -> None:
        """Raise LogError if the topic was deleted, or deleted and made again. Its leader is the first to know."""
        if not self._known or not self._known.leader:
            raise errors.LeaderNotAvailableError(self._topic.name)
        self._learn(await self._topic.brokers.metadata_from(self._known.leader, self._topic.name))

    async def loss(self) -> LogError:
        """The error for offsets that have gone."""
        await self.verify()
        return LogError(f"the topic {self._topic.name} has lost records")

    async def _connect(self) -> None:
        self.disconnect()
        self._departures = self._topic.brokers.departures
        if self._start is None:
            self._known = None  # nothing was read from it
            await ensure_topic(self._topic)
        self._learn(await self._topic.brokers.metadata(self._topic.name))
        await self.verify()
        self._consumer = await self._topic.clients.consumer(self._key, self._fetch_wait)
        await self.start()

    def _learn(self, metadata: Metadata) -> None:
        name, found, known = self._topic.name, metadata.topic, self._known
        if self._start is not None and known and (not found or found.id != known.id):
            raise LogError(f"the topic {name} was deleted{' and made again' if found else ''}")
        if not found:
            raise errors.UnknownTopicOrPartitionError(name)  # this broker has yet to hear of it
        if found.partitions != 1:
            raise LogError(f"the topic {name} has {found.partitions} partitions; it must have one, to keep one order")
        if not known or found.leader_epoch >= known.leader_epoch:
            self._known = found

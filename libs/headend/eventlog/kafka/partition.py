"""A topic's one partition, on a connection to the broker that leads it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.protocol.produce import ProduceRequest

from headend.eventlog.kafka.brokers import REQUEST_SECONDS, Brokers, Connection, check
from headend.eventlog.kafka.metadata import TopicMetadataRequest
from headend.eventlog.kafka.records import committed
from headend.eventlog.log import LogError, Record

# Compaction leaves this much recent history whole, so a reader less far behind sees every append as it was made.
UNCOMPACTED_SECONDS = 3600

_SETTINGS = {
    "cleanup.policy": "compact",
    "compression.type": "producer",
    "min.compaction.lag.ms": UNCOMPACTED_SECONDS * 1000,
    "delete.retention.ms": 24 * 3600 * 1000,
    "segment.bytes": 64 << 20,
    "segment.ms": 6 * 3600 * 1000,
    "max.message.bytes": 2 << 20,
}
_UNCOMPACTED_SETTINGS = {"cleanup.policy": "delete", "retention.ms": 7 * 86_400_000, "max.message.bytes": 2 << 20}
_BROKER_WAIT_MS = (REQUEST_SECONDS - 2) * 1000
_FETCH_BYTES = 1 << 20
_BROKER_DEFAULT = -1
_READ_COMMITTED = 1
_ALL_REPLICAS = -1
_CLIENT = -1
_LATEST, _EARLIEST = -1, -2


class Identity(NamedTuple):
    """Identifies a topic's content. It stays the same until the topic loses records to anything but compaction."""

    topic_id: tuple[int, int]
    start: int


class Fetched(NamedTuple):
    """The committed records of one fetch."""

    records: list[Record]
    position: int  # where the next fetch starts
    end: int  # where committed records end


class Partition:
    """Fetches from and produces to a topic's one partition, and notices when the topic has lost records."""

    def __init__(self, connection: Connection, topic: str, identity: Identity) -> None:
        self._connection = connection
        self.topic = topic
        self.identity = identity

    async def end(self) -> int:
        return await _offset(self._connection, self.topic, _LATEST)

    async def fetch(self, position: int, wait: float) -> Fetched:
        """Fetch from a position. Call `verify` afterwards, since the topic may have been deleted and made again."""
        wanted = [(self.topic, [(0, position, _FETCH_BYTES)])]
        response = await self._connection.send(FetchRequest(int(wait * 1000), 1, _FETCH_BYTES, _READ_COMMITTED, wanted))
        check(response.error_code)
        _, error_code, _, end, start, aborted, _, data = _only(response)
        if error_code == errors.OffsetOutOfRangeError.errno:
            raise self.cut_short()
        check(error_code)
        if start != self.identity.start:
            raise self.cut_short()
        return Fetched(*committed(data or b"", aborted or (), position), end)

    async def produce(self, transactional_id: str, batch: bytes) -> int:
        """Returns the offset of the batch's first record."""
        request = ProduceRequest(transactional_id, _ALL_REPLICAS, _BROKER_WAIT_MS, [(self.topic, [(0, batch)])])
        _, error_code, offset, _, start, *_ = _only(await self._connection.send(request))
        check(error_code)
        if start != self.identity.start:
            raise self.cut_short()
        return int(offset)

    async def verify(self) -> None:
        """Raise LogError if the topic was deleted, or deleted and made again."""
        await _locate(self._connection, self.topic, self.identity)

    def cut_short(self) -> LogError:
        return LogError(f"the topic {self.topic} has lost records")


@asynccontextmanager
async def open_partition(brokers: Brokers, topic: str, known: Identity | None = None) -> AsyncIterator[Partition]:
    """Connect to the partition's leader.

    A missing topic is created, unless it is `known` from before: then its loss is a LogError.
    """
    async with brokers.connect() as connection:
        try:
            topic_id, leader = await _locate(connection, topic, known)
        except errors.UnknownTopicOrPartitionError:
            await _create(connection, topic, topic in brokers.uncompacted)
            topic_id, leader = await _locate(connection, topic, known)
    async with brokers.connect(leader) as connection:
        yield Partition(connection, topic, known or Identity(topic_id, await _offset(connection, topic, _EARLIEST)))


async def ensure_topic(brokers: Brokers, topic: str) -> None:
    """Creates it if it is missing, and asks nothing of one that is there."""
    async with brokers.connect() as connection:
        error_code = (await connection.send(TopicMetadataRequest(topic))).topics[0][0]
        if error_code == errors.UnknownTopicOrPartitionError.errno:
            await _create(connection, topic, topic in brokers.uncompacted)
        else:
            check(error_code)


async def _locate(
    connection: Connection, topic: str, known: Identity | None
) -> tuple[tuple[int, int], tuple[str, int]]:
    """The topic's id and its leader's address."""
    response = await connection.send(TopicMetadataRequest(topic))
    error_code, _, topic_id, _, partitions, *_ = response.topics[0]
    if known and error_code == errors.UnknownTopicOrPartitionError.errno:
        raise LogError(f"the topic {topic} was deleted")
    check(error_code)
    if known and topic_id != known.topic_id:
        raise LogError(f"the topic {topic} was deleted and made again")
    if len(partitions) != 1:
        raise LogError(f"the topic {topic} has {len(partitions)} partitions; it must have one, to keep one order")
    for node_id, host, port, *_ in response.brokers:
        if node_id == partitions[0][2]:
            return topic_id, (host, port)
    raise errors.LeaderNotAvailableError(topic)


async def _create(connection: Connection, topic: str, uncompacted: bool) -> None:
    settings = [(name, str(value)) for name, value in (_UNCOMPACTED_SETTINGS if uncompacted else _SETTINGS).items()]
    request = CreateTopicsRequest([(topic, 1, _BROKER_DEFAULT, [], settings)], _BROKER_WAIT_MS, validate_only=False)
    _, error_code, message = (await connection.send(request)).topic_errors[0]
    if error_code not in (0, errors.TopicAlreadyExistsError.errno):
        raise errors.for_code(error_code)(message)


async def _offset(connection: Connection, topic: str, which: int) -> int:
    response = await connection.send(OffsetRequest(_CLIENT, _READ_COMMITTED, [(topic, [(0, which)])]))
    _, error_code, _, offset, *_ = _only(response)
    check(error_code)
    return int(offset)


def _only(response: Any) -> Any:
    [(_, [partition])] = response.topics
    return partition

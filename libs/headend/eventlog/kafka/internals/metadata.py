"""Version 10 of Kafka's Metadata request, which aiokafka lacks.

It is the first with topic ids, which tell a topic from a later one of the same name.
"""

from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema

from headend.eventlog.kafka.internals.connections import Address, Connection, check

_TEXT = CompactString("utf-8")
_UUID = Schema(("high", Int64), ("low", Int64))
_BROKERS = CompactArray(("node_id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), tagged_fields=())
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    ("partition", Int32),
    ("leader", Int32),
    ("leader_epoch", Int32),
    ("replicas", CompactArray(Int32)),
    ("in_sync_replicas", CompactArray(Int32)),
    ("offline_replicas", CompactArray(Int32)),
    tagged_fields=(),
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("name", _TEXT),
    ("id", _UUID),
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("authorized_operations", Int32),
    tagged_fields=(),
)


class _Response(Response):  # type: ignore[misc]
    """The answer to `_Request`."""

    API_KEY = 3
    API_VERSION = 10
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("brokers", _BROKERS),
        ("cluster_id", _TEXT),
        ("controller_id", Int32),
        ("topics", _TOPICS),
        ("authorized_operations", Int32),
        tagged_fields=(),
    )


class _Request(RequestStruct):  # type: ignore[misc]
    """Asks for the brokers, and for at most one topic, without creating it."""

    API_KEY = 3
    API_VERSION = 10
    RESPONSE_TYPE = _Response
    SCHEMA = Schema(
        ("topics", CompactArray(("id", _UUID), ("name", _TEXT), tagged_fields=())),
        ("allow_auto_topic_creation", Boolean),
        ("include_cluster_authorized_operations", Boolean),
        ("include_topic_authorized_operations", Boolean),
        tagged_fields=(),
    )

    def __init__(self, topic: str | None) -> None:
        super().__init__([] if topic is None else [((0, 0), topic)], False, False, False)

    def prepare(self, versions: Any) -> "_Request":
        return self


class TopicMetadata(NamedTuple):
    """A topic, and its first partition."""

    id: tuple[int, int]
    partitions: int
    leader: Address | None
    leader_epoch: int
    replicas: int


class Metadata(NamedTuple):
    """What one broker knows."""

    brokers: frozenset[Address]  # those that the controller takes to be alive
    topic: TopicMetadata | None  # None if it does not exist, or none was asked for


async def request_metadata(connection: Connection, topic: str | None) -> Metadata:
    response = await connection.send(_Request(topic))
    brokers = {node_id: (host, port) for node_id, host, port, *_ in response.brokers}
    found = None
    for error_code, _, topic_id, _, partitions, *_ in response.topics:
        if error_code != errors.UnknownTopicOrPartitionError.errno:
            check(error_code)
            _, _, leader, epoch, replicas, *_ = partitions[0]
            found = TopicMetadata(tuple(topic_id), len(partitions), brokers.get(leader), epoch, len(replicas))
    return Metadata(frozenset(brokers.values()), found)

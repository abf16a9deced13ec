"""Creating topics, with their settings and replicas."""

import logging
from collections import defaultdict
from typing import NamedTuple

from aiokafka import errors
from aiokafka.admin import NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headend.eventlog.handoff import Handoff
from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.clients import Clients

# Compaction leaves this much recent history whole, so a reader less far behind sees every append as it was made.
UNCOMPACTED_SECONDS = 3600

_COMPACTED = {
    "cleanup.policy": "compact",
    "compression.type": "producer",
    "min.compaction.lag.ms": UNCOMPACTED_SECONDS * 1000,
    "delete.retention.ms": 24 * 3600 * 1000,
    "segment.bytes": 64 << 20,
    "segment.ms": 6 * 3600 * 1000,
    "max.message.bytes": 2 << 20,
}
_UNCOMPACTED = {"cleanup.policy": "delete", "retention.ms": 7 * 86_400_000, "max.message.bytes": 2 << 20}
# A write is then on two brokers before it is acknowledged, and one broker may be away.
_REPLICAS, _IN_SYNC = 3, 2
_REPLICATED = {"min.insync.replicas": _IN_SYNC, "unclean.leader.election.enable": "false"}
_BROKER_DEFAULT = -1

log = logging.getLogger("headend.eventlog")

# By name and id: a topic that is made again reuses offsets, and some brokers give every topic the id 0.
Handoffs = defaultdict[tuple[str, tuple[int, int]], Handoff]


class Topic(NamedTuple):
    """A topic, and the way to its brokers."""

    name: str
    compacted: bool
    brokers: Brokers
    clients: Clients
    handoffs: Handoffs


async def ensure_topic(topic: Topic) -> None:
    """Create it if it is missing. A cluster that refuses three replicas decides their number itself."""
    if (await topic.brokers.metadata(topic.name)).topic:
        return
    settings = _COMPACTED if topic.compacted else _UNCOMPACTED
    async with topic.clients.admin() as admin:

        async def create(replicas: int, wanted: dict[str, object]) -> None:
            assignments: dict[int, list[int]] | None = {} if replicas == _BROKER_DEFAULT else None
            new = NewTopic(topic.name, 1, replicas, assignments, {name: str(value) for name, value in wanted.items()})
            _, error_code, message = (await admin.create_topics([new])).topic_errors[0]
            if error_code not in (0, errors.TopicAlreadyExistsError.errno):
                raise errors.for_code(error_code)(message)

        try:
            await create(_REPLICAS, settings | _REPLICATED)
        except (errors.InvalidReplicationFactorError, errors.PolicyViolationError):
            await create(_BROKER_DEFAULT, settings)


async def warn_of_weak_replication(topic: Topic) -> None:
    """For a topic that was made by hand, by an earlier release, or before the cluster had three brokers."""
    brokers, found = await topic.brokers.metadata(topic.name)
    if not found or len(brokers) < _REPLICAS:
        return
    async with topic.clients.admin() as admin:
        asked = ConfigResource(ConfigResourceType.TOPIC, topic.name, {"min.insync.replicas": None})
        [described] = await admin.describe_configs([asked])
    for _, in_sync, *_ in described.resources[0][4]:  # none, if the login may not see the settings
        if not _IN_SYNC <= int(in_sync) < found.replicas:
            log.warning(
                "the topic %s has a replication factor of %d and min.insync.replicas=%s, so one broker's failure can"
                " stop it or lose writes: give it 3 and 2",
                *(topic.name, found.replicas, in_sync),
            )

"""Deleting the start of a compacted topic now, where compaction would take hours or days."""

import asyncio
from collections.abc import Callable, Mapping

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headend.eventlog.kafka.partition import Partition
from headend.eventlog.kafka.records import has_undecodable_header, record_of
from headend.eventlog.kafka.topics import Topic
from headend.eventlog.log import Record
from headend.tasks.retries import retry

# Kafka deletes records only under the policy `delete`. With no limit of age or size, it deletes none by itself.
_DELETABLE = {"cleanup.policy": "compact,delete", "retention.ms": "-1", "retention.bytes": "-1"}
_SET_ON_TOPIC = 1  # the source of a setting
_OFFSETS_AT_ONCE = 20_000
_SPREAD_SECONDS = 10  # for a changed setting to reach the partition's leader


async def erase(topic: Topic, unwanted: Callable[[Record], bool]) -> int:
    """Delete the records before the first that is its key's last value, if any is unwanted. Return how many stay."""
    needed: dict[str, int] = {}
    found: list[int] = []
    partition = Partition(topic)
    try:
        async with partition.connected():
            start, end = await partition.start(), await partition.end()
            for position in range(start, end, _OFFSETS_AT_ONCE):
                for stored in await partition.between(position, min(end, position + _OFFSETS_AT_ONCE)):
                    if has_undecodable_header(stored):
                        continue
                    if (record := record_of(stored)).value is None:
                        needed.pop(record.key, None)
                    else:
                        needed[record.key] = stored.offset
                    if unwanted(record):
                        found.append(stored.offset)
    finally:
        partition.disconnect()
    first_needed = min(needed.values(), default=start)
    if found and found[0] < first_needed:
        async with topic.clients.admin() as admin:
            await _delete_before(admin, topic.name, first_needed)
    return sum(offset >= first_needed for offset in found)


async def _delete_before(admin: AIOKafkaAdminClient, name: str, offset: int) -> None:
    [described] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
    code, message, _, _, entries = described.resources[0]
    if code:
        raise errors.for_code(code)(message)
    settings = {setting: value for setting, value, _, source, *_ in entries if source == _SET_ON_TOPIC}
    try:
        await _configure(admin, name, settings | _DELETABLE)
        await retry(
            lambda: admin.delete_records({TopicPartition(name, 0): RecordsToDelete(offset)}),
            on=errors.PolicyViolationError,
            pause=0.1,
            give_up_after=_SPREAD_SECONDS,
        )
    finally:
        async with asyncio.timeout(_SPREAD_SECONDS):
            await _configure(admin, name, settings)


async def _configure(admin: AIOKafkaAdminClient, name: str, settings: Mapping[str, str]) -> None:
    """Replaces all of the topic's own settings."""
    [answer] = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, dict(settings))])
    code, message, *_ = answer.resources[0]
    if code:
        raise errors.for_code(code)(message)

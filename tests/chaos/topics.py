"""Reads the topics whole after a run, with aiokafka's plain consumer and none of Headend's own reader.

Nothing has been compacted by then: Kafka leaves a topic's newest segment alone, and that lasts for six hours.
"""

import json
import struct

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from headend.events.topics import ASSIGNMENTS, CHECKPOINT_KEY, CLUSTER_CHANGES, OPERATION_RESPONSES
from headend.v1.events_pb2 import Checkpoint
from tests.chaos.history import Commit

LONGEST_RUN = 5 * 3600
# Of a record batch's header: its first offset, its length after that field, its last offset's distance from the first,
# and its producer's id and epoch.
_BATCH = struct.Struct(">qi11xi16xqh")
_LENGTH_ENDS = 12


async def read_topics(brokers, history):
    history.plans = await _commits(brokers, ASSIGNMENTS)  # first, so that every revision in it is in the other
    history.changes = await _commits(brokers, CLUSTER_CHANGES)
    responses = await _committed(brokers, OPERATION_RESPONSES)
    history.responses = [(record.key.decode(), json.loads(record.value)["type"]) for record in responses]


async def _committed(brokers, topic):
    consumer = AIOKafkaConsumer(
        bootstrap_servers=brokers.address_for(), isolation_level="read_committed", auto_offset_reset="earliest"
    )
    async with consumer:
        consumer.assign([partition := TopicPartition(topic, 0)])
        end, records = (await consumer.end_offsets([partition]))[partition], []
        while await consumer.position(partition) < end:
            records += (await consumer.getmany(timeout_ms=200)).get(partition, [])
    return records


async def _commits(brokers, topic):
    records = await _committed(brokers, topic)
    writers, commits, values = await _writers(brokers, topic), [], {}
    for record in records:
        if (key := record.key.decode()) == CHECKPOINT_KEY:
            commits.append(Commit(Checkpoint.FromString(record.value).revision, writers[record.offset], values))
            values = {}
        else:
            values[key] = record.value
    return commits


async def _writers(brokers, topic):
    """The producer of each offset. No consumer tells it, so it comes from the files of the partition's leader."""
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers.address_for())
    try:
        await admin.start()
        [described] = await admin.describe_topics([topic])
    finally:
        await admin.close()
    leader, writers = brokers.nodes[described["partitions"][0]["leader"] - 1], {}
    for file in (leader.folder / "data" / f"{topic}-0").glob("*.log"):
        data, position = file.read_bytes(), 0
        while position + _BATCH.size <= len(data):
            first, length, distance, *producer = _BATCH.unpack_from(data, position)
            writers |= dict.fromkeys(range(first, first + distance + 1), tuple(producer))
            position += _LENGTH_ENDS + length
    return writers

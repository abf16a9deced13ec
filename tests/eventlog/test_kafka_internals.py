"""What `headend.eventlog.kafka.internals` is for, and the rule that keeps it apart.

Topic ids and emptied markers are in `test_kafka.py`, and the causes of a failed login in `test_kafka_security.py`.
"""

import ast
import asyncio
import subprocess
import sys
from contextlib import nullcontext

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import InconsistentGroupProtocolError, UnknownTopicOrPartitionError
from aiokafka.protocol.metadata import MetadataRequest

from headend.eventlog.kafka.brokers import Brokers
from headend.eventlog.kafka.clients import Clients
from headend.eventlog.kafka.internals.corrections import corrected
from headend.eventlog.log import Record
from tests.eventlog.owner import TOPIC, replay
from tests.support.garbage import append_latin1_header
from tests.support.kafka import running_kafka
from tests.support.programs import ROOT

KAFKA = "libs/headend/eventlog/kafka"


@pytest.mark.parametrize(("file", "allowed"), [(f"{KAFKA}/internals/new.py", True), (f"{KAFKA}/new.py", False)])
def test_only_the_internals_may_import_the_private_layer(file, allowed):
    command = [sys.executable, "-m", "ruff", "check", "--ignore=F401", "--stdin-filename", file]
    code = "from aiokafka.protocol.fetch import FetchRequest\n"
    assert (
        "TID251" not in subprocess.run(command, input=code, cwd=ROOT, capture_output=True, text=True).stdout
    ) is allowed


def test_only_the_internals_touch_another_objects_private_attribute():
    found = {
        file.parent.name
        for file in (ROOT / KAFKA).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__")
        if ast.unparse(node.value) != "self"
    }
    assert found == {"internals"}


async def test_the_election_is_that_of_the_first_release_which_a_consumer_cannot_join(log, kafka, admin, name):
    async with log.lead(TOPIC):
        [described] = await admin.describe_consumer_groups([name])
        _, _, _, protocol_type, protocol, [member], *_ = described.groups[0]
        assert (protocol_type, protocol, member[-1]) == ("headend-writer-v1", "headend-writer-v1", b"leads")
        consumer = AIOKafkaConsumer(name, bootstrap_servers=kafka.address, group_id=name)
        with pytest.raises(InconsistentGroupProtocolError):
            await consumer.start()
        with pytest.raises(InconsistentGroupProtocolError):
            await consumer.getmany()
        await consumer.stop()


@pytest.mark.parametrize("codec", range(5))
async def test_a_header_name_that_is_not_utf8_hides_no_other_record_of_its_batch(log, kafka, name, codec):
    await log.ensure(TOPIC)
    await append_latin1_header(kafka.address, name, [b"x" * 500], [b"", b"y"], codec)
    headers = {"name": "text", "empty": ""}
    assert await replay(log) == [Record("k", b"x" * 500), Record("k", b"", headers), Record("k", b"y", headers)]
    async with AIOKafkaConsumer(name, bootstrap_servers=kafka.address, auto_offset_reset="earliest") as uncorrected:
        with pytest.raises(UnicodeDecodeError):
            await uncorrected.getmany(timeout_ms=30_000)


@pytest.mark.long
async def test_our_clients_create_no_topic_by_asking_for_it_and_a_producer_stops_with_its_broker_frozen():
    with running_kafka(local=True, settings={"auto.create.topics.enable": "true"}) as kafka:
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as uncorrected:
            assert await uncorrected.partitions_for("made-by-asking") == {0}
        tasks = asyncio.all_tasks()
        clients = Clients(Brokers(kafka.address))
        await clients.consumer(TopicPartition("missing", 0), fetch_wait=0.1)
        producer = await clients.producer("made-by-asking", None)
        with pytest.raises(UnknownTopicOrPartitionError):
            await producer.partitions_for("missing")

        await producer.begin_transaction()
        await producer.send_and_wait("made-by-asking", b"delivered")
        kafka.freeze()
        await producer.send("made-by-asking", b"undeliverable")
        await clients.close()
        await asyncio.sleep(0)
        assert asyncio.all_tasks() == tasks


@pytest.mark.parametrize(("context", "left_open"), [(corrected, False), (nullcontext, True)])
async def test_a_cancelled_start_leaves_no_connection_open(kafka, monkeypatch, context, left_open):
    send, asked = AIOKafkaConnection.send, []

    def cancelling(connection, request, **options):
        if isinstance(request, MetadataRequest):
            asked.append(connection)
            raise asyncio.CancelledError
        return send(connection, request, **options)

    monkeypatch.setattr(AIOKafkaConnection, "send", cancelling)
    consumer = AIOKafkaConsumer(bootstrap_servers=kafka.address)
    with pytest.raises(asyncio.CancelledError), context():
        await consumer.start()
    await consumer.stop()
    assert [connection.connected() for connection in asked] == [left_open]
    await asked[0].close()

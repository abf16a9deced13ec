"""What a writer goes on through, on one broker."""

import asyncio
import socket
from contextlib import aclosing, suppress

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.fetch import FetchRequest

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.log import DeposedError, LogError, Record
from tests.eventlog.owner import TOPIC, read_until, replay, write
from tests.support.kafka import running_kafka
from tests.support.ports import free_port
from tests.support.waiting import eventually

A, B, C = Record("a", b"1"), Record("b", b"2"), Record("c", b"3")


async def test_a_bootstrap_host_that_never_answers_stops_no_one_and_fences_no_one_twice(
    kafka, kafka_prefix, monkeypatch
):
    start, fences = AIOKafkaProducer.start, []
    monkeypatch.setattr(AIOKafkaProducer, "start", lambda producer: fences.append(1) or start(producer))
    with socket.create_server(("127.0.0.1", port := free_port())):
        log = KafkaLog(f"127.0.0.1:{port},{kafka.address}", prefix=kafka_prefix)
        await write(log, [A], [B])
        assert await replay(log) == [A, B]
        assert (fences, log.reachable) == ([1], True)
        await log.close()


@pytest.mark.long
async def test_the_first_write_after_the_broker_has_closed_idle_connections_is_stored():
    with running_kafka(local=True, settings={"connections.max.idle.ms": "1500"}) as kafka:
        log = KafkaLog(kafka.address)
        async with log.lead(TOPIC) as writer:
            for record in (A, B, C):
                await writer.append([record])
                idle, ours = await asyncio.open_connection(*kafka.address.split(":"))
                assert await idle.read() == b""  # the writer's connections have been idle for longer
                ours.close()
        assert await replay(log) == [A, B, C]
        await log.close()


async def test_retention_on_an_uncompacted_topic_ends_neither_its_writer_nor_its_reader(
    kafka, kafka_prefix, admin, name
):
    log = KafkaLog(kafka.address, prefix=kafka_prefix, uncompacted=[TOPIC])
    async with (
        log.lead(TOPIC) as writer,
        aclosing(log.read(TOPIC)) as reader,
        AIOKafkaConsumer(bootstrap_servers=kafka.address) as consumer,
    ):
        await writer.append([A])
        await read_until(reader, A)
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, {"retention.ms": "300"})])

        async def expired():
            return any((await consumer.beginning_offsets([TopicPartition(name, 0)])).values())

        await eventually(expired)
        assert await log.last(TOPIC) is None
        await writer.inspect()
        following = asyncio.create_task(read_until(reader, B))
        await writer.append([B])
        assert await following == [B]
    await log.close()


def fail_next_commit(monkeypatch, *, committed, meanwhile=None):
    commit = AIOKafkaProducer.commit_transaction

    async def unanswered(producer):
        monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", commit)
        if committed:
            await commit(producer)
        if meanwhile:
            await meanwhile()
        raise KafkaConnectionError

    monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", unanswered)


@pytest.mark.parametrize("committed", [True, False])
async def test_an_append_whose_commit_got_no_answer_is_stored_once(log, monkeypatch, committed):
    async with log.lead(TOPIC) as writer:
        fail_next_commit(monkeypatch, committed=committed)
        await writer.append([A, B])
        await writer.append([C])
    assert await replay(log) == [A, B, C]


@pytest.mark.parametrize("committed", [True, False])
async def test_a_writer_that_restarts_its_producer_never_writes_after_another(log, kafka, name, monkeypatch, committed):
    """The election still says that it leads, as a coordinator that is cut off from the others would."""

    async def another_writes():
        async with (
            AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=name) as other,
            other.transaction(),
        ):
            await other.send_and_wait(name, B.value, b"b")

    async with log.lead(TOPIC) as writer:
        fail_next_commit(monkeypatch, committed=committed, meanwhile=another_writes)
        with suppress(DeposedError):
            await writer.append([A])
        with pytest.raises(DeposedError, match="another writer"):
            await writer.append([C])
    await write(log)
    assert await replay(log) == [A] * committed + [B]


async def test_an_append_whose_records_get_through_but_never_its_commit_is_given_up(log, monkeypatch):
    async def unanswered(_producer):
        raise KafkaConnectionError

    async with log.lead(TOPIC) as writer:
        monkeypatch.setattr("headend.eventlog.kafka.writer.PATIENCE_SECONDS", 2)
        monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", unanswered)
        with pytest.raises(DeposedError, match="did not answer within 2 s"):
            await asyncio.wait_for(writer.append([A]), 30)


async def test_an_append_to_a_deleted_topic_says_so(log, admin, name, monkeypatch):
    monkeypatch.setattr("headend.eventlog.kafka.leading._INSPECT_SECONDS", 3600)
    async with log.lead(TOPIC) as writer:
        await admin.delete_topics([name])

        async def gone():
            return name not in await admin.list_topics()

        await eventually(gone)
        with pytest.raises(LogError, match="was deleted"):
            await writer.append([A])


@pytest.mark.parametrize(("uncompacted", "codec"), [([], 4), ([TOPIC], 0)])
async def test_only_a_compacted_topic_is_compressed(kafka, kafka_prefix, name, uncompacted, codec):
    log = KafkaLog(kafka.address, prefix=kafka_prefix, uncompacted=uncompacted)
    await write(log, [Record("key", b"x" * 10_000)])
    await log.close()
    host, port = kafka.address.split(":")
    connection = await create_conn(host, int(port))
    response = await connection.send(FetchRequest(0, 1, 1 << 20, 0, [(name, [(0, 0, 1 << 20)])]))
    await connection.close()
    stored = response.topics[0][1][0][-1]
    assert (stored[22] & 7, len(stored) < 1_000) == (codec, bool(codec))

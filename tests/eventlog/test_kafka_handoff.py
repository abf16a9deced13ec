"""Readers in the writer's process get appends from memory, and the writer begins its transactions ahead."""

import asyncio
import random
from collections import Counter
from contextlib import aclosing

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.conn import AIOKafkaConnection

from headend.eventlog.kafka.internals import metadata
from headend.eventlog.log import DeposedError, LogError, Record
from tests.eventlog.owner import TOPIC, read_until, replay, write
from tests.eventlog.test_kafka_writer import fail_next_commit
from tests.support.waiting import eventually

A, B, C = Record("a", b"1"), Record("b", b"2"), Record("c", b"3")


@pytest.fixture
def answered(monkeypatch):
    """Counts the requests that the broker has answered, by the name of their class."""
    send, counts = AIOKafkaConnection.send, Counter()

    async def counting(connection, request, **options):
        response = await send(connection, request, **options)
        counts[type(request).__name__] += 1
        return response

    monkeypatch.setattr(AIOKafkaConnection, "send", counting)
    return counts


async def begun_ahead(writer):
    await eventually(lambda: writer._begun_at, interval=0.01)


async def test_appends_reach_a_reader_beside_the_writer_with_no_fetch_and_no_wait_to_begin(log, answered):
    async with log.lead(TOPIC) as writer, aclosing(log.read(TOPIC)) as reader:
        await anext(reader)
        for record in (A, B, C):
            await writer.append([record])
            assert (await anext(reader)).records[0] is record
        await begun_ahead(writer)
        answered.clear()
        await writer.append([A])
        kinds = ("AddPartitionsToTxn", "Produce", "EndTxn", "Fetch")
        assert [answered[f"{kind}Request"] for kind in kinds] == [0, 1, 1, 0]


async def test_a_reader_beside_the_writer_gets_what_any_other_gets(log, new_log, kafka, name, monkeypatch):
    """Another program writes before, within and after the transactions, and some commits get no answer."""
    chance, send_batch, within = random.Random(1), AIOKafkaProducer.send_batch, []
    large = [Record(f"large-{number}", bytes(400_000)) for number in range(2)]  # a batch each
    async with (
        AIOKafkaProducer(bootstrap_servers=kafka.address) as other,
        log.lead(TOPIC) as writer,
        aclosing(log.read(TOPIC)) as reader,
    ):

        async def then_another(producer, batch, *arguments, **options):
            sent = await send_batch(producer, batch, *arguments, **options)
            await sent
            if batch.record_count() and within:
                await other.send_and_wait(name, b"within", within.pop())
            return sent

        monkeypatch.setattr(AIOKafkaProducer, "send_batch", then_another)
        await anext(reader)
        following = asyncio.create_task(read_until(reader, C))
        events = ["none", "none", "before", "after", "among", "unanswered", "failed"] * 2
        for number, event in enumerate(chance.sample(events, len(events))):
            if event == "before":
                await other.send_and_wait(name, b"before", b"%d" % number)
            elif event in ("after", "among"):
                within.append(b"%d" % number)
            elif event != "none":
                fail_next_commit(monkeypatch, committed=event == "unanswered")
            await writer.append([Record(str(number), b"own"), *(large if event == "among" else ())])
            await writer.append([A])
        await other.send_and_wait(name, C.value, b"c")  # which no append follows
        seen = await following
    assert seen == await replay(new_log())
    values = Counter(record.value for record in seen)
    assert (values[b"own"], values[b"before"], values[b"within"]) == (len(events), 2, 4)


async def test_a_reader_of_a_lost_topic_is_handed_nothing_of_the_one_made_in_its_place(log, admin, name):
    async with aclosing(log.read(TOPIC)) as reader:
        await anext(reader)
        await admin.delete_topics([name])

        async def gone():
            return name not in await admin.list_topics()

        await eventually(gone)
        await write(log, [A])
        with pytest.raises(LogError, match="made again"):
            await anext(reader)


async def test_a_reader_is_handed_nothing_of_another_topic_where_brokers_give_no_topic_ids(log, monkeypatch):
    """Brokers that speak a protocol before 2.8 among themselves give every topic the id 0."""
    real = metadata.TopicMetadata
    monkeypatch.setattr(metadata, "TopicMetadata", lambda _id, *rest: real((0, 0), *rest))
    async with log.lead(TOPIC) as writer, log.lead("other") as other, aclosing(log.read(TOPIC)) as reader:
        await anext(reader)
        await other.append([A])
        await writer.append([B])
        assert (await anext(reader)).records == [B]


async def test_a_writer_that_was_fenced_after_it_began_a_transaction_stores_and_hands_over_nothing(log, kafka, name):
    async with log.lead(TOPIC) as writer, aclosing(log.read(TOPIC)) as reader:
        await anext(reader)
        await writer.append([A])
        await begun_ahead(writer)
        async with AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=name) as other:
            with pytest.raises(DeposedError, match="another writer"):
                await writer.append([B])
            async with other.transaction():
                await other.send_and_wait(name, C.value, b"c")
        assert await read_until(reader, C) == [A, C]


async def test_an_unused_transaction_holds_no_reader_back_and_is_ended_before_its_time_out(
    log, new_log, answered, monkeypatch
):
    async with log.lead(TOPIC) as writer, aclosing(log.read(TOPIC)) as reader:
        await anext(reader)
        await writer.append([A])
        await begun_ahead(writer)
        assert await replay(new_log()) == [A]
        answered.clear()
        monkeypatch.setattr("headend.eventlog.kafka.writer._UNUSED_SECONDS", 0)
        await writer.inspect()
        await writer.inspect()
        assert (answered["EndTxnRequest"], answered["AddPartitionsToTxnRequest"]) == (1, 0)
        await writer.append([B])
        assert await read_until(reader, B) == [A, B]
    assert await replay(new_log()) == [A, B]

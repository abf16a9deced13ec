"""Requests and responses on real Kafka."""

import asyncio
import contextlib

import pytest
import simplejson
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.log import LogError, Record
from headend.events.topics import OPERATION_DEAD_LETTERS, OPERATION_REQUESTS, OPERATION_RESPONSES, UNCOMPACTED_TOPICS
from headend.operations.delivery import relay
from headend.operations.storage.tables import OUTBOX, SCHEMA
from headend.sql.bulk import insert_rows
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from tests.support.garbage import append_latin1_header
from tests.support.inventory import refusal
from tests.support.operations import CONTEXT, outcome, submit
from tests.support.waiting import eventually

DATA = {"operationContext": CONTEXT, "choreName": "sweep"}


def attributes(request_id):
    return {"specversion": "1.0", "id": request_id, "source": "mam", "type": "request.test.short"}


@pytest.fixture
async def broker(kafka, kafka_prefix):
    log = KafkaLog(kafka.address, prefix=kafka_prefix, uncompacted=UNCOMPACTED_TOPICS)
    yield log
    await log.close()


async def read(kafka, topic, count):
    options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed", "metadata_max_age_ms": 500}
    async with asyncio.timeout(60), AIOKafkaConsumer(topic, bootstrap_servers=kafka.address, **options) as consumer:
        return [await consumer.getone() for _ in range(count)]


async def test_requests_of_any_form_are_answered_once_and_garbage_blocks_nothing(broker, site, kafka, kafka_prefix):
    requests = kafka_prefix + OPERATION_REQUESTS
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    async with contextlib.AsyncExitStack() as stack:
        await admin.start()
        stack.push_async_callback(admin.close)
        await admin.create_topics([NewTopic(requests, 3, 1)])
        structured = simplejson.dumps(attributes("structured") | {"data": DATA}).encode()
        binary = [(f"ce_{name}", value.encode()) for name, value in attributes("binary").items()]
        async with AIOKafkaProducer(bootstrap_servers=kafka.address, compression_type="zstd") as producer:
            for value in (b"\xff{", structured, structured, b'{"eventType": "something.else"}'):
                await producer.send_and_wait(requests, value, partition=0)
            await producer.send_and_wait(requests, simplejson.dumps(DATA).encode(), headers=binary, partition=2)
        await site.start(broker)
        records = await read(kafka, kafka_prefix + OPERATION_RESPONSES, 4)
        (letter,) = await read(kafka, kafka_prefix + OPERATION_DEAD_LETTERS, 1)
        topic = ConfigResource(ConfigResourceType.TOPIC, kafka_prefix + OPERATION_RESPONSES, {"cleanup.policy": None})
        (described,) = await admin.describe_configs([topic])

    events = [(record.key, simplejson.loads(record.value, use_decimal=True)) for record in records]
    for key in (b"structured", b"binary"):
        assert [(e["type"], e["data"]["operationContext"]) for own, e in events if own == key] == [
            ("response.acknowledge", CONTEXT),
            ("response.test.short.success", CONTEXT),
        ]
    assert site.runs == {"sweep": 2}
    assert (letter.value, dict(letter.headers)["headend-origin"]) == (b"\xff{", f"{requests}/0/0".encode())
    assert described.resources[0][4][0][:2] == ("cleanup.policy", "delete")


async def test_a_header_that_the_client_cannot_decode_is_a_dead_letter_and_blocks_nothing(
    broker, site, kafka, kafka_prefix
):
    requests = kafka_prefix + OPERATION_REQUESTS
    await broker.ensure(OPERATION_REQUESTS)
    before, after = (simplejson.dumps(attributes(name) | {"data": DATA}).encode() for name in ("before", "after"))
    await append_latin1_header(kafka.address, requests, [before], [after, b"garbage"])
    await site.start(broker)
    records = await read(kafka, kafka_prefix + OPERATION_RESPONSES, 4)
    assert sorted(record.key for record in records) == [b"after", b"after", b"before", b"before"]
    letter, next_letter = await read(kafka, kafka_prefix + OPERATION_DEAD_LETTERS, 2)
    assert (letter.key, letter.value, next_letter.value) == (b"key", b"{}", b"garbage")
    assert dict(letter.headers)["headend-origin"] == f"{requests}/0/1".encode()
    assert b"not UTF-8" in dict(letter.headers)["headend-reason"]


async def test_a_record_that_breaks_the_consumer_leaves_the_service_running_and_shows_in_health(
    broker, site, monkeypatch
):
    async def broken(topic, group, store):
        raise RuntimeError

    monkeypatch.setattr(broker, "consume", broken)
    node = await site.start(broker)
    await eventually(lambda: "cannot be read" in str(node.service.health().problems))
    assert (await outcome(node, await submit(node, "test.short"))).state == "succeeded"


@pytest.mark.parametrize("failure", [DatabaseDownError, LogError])
async def test_a_relay_that_fails_after_its_append_publishes_nothing_twice(
    broker, site, kafka, kafka_prefix, monkeypatch, failure
):
    delete, failures = relay.delete_batch, [failure("gone")]

    def failing_once(sql, **batch):
        if failures:
            raise failures.pop()
        delete(sql, **batch)

    monkeypatch.setattr(relay, "delete_batch", failing_once)
    node, topic = await site.start(broker), kafka_prefix + OPERATION_RESPONSES
    await outcome(node, await submit(node, "test.short", "first"))
    await read(kafka, topic, 2)
    await submit(node, "test.short", "second")
    assert [record.key for record in await read(kafka, topic, 4)] == [b"first", b"first", b"second", b"second"]
    assert not failures


async def test_a_batch_is_published_once_however_many_older_records_commit_after_it(broker, site, kafka, kafka_prefix):
    """As after a crash between an append and its delete, while a large POST was being stored in PostgreSQL."""
    async with broker.lead(OPERATION_RESPONSES) as writer:
        await writer.append([Record("appended", b"", {"headend-batch": "marked"})])
    keys = ["late"] * 1_001 + ["appended", "last"]
    row = {"topic": OPERATION_RESPONSES, "value": b"", "headers": "{}"}
    rows = [row | {"key": key, "batch": "marked" * (key == "appended")} for key in keys]
    with contextlib.closing(Database(site.url)) as database:
        await database.write(lambda sql: (SCHEMA.migrate(sql), insert_rows(sql, OUTBOX, rows)))
    await site.start(broker)
    records = await read(kafka, kafka_prefix + OPERATION_RESPONSES, len(keys))
    assert [record.key for record in records] == [b"appended", *[b"late"] * 1_001, b"last"]


@pytest.mark.long
async def test_requests_are_refused_while_too_many_responses_wait_for_the_topic(broker, site, monkeypatch):
    monkeypatch.setattr("headend.operations.storage.outbox.MAX_OUTBOX_BYTES", 100)
    monkeypatch.setattr("headend.operations.service._MEASURE_EVERY_SECONDS", 0.05)
    async with broker.lead(OPERATION_RESPONSES):
        node = await site.start(broker)
        await outcome(node, await submit(node, "test.short"))
        await eventually(lambda: "the outbox is full" in str(node.service.health()))
        assert "wait for Kafka" in await refusal(submit(node, "test.short"), "RESOURCE_EXHAUSTED")
        assert (await node.http.post("/events", json=attributes("refused") | {"data": {}})).status == 429
    await eventually(lambda: not node.service.health().problems, 60)
    await outcome(node, await submit(node, "test.short"))

"""The topic of assignments is harmed on a real broker while placement lives. Its streamers never say what they run."""

import contextlib

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient

from headend.eventlog.kafka import KafkaLog
from headend.events.commits import Assembler, replay
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES, TERM_KEY
from tests.placement.conftest import Site
from tests.placement.records import stream, streamer
from tests.placement.scheduler.test_scheduler import GARBAGE
from tests.placement.test_service import listed
from tests.support.waiting import eventually


@pytest.fixture
async def site(kafka, kafka_prefix):
    async with contextlib.AsyncExitStack() as stack:
        events = KafkaLog(kafka.address, prefix=kafka_prefix)
        stack.push_async_callback(events.close)
        yield Site(None, events, await stack.enter_async_context(events.lead(CLUSTER_CHANGES)), stack)


async def placed(site):
    """A layout made afresh would use the machine that came late."""
    await site.write(streamer("z"), stream("one"), stream("two"))
    placement = await site.start()
    revision = await site.write(streamer("late"))
    assert await listed(placement.stub, min_revision=revision) == [("one", "z"), ("two", "z")]
    return placement, await replay(site.events, ASSIGNMENTS)


async def test_a_lost_topic_is_published_again_from_memory(site, kafka, kafka_prefix):
    placement, before = await placed(site)
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
    await admin.start()
    await admin.delete_topics([kafka_prefix + ASSIGNMENTS])

    async def gone_or_new():
        return kafka_prefix + ASSIGNMENTS not in await admin.list_topics() or not placement.service.health().ready

    await eventually(gone_or_new)
    await admin.close()
    after = await eventually(lambda: replay(site.events, ASSIGNMENTS), 60)
    assert ({**after.values, TERM_KEY: b""}, after.checkpoint) == ({**before.values, TERM_KEY: b""}, before.checkpoint)


async def test_foreign_records_move_nothing_and_are_written_over(site, kafka, kafka_prefix):
    placement, before = await placed(site)
    keys = [b"stream/one", b"stream/none", b"bitrate/one", b"checkpoint", b"stream/" + b"\xff" * 400_000]
    async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
        for topic in (ASSIGNMENTS, CLUSTER_CHANGES):
            for key in keys:
                await producer.send_and_wait(kafka_prefix + topic, GARBAGE, key)

    async def compacted():
        """With no topic, the assembler keeps each key's last record, as compaction would."""
        assembler = Assembler()
        async with contextlib.aclosing(site.events.read(ASSIGNMENTS)) as batches:
            async for batch in batches:
                assembler.add(batch.records)
                if batch.caught_up:
                    break
        return assembler.take().values

    async def mended():
        values = await compacted()
        return all(values.get(key.decode(), GARBAGE) == before.values.get(key.decode()) for key in keys[:3])

    await eventually(mended)
    await placement.end()
    revision = await site.write(stream("three"))
    restarted = await site.start()
    assert await listed(restarted.stub, min_revision=revision) == [("one", "z"), ("three", "late"), ("two", "z")]

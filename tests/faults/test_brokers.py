"""Three brokers, of which each in turn is restarted, killed or frozen, so every leader and coordinator moves.

With `-s`, the tests print how long the brokers took to settle, and then how long a write took.
"""

import asyncio
import contextlib
import itertools
import logging
import re
import time

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from headend.eventlog.kafka import KafkaLog
from headend.eventlog.log import Record
from headend.tasks.supervision import background
from tests.eventlog.owner import read_until
from tests.faults.rig import UNBRAKED, assert_nothing_moved, create, running, stream_names, working_fleet
from tests.support.fleet import separate
from tests.support.kafka import running_cluster
from tests.support.waiting import eventually

pytestmark = [pytest.mark.long, pytest.mark.timeout(600)]

FAULTS = {"restarted": ("shut_down", "start"), "killed": ("stop", "start"), "frozen": ("freeze", "thaw")}


@pytest.fixture(scope="module")
def cluster():
    with running_cluster() as brokers:
        yield brokers


async def fail_each_broker(cluster, fault, probe):
    """Calls `probe` each time that the brokers have settled, without the broker and then with it."""
    for node, broker in enumerate(cluster.brokers, 1):
        for action, without in zip(FAULTS[fault], (broker, None), strict=True):
            began = time.monotonic()
            await asyncio.to_thread(getattr(broker, action))
            await asyncio.to_thread(cluster.settle, without)
            settled = time.monotonic()
            await probe(f"{action.replace('_', '-')}-{node}")
            print(
                f"{action} {node}: settled in {settled - began:.1f} s, delivered in {time.monotonic() - settled:.2f} s"
            )


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_busy_and_an_idle_writer_keep_the_lead_and_store_each_append_once(cluster, kafka_prefix, fault, caplog):
    await write_through(lambda probe: fail_each_broker(cluster, fault, probe), cluster.address, kafka_prefix, caplog)


async def write_through(faults, address, prefix, caplog):
    """Two writers, their readers and their standbys go through `faults`, which gets a probe to call."""
    log, other = (KafkaLog(address, prefix=prefix) for _ in range(2))
    written, seen, seen_beside = ({"busy": [], "idle": []} for _ in range(3))

    async def follow(topic, reading=other, found=seen):
        async for batch in reading.read(topic):
            found[topic] += batch.records

    async def stand_by(topic):
        async with other.lead(topic):
            pytest.fail("the standby took over")

    async def append(writer, topic, key):
        await writer.append(records := [Record(key, b"first"), Record(key, b"second")])
        written[topic] += records

    async def keep_appending():
        for number in itertools.takewhile(lambda _: not done, itertools.count()):
            await append(busy, "busy", str(number))
            await asyncio.sleep(0.02)

    async def probe(name):
        await append(idle, "idle", name)
        await eventually(lambda: seen["idle"] == seen_beside["idle"] == written["idle"], interval=0.005)

    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(log.close)
        stack.push_async_callback(other.close)
        busy, idle = [await stack.enter_async_context(log.lead(topic)) for topic in written]
        beside = (follow(topic, log, seen_beside) for topic in written)
        async with background(*map(follow, written), *beside, *map(stand_by, written)):
            done, appending = False, asyncio.create_task(keep_appending())
            await faults(probe)
            done = True
            await appending
            await append(busy, "busy", "last")
            await eventually(lambda: seen["busy"][-1:] == seen_beside["busy"][-1:] == written["busy"][-1:])
    assert seen == seen_beside == written
    assert not [record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.parametrize("fault", FAULTS)
async def test_no_write_is_lost_nothing_moves_and_no_service_starts_over(
    cluster, kafka_prefix, postgres_url, tmp_path, fault
):
    flags = (*UNBRAKED, "--kafka", cluster.address, "--kafka-prefix", kafka_prefix, "--database", postgres_url)
    acknowledged = []

    async def keep_writing():
        for number in itertools.count():
            await create(plane.inventory, f"meanwhile-{number}")
            acknowledged.append(f"meanwhile-{number}")
            await asyncio.sleep(0.5)

    async def probe(name):
        await create(plane.inventory, name)
        await eventually(lambda: name in running(fleet), 90, interval=0.005)

    async with separate(tmp_path, *flags) as plane, working_fleet(plane) as fleet:
        async with background(keep_writing()):
            await fail_each_broker(cluster, fault, probe)
        await probe("last")
        assert set(acknowledged) <= await stream_names(plane.inventory)
        await eventually(lambda: set(acknowledged) <= running(fleet))
        assert_nothing_moved(fleet)
        for server in (plane.inventory, plane.placement, plane.renderer):
            assert not re.findall(".*(?:starts over|wait in the outbox| ERROR ).*", server.output())


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_an_append_is_stored_once_when_its_partitions_leader_freezes_at_the_commit(cluster, monkeypatch, moment):
    """After the commit, the coordinator's marker is often on its way to that leader, and has to time out first."""
    log, admin = KafkaLog(cluster.address), AIOKafkaAdminClient(bootstrap_servers=cluster.address)
    await admin.start()
    for topic in (f"{moment}-{number}" for number in itertools.count()):
        async with log.lead(topic):
            [described] = await admin.describe_topics([topic])
            leader = described["partitions"][0]["leader"]
            if leader != await admin.find_coordinator(topic, coordinator_type=1):
                break
    await admin.close()
    commit, frozen = AIOKafkaProducer.commit_transaction, cluster.brokers[leader - 1]
    records = [Record("before", b""), Record("during", b""), Record("after", b"")]

    async def freeze_at_the_commit(producer):
        if moment == "before":
            frozen.freeze()
        await commit(producer)
        frozen.freeze()

    async with log.lead(topic) as writer:
        await writer.append(records[:1])
        monkeypatch.setattr(AIOKafkaProducer, "commit_transaction", freeze_at_the_commit)
        began = time.monotonic()
        await writer.append(records[1:2])
        print(f"stored {time.monotonic() - began:.1f} s after the freeze")
        await writer.append(records[2:])
    async with contextlib.aclosing(log.read(topic)) as reader:
        assert await read_until(reader, records[-1]) == records
    await log.close()
    frozen.thaw()
    await asyncio.to_thread(cluster.settle)


async def test_a_new_topic_has_three_replicas_even_with_a_broker_away_and_a_weaker_one_is_named(
    cluster, kafka_prefix, caplog
):
    log, away = KafkaLog(cluster.address, prefix=kafka_prefix), cluster.brokers[0]
    await asyncio.to_thread(away.shut_down)
    await asyncio.to_thread(cluster.settle, away)
    await log.ensure("new")
    await asyncio.to_thread(away.start)
    await asyncio.to_thread(cluster.settle)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(log.close)
        await (admin := AIOKafkaAdminClient(bootstrap_servers=cluster.address)).start()
        stack.push_async_callback(admin.close)
        [topic] = await admin.describe_topics([f"{kafka_prefix}new"])
        asked = ConfigResource(ConfigResourceType.TOPIC, f"{kafka_prefix}new", {"min.insync.replicas": None})
        [described] = await admin.describe_configs([asked])
        assert (len(topic["partitions"][0]["replicas"]), described.resources[0][4][0][1]) == (3, "2")

        await admin.create_topics([NewTopic(f"{kafka_prefix}weak", 1, 3)])
        async with log.lead("new"), log.lead("weak"):
            await eventually(lambda: "weak has a replication factor of 3 and min.insync.replicas=1" in caplog.text)
        assert "new has a replication" not in caplog.text

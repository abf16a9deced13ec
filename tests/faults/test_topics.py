"""Damage to the topics on a real broker."""

import asyncio
import signal

from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient

from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.v1.inventory_pb2 import ListStreamersRequest, UpdateStreamerRequest
from headend.v1.streamer_pb2 import Streamer
from tests.faults.rig import UNBRAKED, assert_nothing_moved, delivered, records_of, working_fleet
from tests.support.fleet import separate
from tests.support.waiting import eventually

UNREADABLE = b"\xff\xff\xff"


async def restart(plane):
    await asyncio.gather(*(server.restart(signal.SIGTERM) for server in plane.servers))


async def approve(plane, name):
    request = UpdateStreamerRequest(streamer=Streamer(name=name, approved=True), update_mask={"paths": ["approved"]})
    await plane.inventory.inventory.UpdateStreamer(request)


async def is_reported(plane, fleet):
    streamers = (await plane.inventory.inventory.ListStreamers(ListStreamersRequest())).streamers
    return all(s.status.config_version == fleet[s.name].watch.config.version for s in streamers)


async def test_unreadable_records_block_nothing_and_stop_nothing_even_on_a_replay(
    tmp_path, backends, kafka, kafka_prefix
):
    async with separate(tmp_path, *UNBRAKED, *backends) as plane, working_fleet(plane) as fleet:
        async with AIOKafkaProducer(bootstrap_servers=kafka.address) as producer:
            for topic, stream in ((CLUSTER_CHANGES, b"stream/cam-0"), (ASSIGNMENTS, b"stream/cam-1")):
                for key in (stream, b"stream/unknown", b"streamer/a", b"cluster", b"\xff", b"checkpoint"):
                    await producer.send_and_wait(kafka_prefix + topic, UNREADABLE, key)
        await delivered(plane, fleet, "after-the-damage")

        async def mended():
            for topic in (CLUSTER_CHANGES, ASSIGNMENTS):
                latest = {key: value for key, value, _ in await records_of(kafka, kafka_prefix, topic)}
                if any(value == UNREADABLE for key, value in latest.items() if key.startswith("stream/")):
                    return False
            return True

        await eventually(mended)
        await restart(plane)
        await delivered(plane, fleet, "after-a-replay")
        for streamer in fleet.values():
            assert streamer.configs[0].streams.items() <= streamer.watch.config.streams.items()
        assert_nothing_moved(fleet)


async def test_lost_topics_are_published_again_and_what_runs_is_adopted(tmp_path, backends, kafka, kafka_prefix):
    topics = [kafka_prefix + topic for topic in (CLUSTER_CHANGES, ASSIGNMENTS)]

    async def delete_topics():
        admin = AIOKafkaAdminClient(bootstrap_servers=kafka.address)
        await admin.start()
        assert [code for _, code in (await admin.delete_topics(topics)).topic_error_codes] == [0, 0]
        await admin.close()

    async with (
        separate(tmp_path, *UNBRAKED, *backends) as plane,
        working_fleet(plane) as early,
        plane.streamers("late") as late,
    ):
        # A layout made afresh would give the machine that came late a share of the cameras.
        await eventually(lambda: late["late"].reporter.approved is not None)
        await approve(plane, "late")
        fleet = early | late
        await delivered(plane, fleet, "before-the-loss")
        await eventually(lambda: is_reported(plane, fleet))

        await delete_topics()
        await delivered(plane, fleet, "after-the-loss")
        assert_nothing_moved(fleet)

"""Alerts on Kafka and PostgreSQL, while the services that make and deliver them are killed."""

import asyncio
import json

import pytest
from aiokafka import AIOKafkaConsumer

from headend.events.topics import ALERTS
from headend.v1.streamer_pb2 import STREAM_STATE_FAILING, STREAM_STATE_LIVE, StreamStatus
from tests.deploy.subscriber import subscribing
from tests.support.fleet import separate
from tests.support.processes import Server, run_headend
from tests.support.video import declare
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

CAMS = [f"cam-{number:02}" for number in range(40)]


def report(streamer, failing):
    state = {"state": STREAM_STATE_FAILING, "error": "refused"}
    streams = [
        StreamStatus(name=name, role=stream.role, **(state if name in failing else {"state": STREAM_STATE_LIVE}))
        for name, stream in streamer.watch.config.streams.items()
    ]
    streamer.reporter.update(streams=streams)


async def test_no_alert_is_lost_or_repeated_under_a_new_id(tmp_path, kafka, kafka_prefix, postgres_url):
    flags = "--kafka", kafka.address, "--kafka-prefix", kafka_prefix, "--database", postgres_url
    flags += "--alert-after", "1s", "--alert-clear-after", "1s"
    async with (
        separate(tmp_path, *flags) as plane,
        Server(tmp_path, "serve", "placement", *flags) as standby,
        Server(tmp_path, "serve", "operations", "--server", plane.inventory.address, *flags) as operations,
        subscribing() as subscriber,
    ):
        await operations.ready()
        client = "--server", operations.address
        made = await run_headend("webhook", "create", "pager", subscriber.url, "--alerts", "stream.*", *client)
        assert made.returncode == 0, made.stderr
        await declare(plane, streamers=[{"name": "a"}])

        def told():
            unique = {event["id"]: event for event in subscriber.events}.values()
            return [(event["type"], [item["name"] for item in event["data"]["items"]]) for event in unique]

        async def listed(count):
            return len(json.loads((await run_headend("alerts", "--json", *client)).stdout)["alerts"]) == count

        async with plane.streamers("a") as fleet:
            await eventually(plane.connection_is("a", "online"))
            await declare(plane, streams=[{"name": name, "sources": ["rtsp://127.0.0.1:9/x"]} for name in CAMS])
            await eventually(lambda: len(fleet["a"].roles) == len(CAMS))
            report(fleet["a"], CAMS[:30])
            await eventually(told, 60)

            subscriber.open = False
            await plane.placement.kill()
            report(fleet["a"], CAMS[10:30])
            await standby.ready()
            await eventually(lambda: listed(2), 60)

            await operations.kill()
            report(fleet["a"], CAMS[10:])
            await eventually(lambda: "10 streams down" in standby.output(), 60)
            operations.start()
            await operations.ready()
            subscriber.open = True
            report(fleet["a"], [])
            await eventually(lambda: len(told()) >= 4, 120)

        down, up = "alert.stream.down", "alert.stream.up"
        assert told() == [(down, CAMS[:30]), (up, CAMS[:10]), (down, CAMS[30:]), (up, CAMS[10:])]
        options = {"auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        consumer = AIOKafkaConsumer(kafka_prefix + ALERTS, bootstrap_servers=kafka.address, **options)
        async with asyncio.timeout(60), consumer:
            records = [await consumer.getone() for _ in range(4)]
        pushed = {event["id"]: event for event in subscriber.events}
        assert [json.loads(record.value) for record in records] == list(pushed.values())
        assert [dict(record.headers)["ce_id"].decode() for record in records] == list(pushed)
        plane.placement.start()

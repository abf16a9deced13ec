"""A small running cluster to break, and the ways to tell that it came to no harm."""

import asyncio
import contextlib
import itertools
import json

import grpc

from headend.eventlog.kafka import KafkaLog
from headend.v1.inventory_pb2 import CreateStreamRequest, ListStreamsRequest
from headend.v1.stream_pb2 import Stream
from tests.support.processes import run_headend
from tests.support.waiting import eventually

OFFLINE_SECONDS = 5
TIMEOUTS = ("--signal-lost-after", "2s", "--offline-after", f"{OFFLINE_SECONDS}s")
# The brake would hide a missing grace period, as an outage of ours silences the whole fleet.
UNBRAKED = (*TIMEOUTS, "--mass-offline-after", f"{OFFLINE_SECONDS}s")
SOURCE = "rtsp://127.0.0.1:9/s"
TIMEOUT = 90


def cameras(count):
    return [{"name": f"cam-{i}", "sources": [SOURCE], "dvr": {"retention": "1d"}} for i in range(count)]


async def apply(plane, machines, streams):
    streamers = [{"name": name, "private_url": f"rtsp://127.0.0.1:9/{name}"} for name in machines]
    text = json.dumps({"streamers": streamers, "streams": streams})
    applied = await run_headend("apply", "-", *plane.client_flags, input=text)
    assert applied.returncode == 0, applied.stderr


@contextlib.asynccontextmanager
async def working_fleet(plane, machines="abc", spare=None):
    """Machines that ingest and record cameras, and have said so. Their histories begin now."""
    async with plane.streamers(*machines, spare=spare) as fleet:
        await eventually(lambda: all(streamer.reporter.approved is not None for streamer in fleet.values()))
        await apply(plane, machines, cameras(2 * len(machines)))
        await eventually(lambda: sum(len(streamer.roles) for streamer in fleet.values()) == 2 * len(machines))

        async def archives_are_served():
            streams = [stream for streamer in fleet.values() for stream in streamer.watch.config.streams.values()]
            return all(stream.serve_archive for stream in streams) and await plane.is_followed_by(fleet)

        await eventually(archives_are_served)
        for streamer in fleet.values():
            del streamer.history[:-1], streamer.configs[:-1]
        yield fleet


async def create(server, name):
    request = CreateStreamRequest(stream=Stream(name=name, sources=[SOURCE]), request_id=name)
    return await server.inventory.CreateStream(request, timeout=TIMEOUT, wait_for_ready=True)


async def stream_names(server):
    return {stream.name for stream in (await server.inventory.ListStreams(ListStreamsRequest(page_size=1000))).streams}


def riding_out_outages(condition):
    async def holds():
        try:
            return await condition()
        except grpc.aio.AioRpcError as error:
            if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise
            return False

    return holds


def running(fleet):
    return {name for streamer in fleet.values() for name, role in streamer.roles.items() if role == "ingest"}


async def delivered(plane, fleet, name):
    """A new stream reaches a streamer, so all that came before it has been through every service."""
    await eventually(riding_out_outages(lambda: create(plane.inventory, name)), TIMEOUT)
    await eventually(lambda: name in running(fleet), TIMEOUT)
    await eventually(riding_out_outages(lambda: plane.is_followed_by(fleet)), TIMEOUT)


def assert_nothing_moved(fleet):
    """No config ever took a role away, and no stream was ever given to a second machine."""
    for name, streamer in fleet.items():
        for before, after in itertools.pairwise(streamer.history):
            assert before.items() <= after.items(), f"{name} went from {before} to {after}"
    held = [stream for streamer in fleet.values() for stream in streamer.roles]
    assert len(held) == len(set(held))


async def outlast_the_offline_timeout():
    """This is the length of a fault, not a wait for something to happen."""
    await asyncio.sleep(OFFLINE_SECONDS + 1)


async def health_says(server, status, words=""):
    async def says():
        shown, problems = await server.health()
        return shown == status and words in problems

    await eventually(says, TIMEOUT)


async def records_of(kafka, prefix, topic):
    log, records = KafkaLog(kafka.address, prefix=prefix), []
    async with contextlib.aclosing(log.read(topic)) as batches:
        async for batch in batches:
            records += batch.records
            if batch.caught_up:
                break
    await log.close()
    return records

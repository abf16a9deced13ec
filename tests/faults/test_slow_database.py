"""PostgreSQL answers, but so slowly that every sweep for silent streamers is late."""

import asyncio
import contextlib

import grpc
import pytest

from headend.eventlog.sqlite import SqliteLog
from headend.inventory.heartbeats.liveness import Timeouts
from headend.tasks.supervision import background
from headend.v1 import inventory_pb2 as api
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE, CONNECTION_ONLINE
from tests.chaos.network import Network
from tests.support.inventory import running_inventory
from tests.support.waiting import eventually

pytestmark = pytest.mark.long

_TIMEOUTS = Timeouts(signal_lost_after=1.5, offline_after=4)


async def test_a_dead_streamer_goes_offline_and_those_of_either_replica_do_not(tmp_path, freezable_postgres):
    async def report(inventory, name):
        await inventory.ReportStatus(api.ReportStatusRequest(streamer=name))

    async def keep_reporting(inventory, name):
        while True:
            with contextlib.suppress(grpc.aio.AioRpcError):
                await report(inventory, name)
            await asyncio.sleep(_TIMEOUTS.report_interval)

    async def dead_one_is_offline():
        listed = (await first.ListStreamers(api.ListStreamersRequest())).streamers
        connections = {streamer.name: streamer.status.connection for streamer in listed}
        assert CONNECTION_OFFLINE not in (connections["a"], connections["b"])
        return connections["dead"] == CONNECTION_OFFLINE

    async with contextlib.AsyncExitStack() as stack:
        network, events = Network(), SqliteLog(tmp_path / "log")
        stack.push_async_callback(network.close)
        stack.push_async_callback(events.close)
        port = await network.link("inventory", "postgres", freezable_postgres.port)
        url = freezable_postgres.new_database().replace(f":{freezable_postgres.port}/", f":{port}/")
        first, second = [await stack.enter_async_context(running_inventory(url, events, _TIMEOUTS)) for _ in range(2)]
        await asyncio.gather(report(first, "a"), report(second, "b"), report(first, "dead"))
        dead = (await first.GetStreamer(api.GetStreamerRequest(name="dead"))).streamer
        assert dead.status.connection == CONNECTION_ONLINE
        with network.disturbed(0.1, [("inventory", "postgres"), ("postgres", "inventory")]):
            async with background(keep_reporting(first, "a"), keep_reporting(second, "b")):
                await eventually(dead_one_is_offline, 90)

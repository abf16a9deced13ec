"""Inventory inside the test's own process, behind real gRPC."""

import asyncio
import contextlib

import grpc
import pytest

from headend.events.commits import replay
from headend.events.topics import CLUSTER_CHANGES
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.service import Inventory
from headend.rpc.channel import Target, open_channel
from headend.serving.server import Server
from headend.sql.database import Database
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from tests.support.waiting import eventually


@contextlib.asynccontextmanager
async def running_inventory(url, events, timeouts=None):
    database = Database(url)
    service = Inventory(database, events, timeouts or Timeouts())
    server = Server([service], "127.0.0.1:0")
    tasks = [asyncio.create_task(service.run()), asyncio.create_task(server.serve(asyncio.Event()))]
    try:
        await eventually(lambda: tasks[0].done() or "opening" not in str(service.health()))
        async with open_channel(Target(f"127.0.0.1:{server.port}")) as channel:
            await channel.channel_ready()
            stub = InventoryServiceStub(channel)
            stub.health = service.health
            yield stub
    finally:
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        database.close()
    assert all(isinstance(outcome, asyncio.CancelledError) for outcome in outcomes), outcomes


async def published(events, revision):
    """The topic's whole state, once it has reached that revision."""

    async def reached():
        state = await replay(events, CLUSTER_CHANGES)
        return state and state.checkpoint.revision >= revision and state

    return await eventually(reached)


async def refusal(call, code):
    with pytest.raises(grpc.aio.AioRpcError) as raised:
        await call
    assert raised.value.code() == grpc.StatusCode[code], raised.value.details()
    return raised.value.details()

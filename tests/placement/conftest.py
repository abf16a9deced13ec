"""The service over real gRPC and a real log."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from headend.eventlog.sqlite import SqliteLog
from headend.events.topics import CLUSTER_CHANGES
from headend.placement.service import Placement
from headend.rpc.channel import Target, open_channel
from headend.serving.server import Server
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from tests.placement.records import checkpoint
from tests.support.waiting import eventually


class Site:
    def __init__(self, path, events, writer, stack):
        self.path, self.events, self.writer, self.revision, self._stack = path, events, writer, 0, stack

    async def write(self, *records, headers=None):
        self.revision += 1
        await self.writer.append([*records, checkpoint(self.revision, headers=headers)])
        return self.revision

    async def start(self, events=None, *, ready=True, **options):
        service, stop = Placement(events or self.events, **options), asyncio.Event()
        server = Server([service], "127.0.0.1:0")
        serving, running = asyncio.create_task(server.serve(stop)), asyncio.create_task(service.run())
        channel = open_channel(Target(f"127.0.0.1:{server.port}"))

        async def end():
            await channel.close()
            running.cancel()
            stop.set()
            await serving
            with contextlib.suppress(asyncio.CancelledError):
                await running

        self._stack.push_async_callback(end)
        await channel.channel_ready()
        if ready:
            await eventually(lambda: service.health().ready)
        return SimpleNamespace(service=service, stub=PlacementServiceStub(channel), end=end)


@pytest.fixture
async def site(tmp_path):
    async with contextlib.AsyncExitStack() as stack:
        events = SqliteLog(tmp_path / "log.db")
        stack.push_async_callback(events.close)
        writer = await stack.enter_async_context(events.lead(CLUSTER_CHANGES))
        yield Site(tmp_path / "log.db", events, writer, stack)

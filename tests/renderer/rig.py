"""Real renderers on a real log, whose topics the test writes."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from types import SimpleNamespace

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.commits import checkpoint_record
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.renderer.service import Renderer
from headend.rpc.channel import Target, open_channel
from headend.serving.server import Server
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from tests.renderer.records import checkpoint


class Topics:
    def __init__(self, log, settings, layouts, cluster_id):
        self.log, self.cluster_id, self.revision = log, cluster_id, 0
        self._settings, self._layouts = settings, layouts

    async def declare(self, values):
        self.revision += 1
        await self._append(self._settings, values, self.revision)

    async def plan(self, values, revision=None):
        await self._append(self._layouts, values, revision or self.revision)

    async def write(self, settings, layouts):
        await self.declare(settings)
        await self.plan(layouts)

    async def _append(self, writer, values, revision):
        records = [Record(key, value) for key, value in values.items()]
        await writer.append([*records, checkpoint_record(checkpoint(revision, self.cluster_id))])


@asynccontextmanager
async def open_topics(path, cluster_id="one"):
    log = SqliteLog(path)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(log.close)
        writers = [await stack.enter_async_context(log.lead(topic)) for topic in (CLUSTER_CHANGES, ASSIGNMENTS)]
        yield Topics(log, *writers, cluster_id)


@asynccontextmanager
async def hosted(service, port=0):
    """Gives the service's Target. The end is abrupt, as in a crash."""
    server = Server([service], f"127.0.0.1:{port}")
    tasks = [asyncio.create_task(service.run()), asyncio.create_task(server.serve(asyncio.Event()))]
    target = Target(f"127.0.0.1:{server.port}")
    try:
        async with open_channel(target) as channel:
            await channel.channel_ready()
        yield target
    finally:
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


@asynccontextmanager
async def running_renderer(log, port=0, **options):
    renderer = Renderer(log, **options)
    async with hosted(renderer, port) as target, open_channel(target) as channel:
        yield SimpleNamespace(health=renderer.health, target=target, stub=RendererServiceStub(channel))

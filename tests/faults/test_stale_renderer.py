"""A real agent and inventory, and a renderer that answers but lags, as one does without Kafka or placement."""

import asyncio
import os
from types import SimpleNamespace

import grpc

from headend.serving.progress import Progress
from headend.v1.inventory_pb2 import GetClusterRequest
from headend.v1.renderer_pb2 import GetConfigResponse, StreamConfig, WatchConfigResponse
from headend.v1.renderer_pb2_grpc import RendererServiceServicer, add_RendererServiceServicer_to_server
from tests.faults.rig import TIMEOUTS
from tests.support.processes import running_up
from tests.support.video import Agent, declare
from tests.support.waiting import eventually


class LaggingRenderer(RendererServiceServicer):
    def __init__(self, cluster_id, revision):
        self.cluster_id, self.progress, self.version, self.answers = cluster_id, Progress(""), "held", 0
        self.progress.advance(revision)

    async def WatchConfig(self, request, context):
        streams = [
            StreamConfig(name="off", retention={"delete_time": {"seconds": 1}}),
            StreamConfig(name="trimmed", retention={"max_age": {"seconds": 60}}),
        ]
        yield WatchConfigResponse(
            streams=streams, version="held", snapshot=True, last_chunk=True, cluster_id=self.cluster_id
        )
        await asyncio.Event().wait()

    async def GetConfig(self, request, context):
        await self.progress.reach(request.min_revision)
        self.answers += 1
        return GetConfigResponse(version=self.version, cluster_id=self.cluster_id)


def old_segment(folder):
    folder.mkdir()
    (segment := folder / "1000000000-000000.mp4").touch()
    os.utime(segment, (1_000_000_000,) * 2)
    return segment


async def test_a_whole_archive_goes_only_once_the_config_is_proven_current(tmp_path):
    async with running_up(tmp_path, *TIMEOUTS) as server:
        revision = await declare(server, [{"name": "m"}])
        renderer = LaggingRenderer((await server.inventory.GetCluster(GetClusterRequest())).cluster_id, revision)
        listener = grpc.aio.server()
        add_RendererServiceServicer_to_server(renderer, listener)
        place = SimpleNamespace(address=f"127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}")
        await listener.start()
        await declare(server, streams=[{"name": "off", "dvr": {}}])
        agent = Agent(tmp_path, "m", SimpleNamespace(servers=(), inventory=server, renderer=place))
        whole, expired = old_segment(agent.archive / "off"), old_segment(agent.archive / "trimmed")
        try:
            async with agent:
                await eventually(lambda: not expired.exists())  # it comes after the other in each pass
                assert whole.exists()

                renderer.version = "one that has yet to reach the agent"
                renderer.progress.advance(10**6)
                await eventually(lambda: renderer.answers >= 3)
                assert whole.exists()

                renderer.version = "held"
                await eventually(lambda: not whole.exists())
        finally:
            await listener.stop(None)

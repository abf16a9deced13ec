"""A real `headend up` with a crowd of streamers, and the clock round what happens to it.

A measurement ends when the last streamer received its config. Afterwards, off the clock, what the streamers hold is
compared with placement's layout, so a figure is never given for work that was not done.
"""

import asyncio
import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from headend.cli.remote.inventory import apply_parts
from headend.clusterfile import parse_cluster
from headend.rpc.channel import Target, open_channel
from headend.v1.inventory_pb2 import CreateStreamRequest, GetClusterRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest, ListUnmetDemandsRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.benchmarks.crowd import crowd_at
from tests.support.processes import running_up

# As in Nomad's run, nobody needs to send heartbeats.
NO_TIMEOUTS = ("--signal-lost-after", "2h", "--offline-after", "3h")
_QUIET_SECONDS = 0.4


def parts_of(cluster):
    return list(apply_parts(parse_cluster(json.dumps(cluster).encode(), "cluster.json")))


def memory_mib(pid, peak=False):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:" if peak else "VmRSS:")) / 1024


async def _serves(address):
    """On a new connection, since one that was refused waits before it tries again."""
    async with open_channel(Target(address)) as channel:
        with contextlib.suppress(grpc.aio.AioRpcError):
            answer = await HealthStub(channel).Check(HealthCheckRequest(), timeout=5)
            return answer.status == answer.SERVING
    return False


class Rig:
    def __init__(self, server, crowd):
        self.server, self.crowd = server, crowd
        self.inventory, self.placement = server.inventory, server.placement
        self.assignments = 0

    async def revision(self):
        return (await self.inventory.GetCluster(GetClusterRequest())).revision

    async def apply(self, cluster):
        """Seconds from the first byte of the apply until every streamer holds its config."""
        return await self.apply_parts(parts_of(cluster))

    async def apply_parts(self, parts):
        start = time.time()
        applied = await self.inventory.Apply(iter(parts))
        return await self.settle(applied.revision) - start

    async def settle(self, revision):
        """When the last config that follows from this revision arrived."""
        request = GetConfigRequest(streamer=next(iter(self.crowd.members)), min_revision=revision, page_size=1)
        await self.server.renderer.GetConfig(request)
        for _ in range(20):
            while True:
                seen = self.crowd.update_time
                await asyncio.sleep(_QUIET_SECONDS)
                if seen == self.crowd.update_time:
                    break
            pages = self.pages(self.placement.ListAssignments, ListAssignmentsRequest(min_revision=revision))
            layout = {(a.stream, a.streamer, a.role) async for page in pages for a in page.assignments}
            self.assignments = len(layout)
            if layout == self.crowd.held() and seen == self.crowd.update_time:
                return seen
        raise AssertionError("the streamers' configs are not the layout")

    async def unmet(self):
        pages = self.pages(self.placement.ListUnmetDemands, ListUnmetDemandsRequest())
        return sum([len(page.unmet_demands) async for page in pages])

    def memory_mib(self, peak=False):
        return memory_mib(self.server.popen.pid, peak)

    async def one_more_ms(self, cluster, count=100, prefix="extra"):
        """The median time from `CreateStream` until a streamer has the config."""
        samples, before = [], self.assignments
        for index, like in enumerate(cluster["streams"][:count]):
            request = CreateStreamRequest(stream=like | {"name": f"{prefix}-{index}"})
            self.crowd.updated.clear()
            start = time.time()
            await self.inventory.CreateStream(request)
            await asyncio.wait_for(self.crowd.updated.wait(), 30)
            samples.append(self.crowd.update_time - start)
            await asyncio.sleep(0.05)
        await self.settle(await self.revision())
        assert self.assignments == before + count
        return statistics.median(samples) * 1000

    async def restart(self):
        """Seconds from the start, after `kill -9`: until it serves, and until every streamer's watch is answered."""
        versions = [member.version for member in self.crowd.members.values()]
        await self.crowd.leave()
        await self.server.kill()
        start = time.time()
        self.server.start()
        while not await _serves(self.server.address):
            assert self.server.popen.poll() is None, self.server.output()
            assert time.time() - start < 600
            await asyncio.sleep(0.02)
        serving = time.time() - start
        await self.crowd.resume()
        assert versions == [member.version for member in self.crowd.members.values()]
        return {"restart_s": serving, "resumed_s": self.crowd.update_time - start}

    @staticmethod
    async def pages(call, request):
        request.page_size = 10_000
        while True:
            yield (page := await call(request))
            request.page_token = page.next_page_token
            if not request.page_token:
                return


@contextlib.asynccontextmanager
async def rig_for(cluster, *flags, report_interval=None, unary=False, launcher=None):
    """The cluster's streamers are declared, online and watching. No stream is declared yet."""
    with tempfile.TemporaryDirectory(prefix="headend-bench-") as folder:
        async with (
            running_up(Path(folder), *flags, launcher=launcher) as server,
            crowd_at(server.target, unary=unary) as crowd,
        ):
            rig = Rig(server, crowd)
            await rig.inventory.Apply(iter(parts_of({"streamers": cluster["streamers"]})))
            await crowd.join(cluster["streamers"], report_interval)
            await rig.settle(await rig.revision())
            yield rig

"""A real `headend up` with a crowd of streamers, and the clock round what happens to it.

A measurement ends when the last streamer received its config. Afterwards, off the clock, what the streamers hold is
compared with placement's layout, so a figure is never given for work that was not done.
"""

import asyncio
import contextlib
import json
import tempfile
import time
from pathlib import Path

from headend.cli.remote.inventory import apply_parts
from headend.clusterfile import parse_cluster
from headend.v1.inventory_pb2 import GetClusterRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest, ListUnmetDemandsRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.benchmarks.crowd import crowd_at
from tests.support.processes import running_up

# As in Nomad's run, nobody needs to send heartbeats.
NO_TIMEOUTS = ("--signal-lost-after", "2h", "--offline-after", "3h")
_QUIET_SECONDS = 0.4


def parts_of(cluster):
    return list(apply_parts(parse_cluster(json.dumps(cluster).encode(), "cluster.json")))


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

    def memory_mib(self):
        status = Path(f"/proc/{self.server.popen.pid}/status").read_text()
        return next(int(line.split()[1]) for line in status.splitlines() if line.startswith("VmRSS:")) / 1024

    @staticmethod
    async def pages(call, request):
        request.page_size = 10_000
        while True:
            yield (page := await call(request))
            request.page_token = page.next_page_token
            if not request.page_token:
                return


@contextlib.asynccontextmanager
async def rig_for(cluster, *flags, report_interval=None, unary=False):
    """The cluster's streamers are declared, online and watching. No stream is declared yet."""
    with tempfile.TemporaryDirectory(prefix="headend-bench-") as folder:
        async with running_up(Path(folder), *flags) as server, crowd_at(server.target, unary=unary) as crowd:
            rig = Rig(server, crowd)
            await rig.inventory.Apply(iter(parts_of({"streamers": cluster["streamers"]})))
            await crowd.join(cluster["streamers"], report_interval)
            await rig.settle(await rig.revision())
            yield rig

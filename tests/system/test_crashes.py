"""One service of `headend up` crashes, and the others go on."""

import os

import aiohttp
import grpc
import pytest

from headend.v1.inventory_pb2 import CreateStreamerRequest, CreateStreamRequest
from headend.v1.placement_pb2 import ListUnmetDemandsRequest
from headend.v1.renderer_pb2 import GetConfigRequest, WatchConfigRequest
from tests.support.processes import running_up
from tests.support.waiting import eventually

# Plants a bug in each of three services. It shows while the file `fault` is there.
FAULTS = """
import os
from headend.console.page_request import PageRequest
from headend.operations.engine.worker import Worker
from headend.renderer.fleet import Fleet

def plant(kind, name):
    method = getattr(kind, name)
    def faulty(*arguments):
        if os.path.exists(os.path.join(os.path.dirname(__file__), "fault")):
            raise ZeroDivisionError("planted")
        return method(*arguments)
    setattr(kind, name, faulty)

plant(PageRequest, "call_as_json")
plant(Worker, "_claim")
plant(Fleet, "_publish")
"""


@pytest.mark.long
async def test_placement_goes_on_while_the_others_crash_and_they_come_back(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(FAULTS)
    async with running_up(tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as server:
        await server.inventory.CreateStreamer(CreateStreamerRequest(streamer={"name": "a"}))
        watch = server.renderer.WatchConfig(WatchConfigRequest(streamer="a"))
        await watch.read()

        (tmp_path / "fault").touch()
        await server.inventory.CreateStream(CreateStreamRequest(stream={"name": "cam", "sources": ["rtsp://c/1"]}))
        with pytest.raises(grpc.aio.AioRpcError) as ended:
            await watch.read()
        assert ended.value.code() == grpc.StatusCode.UNAVAILABLE

        async def both_crashed():
            _, problems = await server.health()
            return "operations crashed" in problems and "renderer crashed" in problems and "ZeroDivision" in problems

        await eventually(both_crashed)
        async with aiohttp.request("GET", f"http://{server.http}/console/api/caller") as response:
            assert response.status == 500
        made = await server.inventory.CreateStreamer(CreateStreamerRequest(streamer={"name": "b"}))
        unmet = await server.placement.ListUnmetDemands(ListUnmetDemandsRequest(min_revision=made.revision))
        assert [demand.stream for demand in unmet.unmet_demands] == ["cam"]
        assert "ZeroDivisionError: planted" in server.output()

        (tmp_path / "fault").unlink()
        await server.ready()
        await server.renderer.GetConfig(GetConfigRequest(streamer="b", min_revision=made.revision))

        async def both_run():
            status, problems = await server.health()
            return status == "degraded" and problems.count("and was started again") == 2

        await eventually(both_run)
        assert await server.stop() == 0

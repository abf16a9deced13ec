"""One measurement over a limit moves just enough, once."""

import pytest

from headend.v1 import inventory_pb2 as api
from headend.v1.streamer_pb2 import Load
from tests.support.fleet import embedded
from tests.support.waiting import eventually

STREAMS = [{"name": f"s{i}", "sources": ["rtsp://127.0.0.1:9/s"], "transcode": {}} for i in range(4)]


@pytest.fixture
async def plane(tmp_path):
    async with embedded(
        tmp_path, "--signal-lost-after", "1m", "--offline-after", "2m", "--handover-timeout", "1ms"
    ) as plane:
        inventory = plane.inventory.inventory
        await inventory.Apply([api.ApplyRequest(streamers=[{"name": "a"}])])
        await inventory.ReportStatus(api.ReportStatusRequest(streamer="a"))
        await inventory.Apply([api.ApplyRequest(streams=STREAMS)])
        await plane.layout()
        await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "b"}))
        await inventory.ReportStatus(api.ReportStatusRequest(streamer="b"))
        yield plane


async def on_a(plane):
    return sum(streamer == "a" for _, streamer in await plane.layout())


async def test_a_restart_does_not_act_on_a_measurement_again(plane):
    await plane.inventory.inventory.ReportStatus(api.ReportStatusRequest(streamer="a", load={"cpu_percent": 95}))
    assert await on_a(plane) == 3
    await plane.placement.restart()
    await plane.inventory.inventory.ReportStatus(api.ReportStatusRequest(streamer="a", hardware={"gpus": 1}))
    assert await on_a(plane) == 3


async def test_the_client_does_not_repeat_a_load_beside_other_roles(plane):
    async with plane.streamers("a") as fleet:
        await eventually(lambda: len(fleet["a"].roles) == 4)
        fleet["a"].reporter.update(load=Load(cpu_percent=95), archives=["prompts-a-report"])

        async def reported_three():
            answer = await plane.inventory.inventory.GetStreamer(api.GetStreamerRequest(name="a"))
            return 0 < len(answer.streamer.status.streams.entries) <= 3

        await eventually(reported_three)
        assert await on_a(plane) == 3

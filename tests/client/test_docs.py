import asyncio
import re
from pathlib import Path

from headend.v1.inventory_pb2 import CreateStreamerRequest, CreateStreamRequest, GetStreamerRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.support.processes import running_up
from tests.support.waiting import eventually

PAGE = Path(__file__).parents[2] / "docs" / "streamers.md"


async def test_the_manuals_streamer_comes_online_gets_a_stream_and_reports_it_applied(tmp_path, capsys):
    example = {}
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], example)
    async with running_up(tmp_path) as server:
        await server.inventory.CreateStreamer(CreateStreamerRequest(streamer={"name": "a"}))
        await server.inventory.CreateStream(CreateStreamRequest(stream={"name": "cam", "sources": ["publish://"]}))
        streamer = asyncio.create_task(example["run_streamer"]("a", server.target))
        await eventually(lambda: "start cam" in capsys.readouterr().out)
        config = await server.renderer.GetConfig(GetConfigRequest(streamer="a"))

        async def reported():
            status = (await server.inventory.GetStreamer(GetStreamerRequest(name="a"))).streamer.status
            return (status.config_version, status.hardware.archive_disks) == (config.version, 1)

        await eventually(reported)
        assert streamer.cancel()
        await asyncio.wait([streamer])

"""`headend layout` and `headend watch` during a planned move."""

import asyncio
import json

from headend.v1.inventory_pb2 import ReportStatusRequest
from tests.cli.test_running_cluster import next_line
from tests.support.processes import running_up

CLUSTER = """
streamers: [{name: a, limits: {streams: %d}}, {name: b}]
streams: [{name: cam, sources: ["rtsp://127.0.0.1:9/main", "publish://"], dvr: {}}]
"""


async def test_stages_and_the_steps_of_a_handover_are_shown_and_keys_are_not(headend, tmp_path):
    async def run(*arguments, text=""):
        done = await asyncio.to_thread(headend, *arguments, "--server", server.address, text=text)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    async def report(name, state, error=""):
        entry = {"name": "cam", "role": "ROLE_INGEST", "state": f"STREAM_STATE_{state}", "error": error}
        await server.inventory.ReportStatus(
            ReportStatusRequest(streamer=name, hardware={"archive_disks": 1}, streams={"entries": [entry]})
        )

    flags = ["--signal-lost-after", "4m", "--offline-after", "5m", "--handover-timeout", "5m"]
    async with running_up(tmp_path, *flags) as server:
        await report("a", "LIVE")
        await report("b", "FAILING", "one connection only")
        await run("apply", "-", text=CLUSTER % 1)
        layout, config = (headend.start("watch", *more, "--server", server.address) for more in ([], ["a", "--json"]))
        assert "watching 1 assignment" in await next_line(layout)
        [entry] = json.loads(await next_line(config))["streams"]
        assert [entry[key] for key in ("publish_key", "peer_key", "archive_key")] == ["***"] * 3

        await run("apply", "-", text=CLUSTER % 0)
        table = [line.split(maxsplit=4) for line in (await run("layout")).splitlines()]
        assert ["cam", "b", "ingest", "applied", "one connection only"] in table
        assert ["cam", "ingest", "a", "b", "starting"] in table

        lines = [await next_line(layout) for _ in range(3)]
        await report("b", "LIVE")
        lines.append(await next_line(layout))
        await report("a", "FAILING")
        lines.append(await next_line(layout))
        assert [line.split(maxsplit=1)[1] for line in lines[2:]] == [
            f"handover  cam  ingest from a to b  ({step})\n" for step in ("starting", "turning", "ended")
        ]

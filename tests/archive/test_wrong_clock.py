"""A real agent and server: a wrong clock and a shortened retention delete nothing until the operator has acted."""

import json
from datetime import timedelta

import aiohttp

from tests.archive.rig import lay, segments
from tests.support.processes import run_headend, running_up
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

# Puts Python's wall clock ten days ahead for as long as the file `ahead` lies beside it.
WRONG_CLOCK = """
import pathlib, time
ahead, real = pathlib.Path(__file__).with_name("ahead"), time.time_ns
time.time_ns = lambda: real() + ahead.exists() * 10 * 86_400 * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


async def test_footage_outlasts_a_wrong_clock_and_a_shortened_retention_until_that_is_approved(recorded, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(WRONG_CLOCK)
    (site / "ahead").touch()
    async with running_up(tmp_path) as server:

        async def headend(*arguments):
            done = await run_headend(*arguments, "--server", server.address)
            assert done.returncode == 0, done.stderr
            return done.stdout

        async def metric(name):
            async with aiohttp.request("GET", f"http://{server.http}/metrics") as response:
                lines = [line for line in (await response.text()).splitlines() if line.startswith(name)]
            return sum(float(line.split()[-1]) for line in lines)

        agent = Agent(tmp_path, "m", server, env={"PYTHONPATH": str(site)})
        [expired], [older], [newer] = (
            lay(segments(recorded / "main")[:1], agent.archive / "cam", later=-timedelta(days=days))
            for days in (40, 25, 1)
        )
        size = expired.stat().st_size + older.stat().st_size
        await declare(server, [{"name": "m"}], [{"name": "cam", "dvr": {"retention": f"{30 * 86_400}s"}}])
        await declare(server, streams=[{"name": "cam", "dvr": {"retention": f"{3 * 86_400}s"}}])
        async with agent:

            async def reports_skew():
                return (await agent.reported()).cleanup.clock_skew_seconds

            await eventually(reports_skew, 60)
            assert "the clock of m is 10d ahead of the server's" in await headend("status")
            assert await metric("headend_skewed_clocks") == 1
            assert "; 30d is kept at present" in await headend("stream", "get", "cam")
            assert json.loads(await headend("explain", "cam", "--json"))["pending_retention"]["retention"] == "3d"
            assert agent.segments("cam") == [expired, older, newer]

            (site / "ahead").unlink()
            await eventually(lambda: not expired.exists(), 60)
            assert agent.segments("cam") == [older, newer]

            assert "1 stream takes effect now" in await headend("approve-retention", "cam")

            async def counted():
                return [(each.reason, each.segments) for each in (await agent.reported()).cleanup.deletions] == [
                    ("retention", 2)
                ]

            await eventually(counted, 60)
            assert agent.segments("cam") == [newer]
            assert await metric("headend_deleted_segments_total") == 2
            assert await metric("headend_deleted_bytes_total") == size

"""An encoder that stops, as `uptime` and `history` tell it."""

import asyncio
import csv
import io
import time
from datetime import datetime

import pytest

from tests.cli.rig import Operator
from tests.support.processes import running_up
from tests.support.video import Agent, decoded_frames, has_frames, pushing
from tests.support.waiting import eventually

STOPPED_SECONDS = 14
CAUSE = "on m: source 1 (publish://): no encoder is pushing to cam"


@pytest.mark.long
async def test_an_encoder_that_stops_for_14_seconds_is_one_outage_that_outlives_a_restart_and_a_rename(tmp_path):
    async with running_up(tmp_path) as server, Agent(tmp_path, "m", server) as agent:
        operator, url = Operator(server, tmp_path), agent.rtsp("cam") + "?token=key"
        await agent.online()
        stream = {"name": "cam", "sources": ["publish://"], "publish_key": "key", "dvr": {"retention": "1h"}}
        await operator.run("apply", "-", file={"streamers": [{"name": "m"}], "streams": [stream]})
        await eventually(lambda: agent.status("cam"))

        async def row(name="cam"):
            (found,) = (await operator.json("uptime", name))["streams"]
            return found

        async def recorded_for(seconds):
            async def has():
                return (await row())["recorded_seconds"] >= seconds

            await has_frames(agent.rtsp("cam"))
            await eventually(has, 60, interval=0.5)

        with pushing(tmp_path, url):
            await recorded_for(3)
        stopped = time.time()
        assert await decoded_frames(agent.rtsp("cam")) == 0
        await asyncio.sleep(stopped + STOPPED_SECONDS - time.time())
        await agent.failing("cam", "no encoder")
        during = await row()
        assert [(each["kind"], each["ongoing"]) for each in during["interruptions"]] == [("outage", True)]
        with pushing(tmp_path, url):
            await recorded_for(during["recorded_seconds"] + 3)
            after = await row()
            print(*await operator.lines("uptime", "cam"), *await operator.lines("history", "cam"), sep="\n")
            outage = after["interruptions"][0]
            assert (after["outages"], after["unknown_seconds"], outage["ongoing"]) == (1, 0, False)
            assert outage["cause"] == CAUSE
            assert datetime.fromisoformat(outage["from"]).timestamp() == pytest.approx(stopped, abs=4)
            assert after["down_seconds"] == outage["seconds"] == pytest.approx(STOPPED_SECONDS + 1, abs=5)
            assert 0 < after["recorded_percent"] <= after["live_percent"] < 100
            (line,) = [line for line in await operator.lines("history", "cam") if " outage " in line]
            assert line.endswith(f"{round(outage['seconds'])}s: {CAUSE}")

            await server.kill()
            await eventually(server.start().serving, 60)
            assert "unknown" in [each["kind"] for each in (await row())["interruptions"]]
            await operator.run("stream", "rename", "cam", "door", "--yes")
            printed = (await operator.run("uptime", "door", "--outages", "--csv")).stdout
            first = next(csv.DictReader(io.StringIO(printed)))
            assert (first["stream"], first["from"], first["to"]) == ("door", outage["from"], outage["to"])
            assert "no stream named" in (await operator.run("uptime", "cam", code=1)).stderr

"""The history of uptime on Kafka, while its services are killed."""

import pytest

from headend.v1.streamer_pb2 import StreamStatus
from headend.v1.uptime_pb2 import ListUptimeRequest
from headend.wire.uptime import uptime_to_json
from tests.faults.rig import TIMEOUT, riding_out_outages, working_fleet
from tests.support.fleet import separate
from tests.support.processes import Server
from tests.support.waiting import eventually


async def comes_to(placement, holds):
    async def answer():
        page = await placement.placement.ListUptime(ListUptimeRequest(filter="stream=cam-0", with_interruptions=True))
        return next((row for row in map(uptime_to_json, page.streams) if holds(row)), None)

    return await eventually(riding_out_outages(answer), TIMEOUT, interval=0.5)


def kinds(row):
    return [each["kind"] for each in row["interruptions"]]


@pytest.mark.long
async def test_an_outage_outlives_a_takeover_and_time_without_placement_or_inventory_is_unknown(tmp_path, backends):
    async with (
        separate(tmp_path, *backends) as plane,
        Server(tmp_path, "serve", "placement", *backends) as standby,
        working_fleet(plane, "a") as fleet,
    ):
        await comes_to(plane.placement, lambda row: row["live_seconds"])
        entry = {"name": "cam-0", "role": "ROLE_INGEST"}
        fleet["a"].reporter.update(streams=[StreamStatus(**entry, state="STREAM_STATE_FAILING", error="refused")])
        during = await comes_to(plane.placement, lambda row: row["outages"])
        fleet["a"].reporter.update(streams=[StreamStatus(**entry, state="STREAM_STATE_LIVE")])
        before = await comes_to(plane.placement, lambda row: row["live_seconds"] > during["live_seconds"] + 7)
        (outage,) = [each for each in before["interruptions"] if each["kind"] == "outage"]

        await plane.placement.kill()
        after = await comes_to(
            standby, lambda row: kinds(row)[-1] == "unknown" and not row["interruptions"][-1]["ongoing"]
        )
        assert after["interruptions"][-2] == outage
        print(f"the takeover left {after['interruptions'][-1]['seconds']} s unknown")

        await plane.inventory.kill()
        silent = await comes_to(standby, lambda row: row["interruptions"][-1]["ongoing"])
        assert (kinds(silent)[-1], silent["outages"]) == ("unknown", 1)
        assert silent["unknown_seconds"] > after["unknown_seconds"] + 10

import asyncio

from headend.v1.inventory_pb2 import GetClusterRequest
from tests.faults.rig import (
    TIMEOUTS,
    assert_nothing_moved,
    delivered,
    health_says,
    outlast_the_offline_timeout,
    running,
    working_fleet,
)
from tests.support.fleet import separate
from tests.support.waiting import eventually


async def test_the_brake_holds_a_silent_fleet_and_shows_but_one_site_of_two_fails_over(tmp_path, backends):
    async with separate(tmp_path, *TIMEOUTS, *backends) as plane, working_fleet(plane, "abcxyz") as fleet:

        async def braking():
            return (await plane.inventory.inventory.GetCluster(GetClusterRequest())).braking

        await asyncio.gather(*(fleet[name].stop() for name in "abcxy"))
        await asyncio.gather(outlast_the_offline_timeout(), health_says(plane.inventory, "degraded", "the brake is on"))
        assert await braking()
        assert {await plane.connection(name) for name in "abcxy"} == {"signal_lost"}

        for name in "abcxy":
            fleet[name].start()
        await health_says(plane.inventory, "ok")
        await delivered(plane, fleet, "after-the-brake")
        assert_nothing_moved(fleet)

        streams, survivors = running(fleet), {name: fleet[name] for name in "xyz"}
        await asyncio.gather(*(fleet[name].stop() for name in "abc"))
        await eventually(lambda: running(survivors) == streams)
        assert not await braking()
        assert_nothing_moved(survivors)

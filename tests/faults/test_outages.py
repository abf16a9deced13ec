"""Headend's own outages, each longer than the offline time-out, are not held against the streamers."""

import asyncio
import signal

import grpc
import pytest

from tests.faults.rig import (
    TIMEOUT,
    UNBRAKED,
    assert_nothing_moved,
    create,
    delivered,
    health_says,
    outlast_the_offline_timeout,
    running,
    working_fleet,
)
from tests.support.fleet import embedded, separate
from tests.support.waiting import eventually


async def pause(plane, fleet):
    """One streamer is late, or the reports that wait in the socket could save them all."""
    plane.inventory.send(signal.SIGSTOP)
    await fleet["a"].stop()
    await outlast_the_offline_timeout()
    plane.inventory.send(signal.SIGCONT)
    await return_late(plane, fleet, "after-the-pause")


async def return_late(plane, fleet, probe):
    async def missed():
        return await plane.connection("a") != "online"

    await plane.inventory.ready()
    await eventually(missed)
    assert await plane.connection("a") == "signal_lost"
    fleet["a"].start()
    await delivered(plane, fleet, probe)
    assert_nothing_moved(fleet)


async def test_a_paused_embedded_server_moves_nothing(tmp_path):
    async with embedded(tmp_path, *UNBRAKED) as plane, working_fleet(plane) as fleet:
        await pause(plane, fleet)


@pytest.mark.timeout(400)
@pytest.mark.long
async def test_nothing_moves_while_inventory_postgresql_or_kafka_is_away_and_sigterm_still_works(
    tmp_path, private_kafka, private_postgres
):
    flags = (*UNBRAKED, "--kafka", private_kafka.address, "--database", private_postgres.new_database())
    async with separate(tmp_path, *flags) as plane, working_fleet(plane) as fleet:
        await pause(plane, fleet)

        await asyncio.to_thread(private_postgres.stop)
        await fleet["a"].stop()
        await health_says(plane.inventory, "not_ready", "the database does not answer")
        with pytest.raises(grpc.aio.AioRpcError) as refused:
            await create(plane.inventory, "refused")
        assert refused.value.code() is grpc.StatusCode.UNAVAILABLE
        await outlast_the_offline_timeout()
        await asyncio.to_thread(private_postgres.start)
        await return_late(plane, fleet, "after-postgresql")

        await asyncio.to_thread(private_kafka.stop)
        await fleet["a"].stop()
        await health_says(plane.inventory, "degraded", "the event log does not answer")
        await health_says(plane.placement, "not_ready", "the event log does not answer")
        await health_says(plane.renderer, "degraded", "cannot follow the event log")
        await create(plane.inventory, "without-kafka")
        await outlast_the_offline_timeout()
        assert await plane.connection("a") == "signal_lost"
        assert "without-kafka" not in running(fleet)
        fleet["a"].start()
        await eventually(plane.connection_is("a", "online"))

        # Now everything is down. The renderer comes back knowing nothing, and must not say that nothing is to run.
        await asyncio.to_thread(private_postgres.stop)
        assert await asyncio.gather(*(server.stop() for server in plane.servers)) == [0, 0, 0]
        plane.placement.start(), plane.renderer.start()
        await asyncio.gather(
            asyncio.to_thread(private_kafka.start),
            asyncio.to_thread(private_postgres.start),
            outlast_the_offline_timeout(),
        )
        await fleet["a"].stop()
        plane.inventory.start()
        await return_late(plane, fleet, "after-everything")
        await eventually(lambda: "without-kafka" in running(fleet), TIMEOUT)
        for server in plane.servers:
            await health_says(server, "ok")

"""kill -9 under a steady flow of writes."""

import asyncio
import contextlib
import itertools
import random
import sqlite3

import grpc

from tests.faults.rig import (
    TIMEOUT,
    UNBRAKED,
    assert_nothing_moved,
    create,
    delivered,
    running,
    stream_names,
    working_fleet,
)
from tests.support.fleet import embedded, separate
from tests.support.waiting import eventually


async def keep_writing(server, acknowledged):
    """A write that fails is not tried again, which would hide the loss of one that had been acknowledged."""
    for number in itertools.count():
        with contextlib.suppress(grpc.aio.AioRpcError):
            await create(server, f"flow-{number}")
            acknowledged.append(f"flow-{number}")
        await asyncio.sleep(0.04 + number / 2_000)  # slower and slower, so a slow machine gets no more than a page


async def crash_under_writes(plane, fleet, rounds):
    acknowledged, dice = [], random.Random(9)

    async def crash(server, writes, seconds):
        enough = len(acknowledged) + writes
        await eventually(lambda: len(acknowledged) >= enough, TIMEOUT)
        await asyncio.sleep(seconds)
        await server.restart()

    flow = asyncio.create_task(keep_writing(plane.inventory, acknowledged))
    try:
        for number in range(rounds):
            await asyncio.gather(*(crash(s, dice.randint(2, 8), dice.uniform(0, 0.05)) for s in plane.servers))
            await delivered_under_writes(plane, fleet, f"round-{number}")
    finally:
        flow.cancel()
    await delivered(plane, fleet, "last")
    assert set(acknowledged) <= await stream_names(plane.inventory)
    assert set(acknowledged) <= running(fleet)
    assert_nothing_moved(fleet)


async def delivered_under_writes(plane, fleet, name):
    await create(plane.inventory, name)
    await eventually(lambda: name in running(fleet), TIMEOUT)


async def test_killing_each_service_loses_no_acknowledged_write_and_moves_nothing(tmp_path, backends):
    async with (
        separate(tmp_path, *UNBRAKED, *backends, "--kafka-session-timeout", "3s") as plane,
        working_fleet(plane) as fleet,
    ):
        await crash_under_writes(plane, fleet, rounds=2)


async def test_killing_the_embedded_server_does_no_harm_though_it_replays_a_compacted_log(tmp_path):
    async with embedded(tmp_path, *UNBRAKED) as plane, working_fleet(plane) as fleet:
        await crash_under_writes(plane, fleet, rounds=3)
        with contextlib.closing(sqlite3.connect(plane.inventory.data / "events.db")) as log:
            [(kept, written)] = log.execute("SELECT (SELECT count(*) FROM records), sum(head) FROM topics")
        assert kept < written

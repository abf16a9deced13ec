"""Two of each service."""

import asyncio
import itertools
import signal
import time

from headend.events.commits import checkpoint_in
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES, STREAMER_PREFIX, TERM_KEY
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.renderer_pb2 import GetConfigRequest
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE
from tests.faults.rig import (
    TIMEOUT,
    UNBRAKED,
    assert_nothing_moved,
    delivered,
    health_says,
    records_of,
    working_fleet,
)
from tests.support.fleet import ControlPlane, separate
from tests.support.processes import Server
from tests.support.waiting import eventually


async def take_over(plane, fleet, fault):
    """`pytest -rP` shows how long it took."""
    began = time.monotonic()
    await plane.placement.ready()
    led = time.monotonic()
    await delivered(plane, fleet, f"after-{fault}")
    print(f"{fault}: the standby led after {led - began:.1f} s, a write arrived after {time.monotonic() - began:.1f} s")


async def test_replicas_take_over_from_paused_and_killed_ones_and_a_woken_leader_cannot_write(
    tmp_path, backends, kafka, kafka_prefix
):
    flags = (*UNBRAKED, *backends)
    async with (
        separate(tmp_path, *flags) as first,
        # Only now, so that the first ones lead.
        Server(tmp_path, "serve", "inventory", *flags) as inventory,
        Server(tmp_path, "serve", "placement", *flags) as placement,
        Server(tmp_path, "serve", "renderer", *flags) as renderer,
        working_fleet(first, spare=(second := ControlPlane(inventory, placement, renderer))) as fleet,
    ):
        await asyncio.gather(inventory.ready(), renderer.ready())
        await health_says(placement, "not_ready", "standby")
        start = len(await records_of(kafka, kafka_prefix, CLUSTER_CHANGES))

        # A replica knows a config's versions from its first request on, and the next write may precede the watches.
        for name, streamer in fleet.items():
            request = GetConfigRequest(streamer=name, min_revision=streamer.watch.config.revision)
            assert (await renderer.renderer.GetConfig(request)).version == streamer.watch.config.version
        snapshots = [streamer.watch.snapshots for streamer in fleet.values()]
        await first.renderer.kill()
        await delivered(first, fleet, "on-the-other-renderer")
        assert all(snapshots)
        assert [streamer.watch.snapshots for streamer in fleet.values()] == snapshots

        leaders = (first.inventory, first.placement)
        for leader in leaders:
            leader.send(signal.SIGSTOP)
        await take_over(second, fleet, "pause")
        for leader in leaders:
            leader.send(signal.SIGCONT)
        await health_says(first.placement, "not_ready", "standby")
        await delivered(ControlPlane(first.inventory, placement, renderer), fleet, "through-the-woken")
        assert not await first.placement.serving()

        await eventually(first.inventory.serving, TIMEOUT)
        await asyncio.gather(inventory.kill(), placement.kill())
        await take_over(first, fleet, "kill")

        assert_nothing_moved(fleet)
        changes, layouts = [await records_of(kafka, kafka_prefix, topic) for topic in (CLUSTER_CHANGES, ASSIGNMENTS)]
        # A woken leader would have repeated a revision, or gone back to an earlier one.
        # A new leader's first plan may repeat one, with nothing else: it comes straight after the term.
        layouts = [record for before, record in itertools.pairwise(layouts) if before.key != TERM_KEY]
        for records in (changes, layouts):
            revisions = [checkpoint.revision for checkpoint in map(checkpoint_in, records) if checkpoint]
            assert all(earlier < later for earlier, later in itertools.pairwise(revisions)), revisions
        for key, value, _ in changes[start:]:
            if key.startswith(STREAMER_PREFIX):
                assert StreamerRecord.FromString(value).streamer.status.connection != CONNECTION_OFFLINE

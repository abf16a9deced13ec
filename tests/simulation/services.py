"""Builds the product's services on the simulation's clock, database and event log."""

import asyncio
from contextlib import suppress

from headend.events.topics import STREAMER_PREFIX
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.heartbeats.reports import Reports
from headend.inventory.service import end_retention_grace
from headend.inventory.storage import store
from headend.placement.service import Placement
from headend.renderer.service import Renderer
from headend.rpc.refusal import unavailable
from headend.sql.errors import DatabaseDownError
from headend.v1.inventory_pb2 import DeleteStreamResponse
from tests.simulation import database
from tests.simulation.footage import GRACE

INVENTORIES = ("inventory-1", "inventory-2")
PLACEMENTS = ("placement-1", "placement-2")
RENDERERS = ("renderer-1", "renderer-2")
SERVICES = (*INVENTORIES, *PLACEMENTS, *RENDERERS)

# Closer together than the defaults, and swept less often, because a run's cost is in its heartbeats and sweeps.
TIMEOUTS = Timeouts(signal_lost_after=6, offline_after=10, mass_offline_after=16)
SWEEP_SECONDS = 2.0
OUTBOX_POLL_SECONDS = 5  # the world wakes the relay when a poll would have found something
CHUNK_BYTES = 200  # so that small configs come in several chunks


class Inventory:
    """The real store, reports and relay. Modelled: the loop that calls them, and the servicer's part in a write."""

    def __init__(self, sql, events, clock, components):
        self._events = events
        self.store = store.Store(sql, clock=clock.time, write_type=database.Write)
        self._relay = components.relay(self.store, events, TIMEOUTS.signal_lost_after, OUTBOX_POLL_SECONDS)
        self._reports = Reports(self.store, TIMEOUTS, components.liveness(TIMEOUTS))

    async def run(self):
        process = asyncio.get_running_loop()
        process.start(self._relay.run())
        process.start(self._reports.keep_storing())
        while True:
            await self._reports.sweep(can_act=self._events.reachable)
            if self._reports.liveness.braking:
                process.clock.counts["braked sweeps"] += 1
            if process.clock.rng.random() < 0.2:
                await self._relay.trim()
            with suppress(DatabaseDownError):
                await end_retention_grace(self.store, GRACE.total_seconds())
            await asyncio.sleep(SWEEP_SECONDS)

    def report(self, request):
        return self._reports.take(request)

    async def write(self, request_id, edit):
        edited = []

        def work(write):
            edit(write)
            edited.extend(key[len(STREAMER_PREFIX) :] for key in write.records if key.startswith(STREAMER_PREFIX))
            return DeleteStreamResponse(revision=write.settled_revision)  # any answer that holds a revision will do

        try:
            return await self.store.write_once(store.Retry.of(request_id), DeleteStreamResponse, work)
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None
        finally:
            self._reports.forget(edited)


def service_for(name, sql, events, clock, components, on_plan):
    """Build the service that runs under this name. `on_plan` gets each scheduler outcome that has records."""
    if name in INVENTORIES:
        return Inventory(sql, events, clock, components)
    if name in RENDERERS:
        return Renderer(
            events,
            archive_grace=GRACE,
            chunk_bytes=CHUNK_BYTES,
            fleet_type=components.renderer_fleet,
            progress_type=components.renderer_progress,
        )

    class ObservedScheduler(components.scheduler):
        def step(self, commit, now):
            if (outcome := super().step(commit, now)) and outcome.records:
                on_plan(self, outcome)
            return outcome

    return Placement(events, keep_uptime=False, clock=clock.time, scheduler_type=ObservedScheduler)

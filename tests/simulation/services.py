"""Starts the product's services as simulated processes, and points their clocks, dice and channels at the run."""

import asyncio
import logging
from contextlib import contextmanager
from types import SimpleNamespace

from headend.client import replicas, reporter, watch
from headend.events.topics import STREAMER_PREFIX
from headend.inventory.heartbeats import heartbeat_store, reports
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.outbox import relay
from headend.inventory.storage import store
from headend.placement import service as placement
from headend.renderer import service as renderer
from headend.rpc.refusal import unavailable
from headend.sql.database import DatabaseDownError
from headend.v1.inventory_pb2 import DeleteStreamResponse
from tests.simulation import database

INVENTORIES = ("inventory-1", "inventory-2")
PLACEMENTS = ("placement-1", "placement-2")
RENDERERS = ("renderer-1", "renderer-2")
SERVICES = (*INVENTORIES, *PLACEMENTS, *RENDERERS)

# Closer together than the defaults, and swept less often, because a run's cost is in its heartbeats and sweeps.
TIMEOUTS = Timeouts(signal_lost_after=6, offline_after=10, mass_offline_after=16)
SWEEP_SECONDS = 2.0


class Inventory:
    """The real store, reports and relay. Modelled: the loop that calls them, and the servicer's part in a write."""

    def __init__(self, sql, events):
        self._events = events
        self.store = store.Store(sql)
        self._relay = relay.Relay(self.store, events, TIMEOUTS.signal_lost_after)
        self._reports = reports.Reports(self.store, TIMEOUTS)

    async def run(self):
        process = asyncio.get_running_loop()
        process.start(self._relay.run())
        process.start(self._reports.keep_storing())
        while True:
            await self._reports.sweep(can_act=self._events.reachable)
            if self._reports.liveness.braking:
                process.clock.counts["braked sweeps"] += 1
            if process.clock.dice.random() < 0.2:
                await self._relay.trim()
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


def service_for(name, sql, events):
    if name in INVENTORIES:
        return Inventory(sql, events)
    return placement.Placement(events) if name in PLACEMENTS else renderer.Renderer(events)


@contextmanager
def wired_to(network, on_plan):
    """Everything that is replaced inside the product's modules."""
    clock = network.clock
    secrets = SimpleNamespace(token_hex=lambda size: clock.dice.randbytes(size).hex())

    class WatchedScheduler(placement.Scheduler):
        def step(self, commit, now):
            if (outcome := super().step(commit, now)) and outcome.records:
                on_plan(self, outcome)
            return outcome

    replacements = [
        *((module, "time", clock) for module in (store, reports, placement)),
        *((module, "random", clock.dice) for module in (replicas, reporter)),
        *((module, "secrets", secrets) for module in (store, reporter)),
        *((module, "open_channel", network.open_channel) for module in (watch, reporter)),
        (watch, "RendererServiceStub", lambda channel: channel),
        (reporter, "InventoryServiceStub", lambda channel: channel),
        (store, "Write", database.Write),
        (heartbeat_store, "execute_values", database.execute_values),
        (placement, "Scheduler", WatchedScheduler),
        (renderer, "CHUNK_BYTES", 200),  # so that small configs come in several chunks
        (relay, "_POLL_SECONDS", 5),  # the world wakes it when a poll would have found something
    ]
    originals = [(module, name, getattr(module, name)) for module, name, _ in replacements]
    for replacement in replacements:
        setattr(*replacement)
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        for original in originals:
            setattr(*original)

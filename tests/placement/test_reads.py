"""A read that grows with the cluster gives way to planning, and survives what a plan changes under it."""

import asyncio
import itertools
from types import SimpleNamespace

import pytest

from headend.eventlog.log import Record
from headend.placement.api import view as view_module
from headend.placement.api.servicer import PlacementServicer
from headend.placement.api.watching import Watch
from headend.placement.health_metrics import health_readings
from headend.v1 import placement_pb2 as api
from tests.placement.records import NOW, deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import Bench

STREAMS = 600


def summary(**wanted):
    return lambda servicer, _: servicer.SummarizeLayout(api.SummarizeLayoutRequest(**wanted), None)


READS = {
    "assignments": lambda servicer, _: servicer.ListAssignments(api.ListAssignmentsRequest(filter="nowhere"), None),
    "unmet": lambda servicer, _: servicer.ListUnmetDemands(api.ListUnmetDemandsRequest(count_streams=True), None),
    "health": lambda servicer, _: servicer.ListStreamHealth(api.ListStreamHealthRequest(), None),
    "failing": lambda servicer, _: servicer.ListStreamHealth(api.ListStreamHealthRequest(failing_only=True), None),
    "summary": summary(count_copies=True, count_failing=True, count_standbys=True, with_advice=True),
    "metrics": lambda _, view: health_readings(view, NOW),
}


@pytest.mark.parametrize("read", READS)
async def test_plans_are_made_while_a_long_read_runs(read, monkeypatch):
    ticks = itertools.count()  # by this clock a turn is over after 4 steps of a read
    monkeypatch.setattr(view_module, "time", SimpleNamespace(monotonic=lambda: next(ticks) / 1000))

    def machine(number):
        return streamer(f"m{number}", zone="east", entries=[], knows_standby=True, limits={"streams": 80})

    names = [f"cam{number}" for number in range(STREAMS)]
    bench = Bench(*map(machine, range(12)), *(stream(name, standby=True, dvr={"backups": 1}) for name in names))
    view = view_module.View(bench.scheduler, lambda: None)
    view.machines = bench.scheduler._machines
    rests = []

    async def plan_instead_of_resting(_):
        rests.append(view.planning.locked())
        if (count := len(rests)) <= 4:
            edits = (
                deleted(names[-count]),
                stream(f"new{count}"),
                Record(f"streamer/m{count}", None),
                machine(20 + count),
            )
            view.show(bench.write(*edits))

    async def view_at(_):
        return view

    monkeypatch.setattr(view_module, "asyncio", SimpleNamespace(sleep=plan_instead_of_resting, Event=asyncio.Event))
    await READS[read](PlacementServicer(view_at, lambda: NOW), view)
    assert len(rests) >= 2
    assert not any(rests)


async def test_readers_wait_for_most_of_the_time_beside_a_step_that_outlasts_their_first_wait(monkeypatch):
    clock = SimpleNamespace(working=0.0, waiting=0.0)
    monkeypatch.setattr(view_module, "time", SimpleNamespace(monotonic=lambda: clock.working + clock.waiting))

    def timeout(seconds):
        clock.waiting += seconds
        return asyncio.timeout(0)

    def long_read():
        for _ in range(1000):
            clock.working += 0.001
            yield

    view = view_module.View(Bench().scheduler, lambda: None)
    monkeypatch.setattr(
        view_module, "asyncio", SimpleNamespace(timeout=timeout, sleep=asyncio.sleep, Event=asyncio.Event)
    )
    async with view.stepping():
        await view.read(long_read(), needs_planner=False)
    assert clock.waiting > 3 * clock.working


def test_a_snapshot_comes_in_chunks_that_are_quick_to_build():
    layout = Bench(streamer("a"), stream("cam")).scheduler.layouts["cam"]
    sizes = [len(chunk.layouts) for chunk in Watch("").snapshot([layout] * 10_000, 1)]
    assert sum(sizes) == 10_000
    assert max(sizes) <= 2_500

"""Measures `headend capacity` on large fleets: python -m tests.benchmarks.capacity [STREAMERS STREAMS]

It prints processor seconds, which other work on the machine changes less than it changes the clock's. Then it times
failovers on the placement service, alone and while that answers `GetCapacity`.
"""

import asyncio
import gc
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from headend.eventlog.sqlite import SqliteLog
from headend.events.topics import CLUSTER_CHANGES
from headend.model.stream import Preemption
from headend.placement.api.capacity.answer import answer
from headend.placement.api.capacity.calls import PlannerInputs
from headend.placement.planner.capacity.baseline import Baseline
from headend.v1.capacity_pb2 import GetCapacityRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest
from tests.placement.conftest import Site
from tests.placement.planner.plain import cluster_of
from tests.placement.records import stream, streamer
from tests.support.clusters import flat, mixed, tight

FAILOVERS = 30
QUESTIONS = {"losses": {}, "--like-stream": {"like_stream": "cam-0"}, "--like-streamer": {"like_streamer": "node-0"}}


def fleets(streamers, streams):
    for shape in (flat, mixed, tight):
        cluster = cluster_of(shape(streamers, streams))
        zoned = [replace(each, zone=f"zone-{index % 3}") for index, each in enumerate(cluster.streamers)]
        cluster = replace(cluster, streamers=zoned)
        yield shape.__name__, cluster
    moving = [replace(each, priority=1, preemption=Preemption.MOVE) for each in cluster.streams[::10]]
    others = [each for index, each in enumerate(cluster.streams) if index % 10]
    yield "tight, a tenth pre-empting", replace(cluster, streams=moving + others)


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


async def failovers(streamers, streams):
    async with AsyncExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory())) / "log.db"
        events = SqliteLog(path)
        stack.push_async_callback(events.close)
        site = Site(path, events, await stack.enter_async_context(events.lead(CLUSTER_CHANGES)), stack)
        limits = {"streams": 2 * streams // streamers}
        machines = [streamer(f"node-{index}", limits=limits) for index in range(streamers)]
        await site.write(*machines, *(stream(f"cam-{index}") for index in range(streams)))
        stub = (await site.start(startup_delay_seconds=0)).stub
        await stub.ListAssignments(ListAssignmentsRequest(min_revision=1, page_size=1))
        for offset, label in ((0, "alone"), (FAILOVERS, "during GetCapacity")):
            call = stub.GetCapacity(GetCapacityRequest(like_stream="cam-0")) if offset else None
            times = []
            for index in range(offset, offset + FAILOVERS):
                start = time.perf_counter()
                revision = await site.write(streamer(f"node-{index}", "OFFLINE", limits=limits))
                await stub.ListAssignments(ListAssignmentsRequest(min_revision=revision, page_size=1))
                times.append(1000 * (time.perf_counter() - start))
                await asyncio.sleep(0.02)
            print(f"failover {label}: median {median(times):.1f} ms, worst {max(times):.1f} ms")
        assert not call.done(), "the answer came before the last failover"
        print(f"{(await call).room.fit:,} more streams fit")


def main(streamers=1000, streams=10_000):
    gc.set_threshold(200_000, 20, 100)  # as the worker does
    for name, cluster in fleets(streamers, streams):
        state = Baseline(cluster).state
        print(f"{name}: lock held {1000 * seconds(PlannerInputs, state):.1f} ms", end="", flush=True)
        cluster = PlannerInputs(state).cluster()
        for question, fields in QUESTIONS.items():
            print(f"; {question} {seconds(answer, cluster, GetCapacityRequest(**fields)):.1f} s", end="", flush=True)
        print()
    asyncio.run(failovers(streamers, streams))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

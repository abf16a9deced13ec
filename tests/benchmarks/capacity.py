"""Measures `headend capacity` on large fleets: python -m tests.benchmarks.capacity [STREAMERS STREAMS]

It prints processor seconds, which other work on the machine changes less than it changes the clock's.
"""

import gc
import sys
import time
from dataclasses import replace

from headend.model.stream import Preemption
from headend.placement.api.capacity.answer import answer
from headend.placement.api.capacity.calls import PlannerInputs
from headend.placement.planner.capacity.baseline import Baseline
from headend.v1.capacity_pb2 import GetCapacityRequest
from tests.placement.planner.plain import cluster_of
from tests.support.clusters import flat, mixed, tight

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


def main(streamers=1000, streams=10_000):
    gc.set_threshold(200_000, 20, 100)  # as the worker does
    for name, cluster in fleets(streamers, streams):
        state = Baseline(cluster).state
        print(f"{name}: lock held {1000 * seconds(PlannerInputs, state):.1f} ms", end="", flush=True)
        cluster = PlannerInputs(state).cluster()
        for question, fields in QUESTIONS.items():
            print(f"; {question} {seconds(answer, cluster, GetCapacityRequest(**fields)):.1f} s", end="", flush=True)
        print()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

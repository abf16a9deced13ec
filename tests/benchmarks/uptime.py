"""What the history of uptime costs placement: `python -m tests.benchmarks.uptime MODE [STREAMERS STREAMS]`.

MODE is `off`, `empty`, or `aged`, in which every stream has had ten outages. Placement runs in this process, on the
SQLite log, and this process writes what inventory would.
"""

import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from headend.eventlog.log import Record
from headend.eventlog.sqlite import SqliteLog
from headend.events.topics import CLUSTER_CHANGES, PULSE, PULSE_KEY, PULSE_SECONDS, UPTIME
from headend.placement.uptime.report import DOWN, UP
from headend.tasks.supervision import background
from headend.v1.placement_pb2 import ListAssignmentsRequest
from headend.v1.uptime_pb2 import ListUptimeRequest, ObservedRecord, UptimeRecord
from tests.benchmarks.rig import Rig
from tests.benchmarks.takeover import Inventory
from tests.faults.rig import riding_out_outages
from tests.placement.conftest import Site
from tests.placement.records import stream
from tests.support import clusters
from tests.support.waiting import eventually

CAUSE = "on streamer-1234: source 1 (rtsp://10.20.30.40/main): connection refused"
DAY_MS = 86_400_000
FAILOVERS = 15


async def age(events, names):
    now = int(time.time() * 1000)
    changes = [{"time_ms": now - 80 * DAY_MS, "video": UP, "recording": UP}]
    for day in range(70, 0, -7):
        changes.append({"time_ms": now - day * DAY_MS, "video": DOWN, "recording": DOWN, "cause": CAUSE})
        changes.append({"time_ms": now - day * DAY_MS + 14_000, "video": UP, "recording": UP})
    value, period = UptimeRecord(changes=changes).SerializeToString(), ObservedRecord(end_ms=now).SerializeToString()
    async with events.lead(UPTIME) as writer:
        await writer.append([Record(f"observed/{now - 80 * DAY_MS}", period)])
        await writer.append([Record(f"stream/{name}/0", value) for name in names])


async def pulse(events):
    async with events.lead(PULSE) as writer:
        while True:
            await writer.append([Record(PULSE_KEY, b"")])
            await asyncio.sleep(PULSE_SECONDS)


async def quiet():
    """Return the processor's seconds until this process has nothing left to do."""
    start = time.process_time()
    while True:
        before = time.process_time()
        await asyncio.sleep(3)
        if time.process_time() - before < 0.06:
            return before - start


async def measure(mode, streamers=5000, streams=100_000):
    cluster, figures = clusters.flat(streamers, streams), {}
    async with contextlib.AsyncExitStack() as stack:
        events = SqliteLog(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "log.db")
        stack.push_async_callback(events.close)
        await stack.enter_async_context(background(pulse(events)))
        inventory = Inventory(await stack.enter_async_context(events.lead(CLUSTER_CHANGES)), cluster)
        if mode == "aged":
            await age(events, [each["name"] for each in cluster["streams"]])
        await inventory.write(list(map(inventory.report, inventory.settings)))
        records = [stream(**each) for each in cluster["streams"]]
        if mode == "aged":
            await inventory.write(records)
        site = Site(None, events, None, stack)
        placement = await site.start(ready=False, startup_delay_seconds=0, keep_uptime=mode != "off")
        await eventually(lambda: placement.service.health().ready, 300)
        stub = placement.stub

        async def planned(records):
            start, revision = time.monotonic(), await inventory.write(records)
            await stub.ListAssignments(ListAssignmentsRequest(min_revision=revision, page_size=1))
            return time.monotonic() - start

        if mode == "aged":
            start = time.monotonic()
            await eventually(riding_out_outages(lambda: stub.ListUptime(ListUptimeRequest(page_size=1))), 120)
            figures["load_s"] = time.monotonic() - start
        else:
            start = time.process_time()
            figures["cold_s"] = await planned(records)
            figures["cold_cpu_s"] = time.process_time() - start
        async for page in Rig.pages(stub.ListAssignments, ListAssignmentsRequest()):
            for each in page.assignments:
                inventory.held[each.streamer][each.stream] = 4000
        await planned(list(map(inventory.report, inventory.settings)))
        figures["afterwards_cpu_s"] = await quiet()
        figures["mib"] = psutil.Process().memory_info().rss / 2**20
        start = time.process_time()
        await asyncio.sleep(10)
        figures["idle_cpu_percent"] = (time.process_time() - start) * 10
        samples = []
        for name in list(inventory.held)[:FAILOVERS]:
            samples.append(await planned([inventory.report(name, "OFFLINE")]))
            await asyncio.sleep(0.3)
        figures["failover_ms"] = statistics.median(samples) * 1000
        if mode != "off":
            start = time.process_time()
            listed = [len(page.streams) async for page in Rig.pages(stub.ListUptime, ListUptimeRequest())]
            figures["list_cpu_s"] = time.process_time() - start
            assert sum(listed) == streams
            figures["topic_mb"] = await size_of(events) / 1e6
    print(mode, *(f"{key}={value:.4g}" for key, value in figures.items()))


async def size_of(events):
    sizes = {}
    async with contextlib.aclosing(events.read(UPTIME)) as batches:
        async for records, caught_up in batches:
            sizes.update((key, len(key) + len(value or b"")) for key, value, _ in records)
            if caught_up:
                break
    return sum(sizes.values())


if __name__ == "__main__":
    asyncio.run(measure(sys.argv[1], *map(int, sys.argv[2:])))

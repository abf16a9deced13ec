"""What alerts cost placement at 100,000 streams, in processor time: `python -m tests.benchmarks.alerts`."""

import asyncio
import contextlib
import gc
import tempfile
import time
from pathlib import Path

from headend.eventlog.sqlite import SqliteLog
from headend.events.topics import CLUSTER_CHANGES
from headend.placement.alerts.problems import Timing
from headend.v1.placement_pb2 import ListAssignmentsRequest
from tests.placement.conftest import Site
from tests.placement.records import stream, streamer
from tests.support.waiting import eventually

STREAMERS, STREAMS, RACK = 5_000, 100_000, 50


async def measure(site):
    await site.write(*(streamer(f"s{number}") for number in range(STREAMERS)))
    placement = await site.start(startup_delay_seconds=0, alerts=Timing(after=3600), keep_uptime=False)
    feed, changes = placement.service._troubles._feed, []
    feed.on_stream.append(lambda change: changes.extend(change.streams))
    await feed.complete.wait()

    async def step(title, records):
        changes.clear()
        began = time.process_time()
        revision = await site.write(*records)
        await placement.stub.ListAssignments(ListAssignmentsRequest(min_revision=revision, page_size=1))
        planned, early, now = time.process_time(), len(changes), time.time()
        await eventually(lambda: feed.assessed_until(now) >= now, 200, interval=0.5)
        await asyncio.sleep(0.5)  # for the tracker's next turn
        print(
            f"{title}: {planned - began:.3f} s until planned, with {early} changes told by then;",
            f"{time.process_time() - planned:.3f} s afterwards, for {len(changes):,} changes",
            flush=True,
        )

    def report(name, connection="ONLINE"):
        return streamer(name, connection, live=dict.fromkeys(feed.view.planner.state.streamers[name].held, 0))

    await step("cold", [stream(f"cam/{number}") for number in range(STREAMS)])
    await step("all report live", [report(f"s{number}") for number in range(STREAMERS)])
    await step("one streamer offline", [report("s0", "OFFLINE")])
    await step("a rack offline", [report(f"s{number + 1}", "OFFLINE") for number in range(RACK)])


async def main():
    gc.disable()  # or a collection would be counted against whichever step it fell into
    async with contextlib.AsyncExitStack() as stack:
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "log.db"
        events = SqliteLog(path)
        stack.push_async_callback(events.close)
        await measure(Site(path, events, await stack.enter_async_context(events.lead(CLUSTER_CHANGES)), stack))


if __name__ == "__main__":
    asyncio.run(main())

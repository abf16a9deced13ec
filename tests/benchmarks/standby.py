"""What a standby is worth to a viewer of an edge when the ingest dies, and what it costs that edge."""

import asyncio
import contextlib
import statistics
import time

import psutil

from headend.agent.switch.feed import Feed
from headend.tasks.supervision import background
from tests.benchmarks.viewers import STREAM
from tests.support.processes import running_up
from tests.support.sources import AAC, H264, Sources
from tests.support.standby import Viewer, frozen, kill_machine
from tests.support.video import Agent, declare
from tests.support.waiting import eventually

CAMERAS = 10
CAMERA = f"{H264} -r 25 -g 25 {AAC}"
STREAMS = 50
COST_SECONDS = 15
STREAMERS = [{"name": "a", "labels": ["first"]}, {"name": "b"}, {"name": "e", "kind": "KIND_EDGE"}]


@contextlib.asynccontextmanager
async def fleet(folder, streams):
    """Gives the ingest of all the streams, and the edge. The time-outs are the defaults."""
    async with (
        running_up(folder) as server,
        Agent(folder, "a", server) as first,
        Agent(folder, "b", server) as second,
        Agent(folder, "e", server, archive=False) as edge,
    ):
        await asyncio.gather(first.online(), second.online(), edge.online())
        await declare(server, STREAMERS, [{**stream, "labels": ["preferred_first"]} for stream in streams])
        for stream in streams:
            for agent in (first, second) if stream["standby"] else (first,):
                await agent.live(stream["name"])
        yield first, edge


async def gap(viewer, fault_time):
    """The longest wait between two decoded frames, and whether the viewer had to connect again."""
    reconnected = False
    while sum(frame.time > fault_time + 1 for frame in viewer.frames) < 25:
        await asyncio.sleep(0.1)
        if viewer.ended:  # its decoder has just given out the last frame from before the fault
            earlier = [frame for frame in viewer.frames if frame.time <= fault_time + 1]
            viewer, reconnected = Viewer(viewer.url, earlier), True
    with viewer:
        return viewer.longest_wait(fault_time), reconnected


async def gaps(folder, fault):
    """By whether the stream has a standby, the `gap` of each camera's viewer."""
    with Sources(folder) as sources, contextlib.ExitStack() as stack:
        urls, began = [sources.rtsp(CAMERA)], time.monotonic()
        for number in range(1, CAMERAS):  # their keyframes are spread over the interval
            await asyncio.sleep((began + number / CAMERAS - time.monotonic()) % 1)
            urls.append(sources.rtsp(CAMERA))
        streams = [
            {"name": f"cam-{number}-{standby:d}", "sources": [url], "standby": standby}
            for number, url in enumerate(urls)
            for standby in (True, False)
        ]
        async with fleet(folder, streams) as (ingest, edge):
            viewers = [Viewer(edge.rtsp(stream["name"])) for stream in streams]
            await asyncio.gather(*(viewer.plays(100) for viewer in viewers))
            fault_time = time.monotonic()
            if fault == "frozen":
                stack.enter_context(frozen(ingest))
            else:
                await kill_machine(ingest)
            async with asyncio.timeout(120):
                found = await asyncio.gather(*(gap(viewer, fault_time) for viewer in viewers))
            stack.close()
    return {True: found[::2], False: found[1::2]}


class Reader(Feed):
    """A viewer that only counts the bytes once it plays, and so leaves the processor to the edge."""

    received = 0

    def buffer_updated(self, nbytes):
        if self.activity.heard < 0:
            super().buffer_updated(nbytes)
        else:
            self.received, self.activity.heard = self.received + nbytes, time.monotonic()


async def edge_cost(folder, standby):
    """The edge's CPU in per cent of a core and its MB, with all that it runs, and the Mbit/s that its viewers get."""
    with Sources(folder) as sources:
        url = sources.rtsp(STREAM)
        streams = [{"name": f"cam-{number}", "sources": [url], "standby": standby} for number in range(STREAMS)]
        async with fleet(folder, streams) as (_, edge):
            urls = [edge.rtsp(stream["name"]).replace("//", "//any:one@") for stream in streams]
            viewers = [Reader(url, lambda *_: None) for url in urls]
            async with background(*(viewer.run() for viewer in viewers)):
                for stream in streams:
                    await edge.live(stream["name"])
                await eventually(lambda: all(viewer.activity.flows(time.monotonic()) for viewer in viewers))
                processes = [psutil.Process(edge.popen.pid), *edge.children()]
                before, start = sum(sum(each.cpu_times()[:2]) for each in processes), time.monotonic()
                received = sum(viewer.received for viewer in viewers)
                await asyncio.sleep(COST_SECONDS)
                used = sum(sum(each.cpu_times()[:2]) for each in processes) - before
                assert not any(viewer.error for viewer in viewers)
                seconds, bits = time.monotonic() - start, 8 * (sum(viewer.received for viewer in viewers) - received)
                megabytes = sum(each.memory_full_info().pss for each in processes) / 1e6
                return 100 * used / seconds, megabytes, bits / seconds / 1e6


def print_gaps(in_new_folder):
    print(f"the gap for an RTSP viewer of an edge, of {CAMERAS} cameras with a keyframe every second:")
    for fault in ("killed", "frozen"):
        for standby, found in in_new_folder(gaps, fault).items():
            seconds, reconnected = zip(*found, strict=True)
            figures = f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"
            print(f"  ingest {fault}, {'standby' if standby else 'plain'}: {figures}, {sum(reconnected)} reconnected")


def print_standby(in_new_folder):
    print_gaps(in_new_folder)
    print(f"an edge with one RTSP viewer on each of {STREAMS} streams of 2 Mbit/s with sound, over {COST_SECONDS} s:")
    for standby in (False, True):
        cpu, megabytes, sent = in_new_folder(edge_cost, standby)
        print(
            f"  {'standby' if standby else 'plain'}: {cpu:.0f}% of a core, {megabytes:.0f} MB, {sent:.0f} Mbit/s sent"
        )

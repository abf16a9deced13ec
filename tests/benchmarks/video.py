"""Real video: how soon a viewer has frames after a machine dies, how soon 500 paths reach MediaMTX, and what a stream
costs that ffmpeg remuxes."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from headend.v1.inventory_pb2 import GetStreamerRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.benchmarks.crowded import agent_beside_bare, print_crowded
from tests.benchmarks.playback import first_frames, print_first_frames
from tests.benchmarks.standby import print_standby
from tests.benchmarks.viewers import edge_beside_bare, print_viewers
from tests.benchmarks.wall import print_wall
from tests.support.processes import running_up
from tests.support.programs import extend_path
from tests.support.sources import AAC, H264, MP2, Sources
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames
from tests.support.waiting import eventually

RUNS = 5
OFFLINE_SECONDS = 5
PATHS = 500
STREAMS = 4
COST_SECONDS = 6
# A channel of 720p at 25 frames a second and 4 Mbit/s. Copying costs by the packet, whatever the picture shows.
CHANNEL = f"{H264} -t 4 -s 1280x720 -r 25 -g 50 -b:v 4M -minrate 4M -maxrate 4M -bufsize 1M"
CHANNEL += " -x264-params repeat-headers=1:nal-hrd=cbr"
KINDS = {
    "plain (RTSP, AAC)": lambda sources: [sources.rtsp(f"{CHANNEL} {AAC} -ac 2")] * STREAMS,
    "remuxed (MPEG-TS over UDP, MP2 to AAC)": lambda sources: [sources.udp(f"{CHANNEL} {MP2}") for _ in range(STREAMS)],
}


async def failover(folder):
    """Seconds from the end of the offline time-out, counted from the last report, to a decoded frame on the edge."""
    async with (
        running_up(folder, "--signal-lost-after", "2s", "--offline-after", f"{OFFLINE_SECONDS}s") as server,
        Camera(folder, gop_seconds=1) as camera,
        Agent(folder, "a", server) as first,
        Agent(folder, "b", server) as second,
        Agent(folder, "e", server) as edge,
    ):
        await asyncio.gather(first.online(), second.online(), edge.online())
        streamers = [{"name": "a", "labels": ["first"]}, {"name": "b"}, {"name": "e", "kind": "KIND_EDGE"}]
        await declare(server, streamers, [{"name": "cam", "sources": [camera.rtsp], "labels": ["preferred_first"]}])
        await first.live("cam")
        await has_frames(edge.rtsp("cam"))
        await first.kill()
        await eventually(lambda: decoded_frames(edge.rtsp("cam"), 1), 60)
        back = time.time()
        status = (await server.inventory.GetStreamer(GetStreamerRequest(name="a"))).streamer.status
        return back - status.report_time.ToMicroseconds() / 1e6 - OFFLINE_SECONDS


async def paths(folder):
    """Seconds from the apply until the agent reports the config as applied, which it reads back from MediaMTX."""
    async with running_up(folder) as server, Camera(folder) as camera, Agent(folder, "a", server) as agent:
        await declare(server, [{"name": "a"}])
        await agent.online()
        start = time.monotonic()
        streams = [{"name": f"cam-{i}", "sources": [f"{camera.rtsp}-{i}"]} for i in range(PATHS)]
        revision = await declare(server, streams=streams)

        async def applied():
            config = await server.renderer.GetConfig(GetConfigRequest(streamer="a", min_revision=revision))
            status = await agent.reported()
            return len(status.streams.entries) == PATHS and status.config_version == config.version

        await eventually(applied, 120)
        return time.monotonic() - start


def usage(agent):
    """The CPU seconds and the bytes of the agent with all that it runs. Shared memory counts by its share (PSS)."""
    processes = [psutil.Process(agent.popen.pid), *agent.children()]
    return sum(sum(p.cpu_times()[:2]) for p in processes), sum(p.memory_full_info().pss for p in processes)


async def stream_cost(folder, source):
    """For each recorded stream: its share of the CPU in per cent of a core, the MB that it adds, and its ffmpegs."""
    async with running_up(folder) as server, Agent(folder, "a", server) as agent:
        with Sources(folder) as sources:
            await declare(server, [{"name": "a"}])
            urls, _ = await asyncio.gather(asyncio.to_thread(source, sources), agent.online())
            await eventually(lambda: agent.children("mediamtx"))
            _, idle_bytes = usage(agent)
            streams = [{"name": f"cam-{i}", "sources": [url], "dvr": {}} for i, url in enumerate(urls)]
            await declare(server, streams=streams)
            for stream in streams:
                await agent.live(stream["name"])
            (before, _), start = usage(agent), time.monotonic()
            await asyncio.sleep(COST_SECONDS)
            (after, held), seconds = usage(agent), time.monotonic() - start
            each = 100 * (after - before) / seconds, (held - idle_bytes) / 1e6, len(agent.children("ffmpeg"))
            return [figure / STREAMS for figure in each]


def in_new_folder(measure, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(measure(Path(folder), *arguments))


def print_seconds(title, measure):
    seconds = [in_new_folder(measure) for _ in range(RUNS)]
    print(f"{title}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s of {RUNS}")


def print_costs():
    print(f"each of {STREAMS} recorded streams of 720p at 4 Mbit/s, over {COST_SECONDS} s:")
    for kind, source in KINDS.items():
        cpu, megabytes, ffmpegs = in_new_folder(stream_cost, source)
        print(f"  {kind}: {cpu:.1f}% of a core, {megabytes:.0f} MB, {ffmpegs:g} ffmpeg")


CASES = {
    "wall": lambda: print_wall(in_new_folder, recorded=True),
    "wall-unrecorded": lambda: print_wall(in_new_folder, recorded=False),
    "crowded": lambda: print_crowded(*in_new_folder(agent_beside_bare)),
    "failover": lambda: print_seconds("frames again after the offline time-out", failover),
    "paths": lambda: print_seconds(f"{PATHS} paths applied", paths),
    "playback": lambda: print_first_frames(in_new_folder(first_frames)),
    "remux": print_costs,
    "standby": lambda: print_standby(in_new_folder),
    "viewers": lambda: print_viewers(*in_new_folder(edge_beside_bare)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, help="Run one case.")
    only = parser.parse_args().only
    extend_path()
    for name in [only] if only else CASES:
        CASES[name]()


if __name__ == "__main__":
    main()

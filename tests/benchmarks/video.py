"""Real video: how soon a viewer has frames after a machine dies, and how soon 500 paths reach MediaMTX."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from headend.v1.inventory_pb2 import GetStreamerRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from tests.support.processes import running_up
from tests.support.programs import extend_path
from tests.support.video import Agent, Camera, declare, decoded_frames, has_frames
from tests.support.waiting import eventually

RUNS = 5
OFFLINE_SECONDS = 5
PATHS = 500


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


def main():
    extend_path()
    for title, measure in (("frames again after the offline time-out", failover), (f"{PATHS} paths applied", paths)):
        seconds = []
        for _ in range(RUNS):
            with tempfile.TemporaryDirectory() as folder:
                seconds.append(asyncio.run(measure(Path(folder))))
        print(f"{title}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s of {RUNS}")


if __name__ == "__main__":
    main()

"""What a wall of thumbnails costs the streamer that ingests all of its streams, beside the same streamer unwatched."""

import asyncio
import math
import os
import time

import aiohttp
import psutil

from tests.support.processes import running_up
from tests.support.sources import SILENT, Sources
from tests.support.video import Agent, declare

TILES = int(os.environ.get("WALL_TILES", 100))
SETTLING_SECONDS, BASELINE_SECONDS = 3, 8
CONNECTIONS = 6  # as a browser opens
# 720p with a keyframe every 2 s. Few frames lie between, so that one small machine can carry a hundred of them.
CAMERA = f"-c:v libx264 -preset veryfast -pix_fmt yuv420p -t 4 -s 1280x720 -r 5 -g 10 -b:v 400k {SILENT}"
CAMERA += " -x264-params repeat-headers=1:bframes=0"


def cpu_seconds(agent):
    """Of the agent and all that it runs."""
    return sum(sum(each.cpu_times()[:2]) for each in [psutil.Process(agent.popen.pid), *agent.children()])


async def cores_over(agent, seconds):
    before, start = cpu_seconds(agent), time.monotonic()
    await asyncio.sleep(seconds)
    return (cpu_seconds(agent) - before) / (time.monotonic() - start)


async def watch(session, url, name, rounds):
    """Asks as a tile of the console does, and puts each new picture into the queue `rounds`."""
    taken = -math.inf
    while True:
        async with session.get(url, params={"stream": name, "thumbnail": "true"}) as answer:
            body = await answer.read()
            assert answer.status == 200, body
        # A picture that is sent again is as old as before, to the second of `Age`.
        if (then := time.monotonic() - int(answer.headers["Age"])) > taken + 1.5:
            taken = then
            rounds.put_nowait(body)
        await asyncio.sleep(int(answer.headers["Refresh"]))


async def wall(folder, recorded):
    """The cores without the wall, and the seconds and CPU seconds of filling it and of renewing it."""
    async with running_up(folder) as server, Agent(folder, "a", server) as agent:
        with Sources(folder) as sources:
            source, _ = await asyncio.gather(asyncio.to_thread(sources.rtsp, CAMERA), agent.online())
            names = [f"cam-{number}" for number in range(TILES)]
            settings = {"sources": [source], "bitrate_kbps": 400} | ({"dvr": {}} if recorded else {})
            await declare(server, [{"name": "a"}], [{"name": name, **settings} for name in names])
            for name in names:
                await agent.live(name)
            await asyncio.sleep(SETTLING_SECONDS)
            baseline = await cores_over(agent, BASELINE_SECONDS)

            url, rounds = f"http://127.0.0.1:{agent.ports[4]}/v1/view/snapshot.jpg", [asyncio.Queue() for _ in names]

            async def next_round():
                """The seconds until every tile has another picture, and the CPU seconds above the baseline."""
                before, start = cpu_seconds(agent), time.monotonic()
                for pictures in rounds:
                    while not pictures.empty():
                        pictures.get_nowait()
                await asyncio.gather(*(pictures.get() for pictures in rounds))
                seconds = time.monotonic() - start
                return seconds, cpu_seconds(agent) - before - baseline * seconds

            connector = aiohttp.TCPConnector(limit=CONNECTIONS)
            async with aiohttp.ClientSession(connector=connector) as session, asyncio.TaskGroup() as group:
                tiles = [group.create_task(watch(session, url, *each)) for each in zip(names, rounds, strict=True)]
                filling, refreshing = await next_round(), await next_round()
                for tile in tiles:
                    tile.cancel()
            return baseline, filling, refreshing


def print_wall(in_new_folder, recorded):
    baseline, (fill_seconds, fill_cpu), (seconds, cpu) = in_new_folder(wall, recorded)
    print(f"a wall of {TILES} thumbnails of {'recorded' if recorded else 'unrecorded'} 720p streams on one streamer:")
    print(f"  without the wall: {baseline:.3f} of a core")
    print(f"  filling it, once: {fill_seconds:.1f} s, and {fill_cpu:.2f} CPU seconds more")
    print(f"  while it is open: {cpu / seconds:.3f} of a core more, over the {seconds:.0f} s that renew every tile")

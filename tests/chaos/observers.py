"""What is watched while the faults go on: the disks, the renderers' configs, the streamers' failures, and crashes."""

import asyncio
import contextlib
import time

import grpc

from headend.v1.renderer_pb2 import GetConfigRequest
from tests.chaos.history import COUNTED, CRASHES, Deletion, Span


def segments(agent, stream="*"):
    with contextlib.suppress(FileNotFoundError):  # a folder went while it was listed
        return list(agent.archive.glob(f"{stream}/**/*.mp4"))
    return segments(agent, stream)


async def watch_recordings(cluster, history):
    """Note each segment that vanishes after it was seen with video in it."""
    seen = {}
    while True:
        present = {}
        for agent in cluster.agents:
            for file in await asyncio.to_thread(segments, agent):
                key = agent.name, file.relative_to(agent.archive).parts[0], float(file.stem.replace("-", "."))
                if key in seen or _has_video(file):
                    present[key] = file
        history.counts["segments recorded"] += len(present.keys() - seen.keys())
        history.deletions += [Deletion(*key, time.time()) for key in seen.keys() - present.keys()]
        seen = present
        await asyncio.sleep(1)


def _has_video(file):
    with contextlib.suppress(FileNotFoundError), file.open("rb") as segment:
        return b"mdat" in segment.read(4096)
    return False


async def watch_configs(cluster, history):
    async def watch(renderer):
        while True:
            for agent in cluster.agents:
                await asyncio.sleep(0.5)
                with contextlib.suppress(grpc.aio.AioRpcError):
                    config = await renderer.stub.GetConfig(GetConfigRequest(streamer=agent.name), timeout=2)
                    history.configs.add((renderer.name, agent.name, config.revision, counted_roles(config)))

    await asyncio.gather(*map(watch, cluster.of("renderer")))


def counted_roles(config):
    return frozenset((stream.name, stream.role) for stream in config.streams if stream.role in COUNTED)


async def watch_failures(cluster, history):
    """Note when each streamer has truly failed, by what was done to it and not by what Headend believes."""
    before = time.time()
    while True:
        await asyncio.sleep(0.25)
        now = time.time()
        for agent in filter(cluster.has_failed, cluster.agents):
            spans = history.failures[agent.name]
            spans.append(Span(spans.pop().start if spans and spans[-1].end == before else before, now))
        before = now


async def watch_processes(cluster, history):
    """Start again a process that ends by itself, as a supervisor would."""
    while True:
        await asyncio.sleep(0.5)
        for node in cluster.nodes.values():
            if node.running and (status := node.process.poll()) is not None:
                node.running = False
                history.violate(CRASHES, f"{node.name} ended with status {status}")
                await node.start()


ALL = (watch_recordings, watch_configs, watch_failures, watch_processes)

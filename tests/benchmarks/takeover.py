"""Placement alone, in processes of its own on Kafka: how soon a standby plans, and what reads cost a failover.

This process writes inventory's topic. Every streamer reports each of its streams live, and one reports every 100 ms.
"""

import asyncio
import contextlib
import re
import statistics
import tempfile
import time
import uuid
from collections import defaultdict

import aiohttp
import grpc

from headend.eventlog.kafka import KafkaLog
from headend.events.topics import CLUSTER_CHANGES
from headend.v1 import placement_pb2 as api
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from tests.benchmarks.rig import Rig
from tests.placement.records import checkpoint, stream, streamer
from tests.support import clusters
from tests.support.kafka import running_kafka
from tests.support.processes import Server
from tests.support.waiting import eventually

FAILOVERS = 5
_PLANNED = re.compile(r"it planned ([\d.]+) s after its election")


class Inventory:
    """Writes what inventory would."""

    def __init__(self, writer, cluster):
        self._writer, self._lock, self.revision = writer, asyncio.Lock(), 0
        self.settings = {each["name"]: each for each in cluster["streamers"]}
        self.held = defaultdict(dict)

    async def write(self, records):
        async with self._lock:
            self.revision += 1
            await self._writer.append([*records, checkpoint(self.revision)])
            return self.revision

    def report(self, name, connection="ONLINE"):
        load = {"cpu_percent": 20 + self.revision % 7}
        return streamer(
            connection=connection, heard=time.time(), live=self.held[name], load=load, **self.settings[name]
        )

    async def keep_reporting(self):
        for name in self.settings:
            await self.write([self.report(name)])
            await asyncio.sleep(0.1)

    async def lose_one(self):
        """Mark a streamer offline. Return one of its streams, its name and the revision."""
        name, held = next(each for each in reversed(self.held.items()) if each[1])
        revision = await self.write([self.report(name, "OFFLINE")])
        del self.held[name]
        return next(iter(held)), name, revision


async def _check_moved(server, cam, lost, revision):
    request = api.ListAssignmentsRequest(filter=f"stream = {cam}", min_revision=revision)
    (held,) = (await server.placement.ListAssignments(request)).assignments
    assert held.streamer != lost


async def _failover_ms(inventory, stub):
    """From the commit of a streamer's loss until a watch has the new layout."""
    cam = next(iter(next(held for held in reversed(inventory.held.values()) if held)))
    watch = stub.WatchAssignments(api.WatchAssignmentsRequest(stream=cam))
    await watch.read()
    _, lost, _ = await inventory.lose_one()
    start = time.monotonic()
    while (await watch.read()).layouts[0].assignments[0].streamer == lost:
        pass
    watch.cancel()
    return (time.monotonic() - start) * 1000


def _reads(server):
    stub = server.placement

    async def whole(call):
        async for chunk in call:
            if getattr(chunk, "last_chunk", False):
                call.cancel()
                break

    async def metrics():
        async with aiohttp.request("GET", f"http://{server.http}/metrics") as response:
            assert "headend_leader" in await response.text()

    counts = dict.fromkeys(["count_copies", "count_failing", "count_standbys", "with_advice"], True)
    return {
        "idle": lambda: asyncio.sleep(0.1),
        "list": lambda: stub.ListAssignments(api.ListAssignmentsRequest(filter="nowhere")),
        "health": lambda: stub.ListStreamHealth(api.ListStreamHealthRequest()),
        "summary": lambda: stub.SummarizeLayout(api.SummarizeLayoutRequest(**counts)),
        "explain": lambda: stub.ExplainStream(api.ExplainStreamRequest(stream="cam-1")),
        "metrics": metrics,
        "watch": lambda: whole(stub.WatchAssignments(api.WatchAssignmentsRequest())),
        "rebalance": lambda: stub.Rebalance(api.RebalanceRequest(validate_only=True, max_moves=1)),
        "what_if": lambda: whole(stub.PreviewChange(iter([api.PreviewChangeRequest(lose_streamers=["node-1"])]))),
    }


async def _under_reads(inventory, server, stub):
    figures = {}
    for name, read in _reads(server).items():
        done = asyncio.Event()

        async def keep_reading(read=read, done=done):
            while not done.is_set():
                await read()

        reading, samples = asyncio.create_task(keep_reading()), []
        for _ in range(FAILOVERS):
            await asyncio.sleep(0.23)
            samples.append(await _failover_ms(inventory, stub))
        done.set()
        await reading
        figures |= {f"{name}_ms": statistics.median(samples), f"{name}_worst_ms": max(samples)}
    return figures


async def _is_warm(server):
    with contextlib.suppress(aiohttp.ClientError):
        return (await server.health())[1] == "this placement is on standby"


async def takeover(streamers=5000, streams=100_000):
    cluster, prefix = clusters.flat(streamers, streams), f"{uuid.uuid4().hex}."
    async with contextlib.AsyncExitStack() as stack:
        kafka = stack.enter_context(running_kafka())
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="headend-bench-"))
        events = KafkaLog(kafka.address, prefix=prefix)
        stack.push_async_callback(events.close)
        inventory = Inventory(await stack.enter_async_context(events.lead(CLUSTER_CHANGES)), cluster)
        await inventory.write([*map(inventory.report, inventory.settings), *(stream(**s) for s in cluster["streams"])])

        def placement():
            flags = "--kafka", kafka.address, "--kafka-prefix", prefix
            return stack.enter_async_context(Server(folder, "serve", "placement", *flags))

        leader = await (await placement()).ready()
        async for page in Rig.pages(leader.placement.ListAssignments, api.ListAssignmentsRequest()):
            for held in page.assignments:
                inventory.held[held.streamer][held.stream] = 2000
        assert sum(map(len, inventory.held.values())) == streams
        revision = await inventory.write(list(map(inventory.report, inventory.settings)))
        await leader.placement.ListAssignments(api.ListAssignmentsRequest(min_revision=revision, page_size=1))
        reporting = asyncio.create_task(inventory.keep_reporting())
        stack.callback(reporting.cancel)
        # On a connection of its own, or the watch would wait behind the answers to the reads.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        channel = await stack.enter_async_context(grpc.aio.insecure_channel(leader.address, options))
        figures = await _under_reads(inventory, leader, PlacementServiceStub(channel))

        start, standby = time.monotonic(), await placement()
        await eventually(lambda: _is_warm(standby), 120, interval=0.2)
        figures["warm_up_s"] = time.monotonic() - start
        await leader.kill()
        loss = await inventory.lose_one()
        figures["takeover_s"] = float((await eventually(lambda: _PLANNED.search(standby.output()), 60))[1])
        await _check_moved(standby, *loss)
        return figures

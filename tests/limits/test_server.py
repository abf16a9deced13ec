import asyncio
import resource
from collections import Counter

import aiohttp
import grpc
import pytest

from headend.access import throttle
from headend.inventory.api.apply import MAX_OPEN_APPLIES
from headend.model import bounds
from headend.rpc.channel import MAX_MESSAGE_BYTES
from headend.serving.entries import MAX_ENTRIES
from headend.v1 import inventory_pb2 as api
from headend.v1.placement_pb2 import WatchAssignmentsRequest
from headend.v1.renderer_pb2 import GetConfigRequest, WatchConfigRequest
from tests.limits.capped import MIB, capped_up, outcome
from tests.support.processes import running_up
from tests.support.video import Agent
from tests.support.waiting import eventually

NEVER_SILENT = ("--signal-lost-after", "10m", "--offline-after", "20m", "--mass-offline-after", "30m")


def create(server, **stream):
    return server.inventory.CreateStream(api.CreateStreamRequest(stream={"name": "a", **stream}))


def apply(server, **part):
    return server.inventory.Apply(iter([api.ApplyRequest(**part)]))


def report(server, name, **more):
    return server.inventory.ReportStatus(api.ReportStatusRequest(streamer=name, **more))


def tiny_entries(count, *path):
    """A message with this many empty entries at this path of field numbers."""
    data = bytes([path[-1] << 3 | 2, 0]) * count
    for number in reversed(path[:-1]):
        length = [len(data) >> shift & 127 for shift in (0, 7, 14, 21)]
        data = bytes([number << 3 | 2, *(byte | 128 for byte in length[:-1]), length[-1]]) + data
    return data


async def test_a_request_past_a_limit_is_refused_by_name(tmp_path):
    async with capped_up(tmp_path) as server:
        assert (await outcome(create(server, title="a" * MAX_MESSAGE_BYTES))).startswith("RESOURCE_EXHAUSTED")
        assert "the limit is 256" in await outcome(create(server, labels=map(str, range(257))))
        assert "the limit is 32" in await outcome(create(server, sources=["rtsp://h"] * 33))
        await create(server)
        update = api.UpdateStreamRequest(stream={"name": "a"}, update_mask={"paths": ["title"] * 101})
        assert "the limit is 100" in await outcome(server.inventory.UpdateStream(update))

        def edges(start):
            return [{"name": f"{start}{n}", "kind": "KIND_EDGE"} for n in range(bounds.MAX_EDGES)]

        await apply(server, streamers=edges("old"))
        await apply(server, streamers=edges("new"), prune=True)
        await apply(server, streamers=[edges("apart")[0] | {"namespace": "other"}])
        refusal = await outcome(apply(server, streamers=edges("more")[:1]))
        assert refusal == "RESOURCE_EXHAUSTED: the namespace '' would have 1,001 edges; the limit is 1,000"

        watches = {
            throttle.MAX_CONFIG_WATCHES_PER_STREAMER: lambda: server.renderer.WatchConfig(
                WatchConfigRequest(streamer="m")
            ),
            throttle.MAX_LAYOUT_WATCHES_PER_CALLER: lambda: server.placement.WatchAssignments(
                WatchAssignmentsRequest()
            ),
        }
        for most, watch in watches.items():
            held = [watch() for _ in range(most)]
            await asyncio.gather(*(call.read() for call in held))
            refusal = await outcome(watch().read())
            assert refusal.startswith("RESOURCE_EXHAUSTED")
            assert refusal.endswith(f"the limit is {most}")
            held.pop().cancel()

            async def has_room(watch=watch):
                return await outcome(watch().read()) == "OK"

            await eventually(has_room)

        async with aiohttp.ClientSession(f"http://{server.http}") as web:
            assert (await web.get("/play/a", data=b"a" * (MIB + 1))).status == 413
            assert (await web.get(f"/play/{'a' * 9000}")).status == 400


@pytest.mark.long
async def test_full_messages_of_tiny_entries_are_refused_and_leave_no_memory_behind(tmp_path):
    service, full = "/headend.v1.InventoryService", MAX_MESSAGE_BYTES // 2 - 16
    lists = {"ReportStatus": (5, 1), "CreateStream": (1, 4), "CreateStreamer": (1, 10, 6, 1), "Apply": (2,)}
    async with capped_up(tmp_path) as server:

        def send(method, count):
            data = tiny_entries(count, *lists[method])
            return outcome(server.channel.stream_unary(f"{service}/{method}")(iter([data])))

        before = server.memory
        refusals = await asyncio.gather(*(send(method, full) for method in [*lists] * 2))
        assert set(refusals) == {"RESOURCE_EXHAUSTED: too many list entries in one message: the limit is 300,000"}
        # These are parsed, into tens of megabytes each, and then refused for what they hold.
        for method in [*lists] * 5:
            refusal = await send(method, MAX_ENTRIES)
            assert refusal != "OK"
            assert "list entries" not in refusal
        assert server.memory - before < 200 * MIB


async def test_a_flood_is_refused_and_a_report_does_not_wait_behind_it(tmp_path):
    lowered = {
        "headend.access.throttle.CALLS_BURST": 200,
        "headend.access.throttle.CALLS_PER_SECOND": 5,
        "headend.web.limits.REQUESTS_BURST": 20,
        "headend.web.limits.REQUESTS_PER_SECOND": 1,
    }
    async with capped_up(tmp_path, lowered=lowered) as server:
        writes = [create(server, name=f"s{n}") for n in range(400)]
        await writes[5]
        revision = (await report(server, "first")).revision
        flood = await asyncio.gather(*map(outcome, writes))
        stored = [(await write).revision for write, said in zip(writes, flood, strict=True) if said == "OK"]
        assert sum(later > revision for later in stored) > 20
        refusal = "RESOURCE_EXHAUSTED: too many calls from this caller: the limit is 5 a second, after a burst of 200"
        assert set(flood) == {"OK", refusal}
        assert set(await asyncio.gather(*(outcome(report(server, f"m{n}")) for n in range(50)))) == {"OK"}
        async with aiohttp.ClientSession(f"http://{server.http}") as web:
            assert {(await web.get("/play/none")).status for _ in range(60)} == {404, 429}
            assert (await web.get("/healthz")).status == 200


async def test_applies_are_limited_in_number_in_memory_together_and_in_patience(tmp_path):
    lowered = {"headend.model.bounds.MAX_FILE_BYTES": MIB, "headend.serving.parts.MAX_PAUSE_SECONDS": 3}
    async with capped_up(tmp_path, lowered=lowered) as server:
        large = api.ApplyRequest(streams=[{"name": f"s{n}", "title": "a" * 2000} for n in range(300)])
        pair = [server.inventory.Apply() for _ in range(2)]
        await asyncio.gather(*(call.write(large) for call in pair))
        pair_ends = [asyncio.create_task(outcome(call)) for call in pair]
        first = await next(asyncio.as_completed(pair_ends))
        assert first == "RESOURCE_EXHAUSTED: the applies that are open at once may hold at most 1 MiB"
        idle = [server.inventory.Apply() for _ in range(MAX_OPEN_APPLIES + 1)]
        ends = Counter(await asyncio.gather(*map(outcome, idle)))
        assert set(ends) == {
            "RESOURCE_EXHAUSTED: too many applies at once: the limit is 4",
            "DEADLINE_EXCEEDED: no part of the apply came for 3 s, and nothing was stored",
        }
        await asyncio.gather(*pair_ends)  # the other of the pair holds its memory until its own patience ends
        assert (await server.inventory.Apply(iter([large]))).streams.created == 300


@pytest.mark.long
async def test_watchers_that_never_read_cost_bounded_memory_and_then_catch_up(tmp_path):
    """Each round changes 1 MiB of the config and about half that of the layout."""

    async def change(server, turn):
        names = [f"{'ab'[turn % 2]}{n}".ljust(200, "x") for n in range(250)]
        streams = [{"name": name, "sources": [f"rtsp://h/{turn}".ljust(4000, "x")]} for name in names]
        revision = (await apply(server, streamers=[{"name": machine}], streams=streams, prune=True)).revision
        return await server.renderer.GetConfig(GetConfigRequest(streamer=machine, min_revision=revision, page_size=1))

    machine, rounds = "m" * 200, 30
    # Without this, gRPC's own window would take in megabytes for a client that does not read.
    small_window = [("grpc.http2.bdp_probe", 0)]
    async with (
        capped_up(tmp_path, *NEVER_SILENT) as server,
        grpc.aio.insecure_channel(server.address, small_window) as to,
    ):
        await report(server, machine)
        for turn in range(4):
            await change(server, turn)
        renderer, placement = type(server.renderer)(to), type(server.placement)(to)
        configs = [renderer.WatchConfig(WatchConfigRequest(streamer=machine)) for _ in range(16)]
        layouts = [placement.WatchAssignments(WatchAssignmentsRequest()) for _ in range(16)]
        await asyncio.gather(*(call.read() for call in configs + layouts))
        before = server.memory
        for turn in range(rounds):
            latest = await change(server, turn)
        assert server.memory - before < 200 * MIB  # queues would hold over 480 MiB

        updates = 0
        while (await configs[0].read()).version != latest.version:
            updates += 1
        assert updates < rounds / 3
        while not (await layouts[0].read()).snapshot:
            pass


async def test_a_server_and_an_agent_take_all_the_open_files_that_they_may(tmp_path):
    _, hard = before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard - 1, hard))
    try:
        async with running_up(tmp_path) as server, Agent(tmp_path, "a", server) as agent:
            await agent.online()
            for process in (server, agent):
                assert resource.prlimit(process.popen.pid, resource.RLIMIT_NOFILE) == (hard, hard)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)

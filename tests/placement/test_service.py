"""The service over real gRPC and a real log."""

import asyncio
import contextlib
import time
from types import SimpleNamespace

import grpc
import pytest

from headend.eventlog.sqlite import SqliteLog
from headend.eventlog.sqlite_file import LogFile
from headend.events.commits import replay
from headend.events.topics import ASSIGNMENTS
from headend.v1 import layout_pb2 as pb
from headend.v1.placement_pb2 import ListAssignmentsRequest, ListUnmetDemandsRequest, WatchAssignmentsRequest
from tests.placement.records import deleted, stream, streamer
from tests.support.waiting import eventually


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value


async def pages(method, request):
    found = [await method(request)]
    while found[-1].next_page_token:
        request.page_token = found[-1].next_page_token
        found.append(await method(request))
    return found


async def listed(stub, **request):
    found = await pages(stub.ListAssignments, ListAssignmentsRequest(**request))
    return [(held.stream, held.streamer) for page in found for held in page.assignments]


async def whole(watch):
    chunks = [await watch.read()]
    while not chunks[-1].last_chunk:
        chunks.append(await watch.read())
    return chunks


async def test_nothing_is_answered_until_inventory_has_written(site):
    placement = await site.start(ready=False)
    assert (await refusal(listed(placement.stub))).code() == grpc.StatusCode.UNAVAILABLE
    await site.write()
    await eventually(lambda: placement.service.health().ready)
    assert await listed(placement.stub) == []


async def test_a_read_waits_for_its_revision_and_half_a_write_is_not_planned(site):
    await site.write(streamer("a"))
    stub = (await site.start()).stub
    waiting = asyncio.create_task(listed(stub, min_revision=2))
    await site.writer.append([stream("one")])
    assert await listed(stub) == []
    await site.write(stream("two"), headers={"traceparent": "t"})
    assert await waiting == [("one", "a"), ("two", "a")]
    stored = await replay(site.events, ASSIGNMENTS)
    assert (stored.checkpoint.revision, stored.headers) == (2, {"traceparent": "t"})
    assert stored.values.keys() == {"term", "stream/one", "stream/two"}


async def test_assignments_are_paged_in_order_and_filtered(site):
    names = ["a", "a-1", "a.b", "a/b", "b"]
    await site.write(streamer("m"), streamer("e", kind="KIND_EDGE"), *map(stream, reversed(names)))
    stub = (await site.start()).stub
    assert await listed(stub, page_size=3) == [(name, machine) for name in names for machine in "em"]
    assert await listed(stub, page_size=2, filter="role = edge") == [(name, "e") for name in names]
    assert await listed(stub, page_size=1, filter="stream = a/b") == [("a/b", "e"), ("a/b", "m")]
    assert await listed(stub, filter="streamer = m AND role = edge") == []
    assert await listed(stub, filter="stream = a AND stream = b") == []
    revision = await site.write(deleted("a.b"), stream("a0"))
    found = await listed(stub, filter="streamer = m", min_revision=revision)
    assert [name for name, _ in found] == ["a", "a-1", "a/b", "a0", "b"]


async def test_a_bad_request_names_its_field(site):
    await site.write()
    stub = (await site.start()).stub
    for field, value in {"filter": "colour = red", "page_token": "x", "page_size": -1, "min_revision": -1}.items():
        error = await refusal(listed(stub, **{field: value}))
        assert (error.code(), error.details().split(":")[0]) == (grpc.StatusCode.INVALID_ARGUMENT, field)


async def test_unmet_demands_are_paged_and_filtered_with_their_reasons(site):
    cams = [stream(name, dvr={"backups": 1}) for name in "xyz"]
    await site.write(streamer("a"), streamer("b", "OFFLINE", archives=["y"]), *cams)
    stub = (await site.start(startup_delay_seconds=0)).stub

    async def unmet(**request):
        found = await pages(stub.ListUnmetDemands, ListUnmetDemandsRequest(**request))
        return [demand for page in found for demand in page.unmet_demands]

    backup, cleanup = pb.ROLE_DVR_BACKUP, pb.ROLE_DVR_CLEANUP
    demands = await unmet(page_size=1)
    assert [(d.stream, d.role) for d in demands] == [("x", backup), ("y", backup), ("y", cleanup), ("z", backup)]
    assert [count.reason for count in demands[0].reasons] == [pb.REASON_OFFLINE, pb.REASON_ALREADY_ASSIGNED]
    assert await unmet(filter="streamer = b") == [demands[2]]
    assert await unmet(filter="stream = y") == demands[1:3]
    assert await unmet(filter="stream = nobody") == []
    assert await unmet(min_revision=await site.write(streamer("b"))) == []


async def test_a_watch_sends_a_snapshot_then_changes_with_their_causes(site):
    await site.write(streamer("a"))
    stub = (await site.start()).stub
    everything = stub.WatchAssignments(WatchAssignmentsRequest())
    only = stub.WatchAssignments(WatchAssignmentsRequest(stream="cam"))
    for watch in (everything, only):
        (first,) = await whole(watch)
        assert (first.snapshot, first.revision, list(first.layouts)) == (True, 1, [])
    await site.write(stream("cam"), stream("other"))
    assert [layout.stream for layout in (await everything.read()).layouts] == ["cam", "other"]
    assert [change.stream for change in (await only.read()).changes] == ["cam"]
    await site.write(deleted("cam"))
    gone = await only.read()
    assert (gone.snapshot, gone.revision, list(gone.layouts)) == (False, 3, [pb.StreamLayout(stream="cam")])
    assert [(change.action, change.cause) for change in gone.changes] == [(pb.ACTION_REMOVE, pb.CAUSE_STREAM_REMOVED)]


async def test_a_layout_larger_than_one_message_comes_in_chunks_and_pages(site):
    names = [f"{number:0200}" for number in range(6000)]
    await site.write(streamer("m" * 200))
    stub = (await site.start()).stub
    early = stub.WatchAssignments(WatchAssignmentsRequest())
    await whole(early)
    await site.write(*map(stream, names))
    difference = await whole(early)
    assert sum(len(chunk.changes) for chunk in difference) == 6000
    for chunks in (difference, await whole(stub.WatchAssignments(WatchAssignmentsRequest()))):
        assert [layout.stream for chunk in chunks for layout in chunk.layouts] == names
    found = await pages(stub.ListAssignments, ListAssignmentsRequest(page_size=10_000))
    assert len(found) > 1
    assert [held.stream for page in found for held in page.assignments] == names


async def test_a_standby_is_unavailable_then_takes_over_and_moves_nothing(site):
    await site.write(streamer("b"), stream("one"), stream("two"))
    leader = await site.start()
    before = await leader.stub.ListAssignments(ListAssignmentsRequest(min_revision=await site.write(streamer("a"))))
    async with contextlib.aclosing(SimpleNamespace(aclose=(events := SqliteLog(site.path)).close)):
        standby = await site.start(events, ready=False)
        error = await refusal(listed(standby.stub))
        assert (error.code(), standby.service.health().ready) == (grpc.StatusCode.UNAVAILABLE, False)
        assert "standby" in error.details()
        await leader.end()
        await eventually(lambda: standby.service.health().ready)
        assert await standby.stub.ListAssignments(ListAssignmentsRequest()) == before
        await standby.end()


async def test_a_deposed_leader_shows_nothing_unwritten_ends_its_watches_and_starts_over(site):
    await site.write(streamer("a"))
    placement = await site.start()
    watch = placement.stub.WatchAssignments(WatchAssignmentsRequest())
    await whole(watch)
    with contextlib.closing(LogFile(site.path)) as file:
        file.fence(ASSIGNMENTS)
    await site.write(stream("cam"))
    assert (await refusal(watch.read())).code() == grpc.StatusCode.UNAVAILABLE
    await eventually(lambda: placement.service.health().ready)
    assert await listed(placement.stub, min_revision=2) == [("cam", "a")]


async def test_the_startup_delay_ends_by_itself_when_the_rest_never_come(site):
    now = time.time()
    await site.write(streamer("a", "OFFLINE", heard=now), streamer("b", "OFFLINE", heard=now), stream("cam"))
    stub = (await site.start(startup_delay_seconds=0.2)).stub
    began = time.time()
    revision = await site.write(streamer("a", heard=now))
    (held,) = (await stub.ListAssignments(ListAssignmentsRequest(min_revision=revision))).assignments
    assert held.assign_time.ToNanoseconds() / 1e9 >= began + 0.19


async def test_assigned_applied_and_live_are_told_apart_by_what_the_streamer_reports(site):
    def entry(name, state, role="ROLE_INGEST", error=""):
        return {"name": name, "role": role, "state": f"STREAM_STATE_{state}", "error": error}

    async def stages(*records):
        page = await stub.ListAssignments(ListAssignmentsRequest(min_revision=await site.write(*records)))
        return {f"{held.stream} {held.streamer}": (held.stage, held.error) for held in page.assignments}

    await site.write(streamer("a"), streamer("e", kind="KIND_EDGE"), *map(stream, "wxyz"))
    stub = (await site.start()).stub
    assert set((await stages()).values()) == {(pb.STAGE_ASSIGNED, "")}
    entries = [entry("w", "LIVE"), entry("x", "FAILING", error="refused"), entry("y", "LIVE", "ROLE_DVR_BACKUP")]
    edge = streamer("e", kind="KIND_EDGE", entries=[entry("w", "LIVE", "ROLE_EDGE")])
    assert await stages(streamer("a", entries=entries), edge) == {
        **dict.fromkeys(["w a", "w e"], (pb.STAGE_LIVE, "")),
        "x a": (pb.STAGE_APPLIED, "refused"),
        **dict.fromkeys(["y a", "z a"], (pb.STAGE_ASSIGNED, "")),
        **dict.fromkeys(["x e", "y e", "z e"], (pb.STAGE_APPLIED, "")),
    }
    assert (await stages(streamer("a", "SIGNAL_LOST", entries=entries)))["w a"] == (pb.STAGE_ASSIGNED, "")


async def test_a_handover_expires_with_no_further_input_and_watchers_are_told(site):
    await site.write(streamer("a", live={"cam": 1}), streamer("b"), stream("cam"))
    watch = (await site.start(handover_seconds=0.2)).stub.WatchAssignments(WatchAssignmentsRequest())
    await watch.read()
    await site.write(streamer("a", live={"cam": 1}, limits={"streams": 0}))
    while (layout := (await watch.read()).layouts[0]).handovers:
        assert (layout.handovers[0].from_streamer, layout.handovers[0].to_streamer) == ("a", "b")
    assert [held.streamer for held in layout.assignments] == ["b"]

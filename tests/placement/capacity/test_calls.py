"""`GetCapacity` on the service: its answer, its limits, and that planning goes on meanwhile."""

import asyncio
import os
from types import SimpleNamespace

import grpc
import psutil
import pytest

from headend.placement.api.capacity import asking, calls
from headend.v1.capacity_pb2 import GetCapacityRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest, PreviewChangeRequest
from tests.placement.planner.plain import cluster_of
from tests.placement.records import stream, streamer
from tests.support.clusters import flat
from tests.support.waiting import eventually

Code = grpc.StatusCode


@pytest.fixture
async def stub(site):
    await site.write(*(streamer(name, limits={"streams": 2}) for name in "ab"), *(stream(f"cam{n}") for n in "123"))
    return (await site.start(startup_delay_seconds=0)).stub


@pytest.fixture
def endless(monkeypatch):
    """Makes each answer take for ever, and counts those that are being worked on."""
    work = SimpleNamespace(running=0)

    async def ask(cluster, request):
        work.running += 1
        try:
            await asyncio.Event().wait()
        finally:
            work.running -= 1

    monkeypatch.setattr(calls, "ask", ask)
    return work


async def refusal(call):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await call
    return caught.value.code(), caught.value.details()


async def layout(stub, revision):
    page = await stub.ListAssignments(ListAssignmentsRequest(min_revision=revision))
    return {(held.stream, held.streamer) for held in page.assignments}


async def test_it_answers_for_the_present_layout_and_changes_nothing(stub):
    before = await layout(stub, 1)
    found = await stub.GetCapacity(GetCapacityRequest(min_revision=1, like_stream="cam1", like_streamer="a"))
    assert (found.revision, found.room.fit, found.streamers.failing, found.streamers.additions.count) == (1, 1, 2, 1)
    assert await layout(stub, 1) == before


async def test_a_failover_and_a_preview_do_not_wait_for_it_and_a_caller_that_leaves_stops_it(site, stub, endless):
    call = stub.GetCapacity(GetCapacityRequest(min_revision=1))
    await eventually(lambda: endless.running)
    revision = await site.write(streamer("a", "OFFLINE"), streamer("b", limits={"streams": 3}))
    assert {holder for _, holder in await layout(stub, revision)} == {"b"}
    assert [part.revision async for part in stub.PreviewChange([PreviewChangeRequest()])] == [revision]
    call.cancel()
    await eventually(lambda: not endless.running)


async def test_the_process_is_killed_when_its_answer_is_no_longer_wanted():
    def workers():
        found = psutil.process_iter(["ppid", "cmdline"])
        return [x for x in found if x.info["ppid"] == os.getpid() and "capacity.worker" in str(x.info["cmdline"])]

    asked = asyncio.ensure_future(asking.ask(cluster_of(flat(200, 2000)), GetCapacityRequest(like_stream="cam-0")))
    (worker,) = await eventually(workers)
    worker.suspend()  # so that it cannot end by itself
    asked.cancel()
    await asyncio.wait([asked])
    assert not worker.is_running()


async def test_calls_past_the_limits_of_number_time_and_size_are_refused(stub, endless, monkeypatch):
    request = GetCapacityRequest(min_revision=1)
    open_calls = [stub.GetCapacity(request) for _ in range(calls.MAX_OPEN_CALLS + 1)]
    refusals = [asyncio.ensure_future(refusal(call)) for call in open_calls]
    assert await next(asyncio.as_completed(refusals)) == (
        Code.RESOURCE_EXHAUSTED,
        "too many questions about capacity at once: the limit is 4",
    )
    await eventually(lambda: endless.running == 1)
    for call in open_calls:
        call.cancel()
    await asyncio.gather(*refusals, return_exceptions=True)
    await eventually(lambda: not endless.running)

    monkeypatch.setattr(calls, "MAX_SECONDS", 0.05)
    assert "not worked out within 0.05 s" in (await refusal(stub.GetCapacity(request)))[1]
    monkeypatch.setattr(calls, "MAX_SECONDS", 50)
    monkeypatch.setattr(asking, "MAX_STREAMS", 2)
    assert "and this cluster has 2 and 3" in (await refusal(stub.GetCapacity(request)))[1]


async def test_a_bad_request_is_refused_with_its_field(stub):
    for request, code, words in (
        ({"like_stream": "cam11"}, Code.NOT_FOUND, "did you mean 'cam1'?"),
        ({"like_streamer": "a/b"}, Code.INVALID_ARGUMENT, "like_streamer: "),
        ({"zones": ["x"]}, Code.INVALID_ARGUMENT, "needs like_streamer"),
        ({"like_streamer": "a", "zones": [""]}, Code.INVALID_ARGUMENT, "zones: "),
        ({"like_streamer": "a", "zones": ["x"] * 101}, Code.INVALID_ARGUMENT, "100 zones at most"),
    ):
        given, details = await refusal(stub.GetCapacity(GetCapacityRequest(min_revision=1, **request)))
        assert (given, words in details) == (code, True), details

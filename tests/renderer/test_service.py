import asyncio
from contextlib import aclosing

import grpc
import pytest

from headend.eventlog.log import LogError
from headend.eventlog.sqlite import SqliteLog
from headend.events.commits import NewerFormatError, checkpoint_record
from headend.events.topics import CLUSTER_CHANGES
from headend.renderer import step_reader
from headend.renderer.fleet import Fleet
from headend.renderer.service import Renderer
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError
from headend.tasks.supervision import background
from headend.v1.events_pb2 import Checkpoint
from headend.v1.renderer_pb2 import GetConfigRequest, WatchConfigRequest, WatchConfigResponse
from tests.renderer.records import layout, merged, stream, streamer
from tests.renderer.rig import open_topics, running_renderer
from tests.support.waiting import eventually


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(step_reader, "EXACT_PAIR_WAIT_SECONDS", 0.05)
    monkeypatch.setattr(step_reader, "RETRY_SECONDS", 0.01)


@pytest.fixture
async def topics(tmp_path):
    async with open_topics(tmp_path / "log") as topics:
        await topics.write(merged(streamer("a"), streamer("b"), stream("cam")), layout("cam", a="ingest"))
        yield topics


@pytest.fixture
async def stub(topics):
    async with running_renderer(topics.log) as renderer:
        await eventually(lambda: renderer.health().ready)
        yield renderer.stub


def watch(stub, name, **request):
    return stub.WatchConfig(WatchConfigRequest(streamer=name, **request))


async def whole(call):
    chunks = [await call.read()]
    while not chunks[-1].last_chunk:
        chunks.append(await call.read())
    return chunks


def names(*responses):
    return [config.name for response in responses for config in response.streams]


def ingests(holder, streams, **settings):
    layouts = merged(*(layout(name, **{holder: "ingest"}) for name in streams))
    return merged(*(stream(name, **settings) for name in streams)), layouts


async def refusal(answer):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await answer
    return caught.value.code().name, caught.value.details().split(":")[0]


async def test_calls_are_unavailable_until_both_topics_hold_the_cluster(tmp_path):
    async with open_topics(tmp_path / "log") as topics, running_renderer(topics.log) as renderer:
        await topics.declare(streamer("a"))
        assert (await refusal(watch(renderer.stub, "a").read()))[0] == "UNAVAILABLE"
        assert (await refusal(renderer.stub.GetConfig(GetConfigRequest(streamer="a"))))[0] == "UNAVAILABLE"
        await topics.plan({})
        await eventually(lambda: renderer.health().ready)
        for name in ("a", "unlisted"):
            first = await watch(renderer.stub, name).read()
            assert (first.snapshot, first.last_chunk, names(first), first.cluster_id) == (True, True, [], "one")


async def test_a_watch_gets_a_snapshot_and_then_only_its_own_differences(topics, stub):
    call = watch(stub, "a")
    first = await call.read()
    assert (first.snapshot, names(first), first.revision) == (True, ["cam"], 1)
    await topics.write(*ingests("b", ["other"]))
    await topics.write(streamer("a", cpu=50) | stream("cam", title="Lobby"), {})
    await stub.GetConfig(GetConfigRequest(streamer="a", min_revision=3))
    await topics.write(stream("new"), layout("new", a="ingest") | layout("cam", b="ingest"))
    second = await call.read()
    assert (second.snapshot, names(second), second.removed, second.revision) == (False, ["new"], ["cam"], 4)


async def test_settings_show_only_with_their_layout_even_while_more_keep_coming(topics, stub):
    call = watch(stub, "a")
    await call.read()
    await topics.declare(stream("cam", play_token="2"))
    for planned in range(2, 6):
        await topics.declare(stream("cam", play_token=str(planned + 1)))
        await topics.plan({}, planned)
        response = await call.read()
        assert (response.streams[0].play_token, response.revision) == (str(planned), planned)


async def test_a_client_resumes_with_a_difference_if_its_version_is_known(topics, stub):
    old = (await watch(stub, "a").read()).version
    await topics.write(*ingests("a", ["new"]))
    caught_up = await watch(stub, "a", version=old, min_revision=2).read()
    assert (caught_up.snapshot, names(caught_up)) == (False, ["new"])
    async with running_renderer(topics.log) as other:
        await eventually(lambda: other.health().ready)
        same = await watch(other.stub, "a", version=caught_up.version).read()
        assert (same.snapshot, same.last_chunk, names(same), same.version) == (False, True, [], caught_up.version)
        anew = await watch(other.stub, "a", version=old).read()
        assert (anew.snapshot, sorted(names(anew))) == (True, ["cam", "new"])


async def test_large_snapshots_differences_and_pages_come_in_chunks(topics, stub):
    streams = [f"{n:05}{'x' * 190}" for n in range(6_000)]
    await topics.write(*ingests("b", streams, play_token="t" * 600))
    call = watch(stub, "b", min_revision=2)
    snapshot = await whole(call)
    page = await stub.GetConfig(GetConfigRequest(streamer="b", page_size=10_000))
    await topics.write({}, dict.fromkeys(f"stream/{name}" for name in streams))
    difference = await whole(call)
    assert sorted(names(*snapshot)) == sorted(name for chunk in difference for name in chunk.removed) == streams
    for chunks in (snapshot, difference):
        assert len(chunks) > 1
        assert len({(chunk.version, chunk.snapshot) for chunk in chunks}) == 1
    assert max(message.ByteSize() for message in (*snapshot, *difference, page)) < CHUNK_BYTES + 2_000
    assert page.next_page_token


async def test_a_client_that_does_not_read_is_sent_the_latest_state_and_no_queue(topics, stub):
    streams, steps = [f"cam{n}" for n in range(100)], 60
    call = watch(stub, "b")
    await call.read()
    for step in range(steps):
        await topics.write(*ingests("b", streams, play_token=str(step), sources=["rtsp://" + "x" * 8_000]))
        await stub.GetConfig(GetConfigRequest(streamer="a", min_revision=topics.revision))
    updates = [await whole(call)]
    while updates[-1][-1].revision < topics.revision:
        updates.append(await whole(call))
    assert len(updates) < steps / 2
    assert {config.play_token for chunk in updates[-1] for config in chunk.streams} == {str(steps - 1)}


async def test_a_config_is_read_in_pages_in_order_of_name(topics, stub):
    await topics.write(*ingests("a", ["z", "b", "m"]))
    first = await stub.GetConfig(GetConfigRequest(streamer="a", page_size=2, min_revision=2))
    second = await stub.GetConfig(GetConfigRequest(streamer="a", page_size=2, page_token=first.next_page_token))
    assert (names(first), names(second), second.next_page_token) == (["b", "cam"], ["m", "z"], "")
    assert first.version == second.version == (await watch(stub, "a").read()).version


async def test_bad_requests_are_refused_naming_the_field(stub):
    for field, value in [("streamer", "a/b"), ("streamer", ""), ("min_revision", -1)]:
        request = {"streamer": "a", field: value}
        assert await refusal(stub.WatchConfig(WatchConfigRequest(**request)).read()) == ("INVALID_ARGUMENT", field)
    for field, value in [("streamer", "x" * 999), ("page_size", -1), ("page_token", "nonsense")]:
        request = {"streamer": "a", field: value}
        assert await refusal(stub.GetConfig(GetConfigRequest(**request))) == ("INVALID_ARGUMENT", field)
    assert (await refusal(stub.GetConfig(GetConfigRequest(streamer="nobody"))))[0] == "NOT_FOUND"


async def test_a_start_while_placement_is_down_serves_the_last_layout(topics):
    await topics.declare(stream("unplanned"))
    async with running_renderer(topics.log) as renderer:
        await eventually(lambda: renderer.health().ready)
        call = watch(renderer.stub, "a")
        first = await call.read()
        assert (names(first), first.revision) == (["cam"], 1)
        await topics.plan(layout("unplanned", a="ingest"))
        assert names(await call.read()) == ["unplanned"]


class ReplaceableLog:
    """Reads one real log, and then, as when the topics were lost, another."""

    reachable = True
    refusal = ""

    def __init__(self, log):
        self.log = log

    async def read(self, topic):
        log = self.log
        async with aclosing(log.read(topic)) as batches:
            async for batch in batches:
                if log is not self.log:
                    raise LogError("the topic was lost")
                yield batch


async def test_a_watch_goes_on_through_the_loss_of_the_log_and_never_steps_back(topics, tmp_path):
    log = ReplaceableLog(topics.log)
    await topics.write(*ingests("a", ["gone"]))
    async with running_renderer(log) as renderer, open_topics(tmp_path / "second") as second:
        await eventually(lambda: renderer.health().ready)
        call = watch(renderer.stub, "a")
        await call.read()
        await second.write(streamer("a"), {})
        log.log = second.log
        await topics.declare({})
        await eventually(lambda: renderer.health().problems)
        assert renderer.health().ready
        assert names(await renderer.stub.GetConfig(GetConfigRequest(streamer="a"))) == ["cam", "gone"]
        await second.write(*ingests("a", ["cam", "new"]))
        response = await call.read()
        assert (response.snapshot, names(response), response.removed) == (False, ["new"], ["gone"])
        assert not renderer.health().problems


async def test_a_log_of_a_newer_format_ends_the_renderer(tmp_path):
    log = SqliteLog(tmp_path / "log")
    async with log.lead(CLUSTER_CHANGES) as writer:
        await writer.append([checkpoint_record(Checkpoint(format=99, cluster_id="one"))])
    with pytest.raises(NewerFormatError):
        await asyncio.wait_for(Renderer(log).run(), 30)
    await log.close()


async def test_a_config_that_is_first_asked_for_during_a_step_shows_that_step_whole(topics):
    pausing, go_on = asyncio.Event(), asyncio.Event()

    class SlowFleet(Fleet):
        def _refresh_all(self, *given):
            pausing.set()
            while not go_on.is_set():
                yield
            yield from super()._refresh_all(*given)

    renderer = Renderer(topics.log, fleet_type=SlowFleet)
    async with background(renderer.run()):
        await eventually(lambda: renderer.health().ready)
        await topics.write(*ingests("a", ["new"]))
        await pausing.wait()
        async with aclosing(renderer.watch_config(WatchConfigRequest(streamer="a"), None)) as chunks:
            first = asyncio.ensure_future(anext(chunks))
            for _ in range(10):
                await asyncio.sleep(0)
            go_on.set()
            response = WatchConfigResponse.FromString(await first)
    assert (names(response), response.revision) == (["cam", "new"], 2)


async def test_no_config_is_rendered_from_a_step_that_failed(topics):
    pausing, go_on = asyncio.Event(), asyncio.Event()

    class FailingFleet(Fleet):
        def _refresh_all(self, *given):
            pausing.set()
            while not go_on.is_set():
                yield
            raise ZeroDivisionError

    renderer = Renderer(topics.log, fleet_type=FailingFleet)
    running = asyncio.create_task(renderer.run())
    await eventually(lambda: renderer.health().ready)
    await topics.write({}, {"stream/cam": None})
    await pausing.wait()
    first = asyncio.ensure_future(anext(renderer.watch_config(WatchConfigRequest(streamer="a"), None)))
    await asyncio.sleep(0)
    go_on.set()
    with pytest.raises(RefusalError, match="after a fault"):
        await first
    with pytest.raises(ZeroDivisionError):
        await running


async def test_a_watch_that_began_before_its_streamer_was_listed_gets_its_streams(topics, stub):
    call = watch(stub, "later")
    await call.read()
    await topics.write(streamer("later"), {})
    await topics.write(*ingests("later", ["new"]))
    response = await call.read()
    assert (names(response), response.snapshot, response.revision) == (["new"], False, 3)

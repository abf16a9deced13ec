"""Explaining, previewing and supposing losses, checked against what the service then really does."""

import random
import time

import grpc
import pytest

from headend.eventlog.log import Record
from headend.v1 import explanation_pb2 as why
from headend.v1 import layout_pb2 as pb
from headend.v1 import placement_pb2 as api
from headend.v1.events_pb2 import StreamerRecord, StreamRecord
from tests.placement.records import deleted, stream, streamer
from tests.support.waiting import eventually


async def preview(stub, *records, **request):
    streams = [StreamRecord.FromString(r.value).stream for r in records if r.key.startswith("stream/")]
    streamers = [StreamerRecord.FromString(r.value).streamer for r in records if r.key.startswith("streamer/")]
    whole = api.PreviewChangeResponse()
    async for part in stub.PreviewChange([api.PreviewChangeRequest(streams=streams, streamers=streamers, **request)]):
        whole.MergeFrom(part)
    return whole


async def layout(stub, revision):
    page = await stub.ListAssignments(api.ListAssignmentsRequest(min_revision=revision))
    return {(held.stream, held.streamer, held.role) for held in page.assignments}


def after(before, changes):
    def having(action):
        return {(c.stream, c.streamer, c.role) for c in changes if c.action == action}

    return before - having(pb.ACTION_REMOVE) | having(pb.ACTION_ADD)


async def started(site, *records, **options):
    await site.write(*records)
    return (await site.start(startup_delay_seconds=0, **options)).stub


def any_stream(rng, name):
    dvr = rng.choice([None, {"backups": 0}, {"backups": 1}])
    labels = rng.sample(["required_x", "preferred_y", "z"], rng.randrange(2))
    return stream(name, dvr=dvr, labels=labels, bitrate_kbps=rng.randrange(1, 9) * 1000, priority=rng.randrange(2))


def any_streamer(rng, name, connection="ONLINE"):
    limits = {"streams": rng.randrange(2, 9), "network_kbps": rng.randrange(2, 9) * 10_000}
    kind = "KIND_EDGE" if name == "e" else "KIND_STREAMER"
    return streamer(name, connection, labels=rng.sample("xy", rng.randrange(3)), limits=limits, kind=kind)


@pytest.mark.parametrize("seed", range(4))
async def test_a_preview_is_what_then_happens(site, seed):
    rng, names = random.Random(seed), [f"cam{n}" for n in range(12)]
    machines = [any_streamer(rng, name) for name in "abcde"]
    stub = await started(site, *machines, *(any_stream(rng, name) for name in names))
    moved = 0
    for _ in range(12):
        before = await layout(stub, site.revision)
        edits = [*(any_stream(rng, name) for name in rng.sample(names, 2)), any_streamer(rng, rng.choice("abcde"))]
        told = await preview(stub, *edits)
        assert await layout(stub, site.revision) == before
        assert await layout(stub, await site.write(*edits)) == after(before, told.changes)
        assert (await stub.ListUnmetDemands(api.ListUnmetDemandsRequest())).unmet_demands == told.unmet_demands
        moved += len(told.changes)
    assert moved > 12


@pytest.mark.parametrize("seed", range(3))
async def test_the_critical_streamers_are_those_whose_loss_stops_a_stream(site, seed):
    rng = random.Random(seed)
    stub = await started(site, *(any_streamer(rng, n) for n in "abcd"), *(any_stream(rng, f"c{n}") for n in range(18)))
    stops = {}
    for name in "abcd":
        warnings = (await preview(stub, lose_streamers=[name])).warnings
        if count := sum(warning.kind == why.WARNING_KIND_STREAM_STOPS for warning in warnings):
            stops[name] = count
    critical = await stub.ListCriticalStreamers(api.ListCriticalStreamersRequest())
    assert stops
    assert {each.streamer: each.streams_off_air for each in critical.streamers} == stops


async def test_a_supposed_loss_is_what_a_real_one_does(site):
    machines = streamer("a", labels=["east"]), streamer("b", limits={"streams": 3})
    stub = await started(site, *machines, *(stream(f"cam{n}") for n in range(5)))
    before, told = await layout(stub, 1), await preview(stub, lose_labels=["east"])
    assert list(told.lost_streamers) == ["a"]
    assert [w.kind for w in told.warnings] == [why.WARNING_KIND_STREAM_STOPS] * 2
    lost = await site.write(streamer("a", "OFFLINE", labels=["east"]))
    assert await layout(stub, lost) == after(before, told.changes) != before


async def test_a_preview_warns_of_what_stops_and_of_what_is_deleted(site):
    names = ["gone", "kept", "off", "short"]
    stub = await started(site, streamer("a", archives=names, labels=["gpu"]), *(stream(n, dvr={}) for n in names))
    edits = stream("off"), stream("short", dvr={"retention": {"seconds": 3600}}), stream("new", labels=["required_gup"])
    told = await preview(stub, *edits, delete_streams=["gone"])
    assert [warning.message for warning in told.warnings] == [
        "gone would stop: it is deleted.",
        "The recordings of gone on a would all be deleted after the grace period.",
        "off would no longer be recorded: its recording is switched off.",
        "The recordings of off on a would all be deleted after the grace period.",
        "The recordings of short on a that are older than 1h would be deleted after the grace period.",
        "The stream new has required_gup, and no streamer has 'gup': did you mean 'gpu'?",
    ]


async def test_a_preview_warns_of_overwriting_and_of_what_lies_under_a_former_name(site):
    former = StreamRecord(stream={"name": "old"}, delete_time={"seconds": 1}, renamed_to="idle")
    records = Record("stream/old", former.SerializeToString()), stream("idle", dvr={}, disabled=True)
    stub = await started(site, streamer("a", archives=["cam", "old"]), stream("cam", dvr={}), *records)
    told = await preview(stub, stream("cam", dvr={"when_full": "WHEN_FULL_OVERWRITE"}), delete_streams=["idle"])
    assert [warning.message for warning in told.warnings] == [
        "The recordings of cam on a would be overwritten, oldest first, as soon as a disk is full.",
        "The recordings of idle on a would all be deleted after the grace period.",
    ]


@pytest.mark.parametrize(
    ("edits", "request_", "warns"),
    [
        pytest.param([stream("cam", dvr={}, namespace="x"), streamer("b", namespace="x")], {}, True, id="namespace"),
        pytest.param([stream("cam", dvr={}, labels=["required_y"])], {}, True, id="labels"),
        pytest.param([], {"delete_streamers": ["a"]}, True, id="deleted"),
        pytest.param([], {"lose_streamers": ["a"]}, True, id="lost"),
        pytest.param([streamer("a", draining=True)], {}, True, id="drained, with no address"),
        pytest.param([streamer("a", draining=True, private_url="rtsp://a:8554")], {}, False, id="drained"),
    ],
)
async def test_a_preview_warns_of_recordings_that_would_drop_out_of_the_timeline(site, edits, request_, warns):
    stub = await started(site, streamer("a", archives=["cam"], private_url="rtsp://a:8554"), stream("cam", dvr={}))
    revision = await site.write(streamer("b", labels=["y"]))
    told = await preview(stub, *edits, min_revision=revision, **request_)
    assert [w.message for w in told.warnings] == ["The recordings of cam on a could no longer be played."] * warns


@pytest.mark.parametrize(
    ("request_", "code", "text"),
    [
        ({"lose_streamers": ["edge-l"]}, "NOT_FOUND", "did you mean 'edge-1'"),
        ({"lose_labels": ["west"]}, "NOT_FOUND", "no streamer has the label 'west'"),
        ({"delete_streams": ["cam9"]}, "NOT_FOUND", "no stream named 'cam9'"),
        ({"delete_streams": ["../x"]}, "INVALID_ARGUMENT", "delete_streams[0]"),
    ],
)
async def test_a_mistyped_preview_is_refused_and_not_called_safe(site, request_, code, text):
    stub = await started(site, streamer("edge-1"), stream("cam"))
    with pytest.raises(grpc.aio.AioRpcError) as refused:
        await preview(stub, **request_)
    assert refused.value.code().name == code
    assert text in refused.value.details()


async def test_a_large_preview_comes_in_parts(site):
    stub = await started(site, streamer("a"))
    streams = [{"name": f"{'c' * 100}{n}", "sources": ["rtsp://camera/main"]} for n in range(12_000)]
    parts = [part async for part in stub.PreviewChange([api.PreviewChangeRequest(streams=streams)])]
    assert len(parts) > 1
    assert sum(len(part.changes) for part in parts) == 12_000


async def test_an_explanation_gives_each_verdict_with_its_numbers_and_the_best_takes_over(site):
    limits = {"full": {"streams": 0}, "thin": {"network_kbps": 1000}}
    machines = [streamer(name, limits=own) for name, own in limits.items()]
    stub = await started(site, streamer("a"), *machines, stream("cam"))
    await site.write(streamer("b", load={"cpu_percent": 50}), streamer("c", load={"cpu_percent": 5}))
    told = await stub.ExplainStream(api.ExplainStreamRequest(stream="cam", min_revision=2))
    assert told.summary == "cam is assigned to a."
    (ingest,) = told.roles
    assert ingest.summary == "It stays on a: no other streamer ranks higher."
    assert [verdict.streamer for verdict in ingest.verdicts] == ["a", "c", "b", "thin", "full"]
    assert ingest.verdicts[3].detail == "would carry 4,000 kbit/s, and its limit is 1,000"
    assert await layout(stub, await site.write(streamer("a", "OFFLINE"))) == {("cam", "c", pb.ROLE_INGEST)}


async def test_history_and_the_summary_follow_the_layout(site):
    stub = await started(site, streamer("a"), stream("cam"), stream("far", namespace="far"))

    async def summary():
        return await stub.SummarizeLayout(api.SummarizeLayoutRequest(min_revision=site.revision))

    first = await summary()
    assert (first.streams, first.streams_off_air, first.streamers[0].network_kbps) == (2, 1, 4000)
    await site.write(streamer("b"), streamer("a", "OFFLINE"), deleted("far"))
    assert (await eventually(summary)).streams_off_air == 0
    history = (await stub.ListHistory(api.ListHistoryRequest(stream="cam"))).changes
    assert [(change.action, change.streamer) for change in history] == [
        (pb.ACTION_ADD, "a"),
        (pb.ACTION_REMOVE, "a"),
        (pb.ACTION_ADD, "b"),
    ]
    assert history[1].cause == pb.CAUSE_STREAMER_OFFLINE
    assert 0 <= time.time() - history[1].change_time.seconds < 180
    with pytest.raises(grpc.aio.AioRpcError, match="no stream named 'far'"):
        await stub.ListHistory(api.ListHistoryRequest(stream="far"))

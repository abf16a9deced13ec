import asyncio

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from headend.v1 import inventory_pb2 as api
from headend.v1.events_pb2 import StreamRecord
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE
from tests.support.inventory import published, refusal

CAM = {"name": "cam", "sources": ["rtsp://127.0.0.1:9/cam"]}


async def create(inventory, stream=CAM, **more):
    return await inventory.CreateStream(api.CreateStreamRequest(stream=stream, **more))


async def update(inventory, *paths, **fields):
    request = api.UpdateStreamRequest(stream={"name": "cam", **fields}, update_mask={"paths": paths})
    return await inventory.UpdateStream(request)


async def names(inventory, **request):
    return [stream.name for stream in (await inventory.ListStreams(api.ListStreamsRequest(**request))).streams]


async def record(events, revision):
    return dict((await published(events, revision)).decoded("stream/", StreamRecord))["cam"]


async def test_a_stream_is_created_read_and_deleted(inventory):
    created = await create(inventory)
    assert created.stream.bitrate_kbps == 4000
    assert (await inventory.GetStream(api.GetStreamRequest(name="cam"))).stream == created.stream
    await refusal(create(inventory, CAM | {"title": "other"}), "ALREADY_EXISTS")
    assert (await inventory.GetStream(api.GetStreamRequest(name="cam"))).stream == created.stream

    deleted = await inventory.DeleteStream(api.DeleteStreamRequest(name="cam"))
    assert deleted.revision > created.revision
    await refusal(inventory.GetStream(api.GetStreamRequest(name="cam")), "NOT_FOUND")
    await refusal(inventory.DeleteStream(api.DeleteStreamRequest(name="cam")), "NOT_FOUND")
    assert await names(inventory) == []
    assert (await create(inventory)).stream.etag != created.stream.etag


async def test_a_declared_streamer_is_approved_and_offline(inventory):
    created = await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "a"}))
    assert (created.streamer.approved, created.streamer.status.connection) == (True, CONNECTION_OFFLINE)
    assert not created.streamer.limits.HasField("streams")


async def test_bad_input_names_the_field_and_not_the_password(inventory):
    call = inventory.CreateStream(api.CreateStreamRequest(stream={"name": "all", "sources": ["ftp://u:hunter2@h/x"]}))
    message = await refusal(call, "INVALID_ARGUMENT")
    details = error_details_pb2.BadRequest()
    status = await rpc_status.aio.from_call(call)
    status.details[0].Unpack(details)
    assert [violation.field for violation in details.field_violations] == ["stream.name", "stream.sources[0]"]
    assert message.startswith("stream.name: ")
    assert "hunter2" not in str(status)
    assert (await refusal(inventory.GetStream(api.GetStreamRequest(name="a\0")), "INVALID_ARGUMENT")).startswith("name")


async def test_an_update_changes_only_the_masked_fields(inventory):
    await create(inventory, CAM | {"title": "Lobby", "labels": ["x"], "dvr": {"retention": {"seconds": 60}}})
    stream = (await update(inventory, "labels", "dvr.backups", labels=["y"], title="No", dvr={"backups": 2})).stream
    assert (stream.title, stream.labels, stream.dvr.backups, stream.dvr.retention.seconds) == ("Lobby", ["y"], 2, 60)

    stream = (await update(inventory, dvr={"backups": 1}, priority=3)).stream
    assert (stream.labels, stream.priority, stream.dvr.backups, stream.dvr.retention.seconds) == (["y"], 3, 1, 60)

    assert not (await update(inventory, "dvr")).stream.HasField("dvr")
    assert not (await update(inventory, "dvr.backups")).stream.HasField("dvr")
    assert (await update(inventory, dvr={})).stream.dvr.retention.seconds == 7 * 86_400
    assert (await update(inventory, "*")).stream.sources == []
    assert "did you mean labels" in await refusal(update(inventory, "lables"), "INVALID_ARGUMENT")


async def test_clearing_a_stream_limit_lifts_it_and_does_not_make_it_zero(inventory):
    await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "a", "limits": {"streams": 5}}))
    request = api.UpdateStreamerRequest(streamer={"name": "a"}, update_mask={"paths": ["limits.streams"]})
    assert not (await inventory.UpdateStreamer(request)).streamer.limits.HasField("streams")
    request.streamer.limits.streams = 0
    assert (await inventory.UpdateStreamer(request)).streamer.limits.HasField("streams")


async def test_a_stale_etag_is_refused(inventory):
    etag = (await create(inventory)).stream.etag
    await update(inventory, title="first", etag=etag)
    await refusal(update(inventory, title="second", etag=etag), "ABORTED")
    await refusal(inventory.DeleteStream(api.DeleteStreamRequest(name="cam", etag=etag)), "ABORTED")


async def test_a_retry_gets_the_first_answer_and_changes_nothing(inventory):
    first = await create(inventory, request_id="r1")
    await inventory.DeleteStream(api.DeleteStreamRequest(name="cam"))
    assert await create(inventory, request_id="r1") == first
    assert await names(inventory) == []
    assert "request_id" in await refusal(create(inventory, {"name": "other"}, request_id="r1"), "INVALID_ARGUMENT")


async def test_pages_and_filters_treat_text_as_text(inventory):
    streams = [
        {"name": "B", "labels": ["GPU"], "title": "Большой зал"},
        {"name": "a/1", "labels": ["gpu"], "namespace": "east", "title": "100%"},
        {"name": "a_2", "labels": ["gpu2"], "title": "it's"},
    ]
    await inventory.Apply([api.ApplyRequest(streams=streams)])
    first = await inventory.ListStreams(api.ListStreamsRequest(page_size=2))
    assert ([stream.name for stream in first.streams], first.total_size) == (["B", "a/1"], 3)
    assert await names(inventory, page_token=first.next_page_token) == ["a_2"]
    for text, expected in {
        "labels:gpu": ["a/1"],
        'namespace = "" AND a': ["a_2"],
        "большой": ["B"],
        "%": ["a/1"],
        "_": ["a_2"],
        "it's": ["a_2"],
    }.items():
        assert await names(inventory, filter=text) == expected, text
    for bad in ({"filter": "colour = red"}, {"filter": "a OR b"}, {"page_token": "?"}, {"page_size": -1}):
        assert next(iter(bad)) in await refusal(names(inventory, **bad), "INVALID_ARGUMENT")
    await refusal(names(inventory, page_token=first.next_page_token, filter="a"), "INVALID_ARGUMENT")


async def test_apply_replaces_what_it_lists_and_deletes_only_with_prune(inventory):
    await inventory.Apply(
        [api.ApplyRequest(streams=[CAM, {"name": "old"}, {"name": "same"}], streamers=[{"name": "a"}])]
    )
    parts = [api.ApplyRequest(streams=[{"name": "cam"}]), api.ApplyRequest(streams=[{"name": "same"}, {"name": "new"}])]
    applied = await inventory.Apply(parts)
    assert applied.streams == api.ApplyCounts(created=1, replaced=1, unchanged=1)
    assert await names(inventory) == ["cam", "new", "old", "same"]
    assert (await inventory.Apply(parts)).revision == applied.revision

    pruned = await inventory.Apply([*parts, api.ApplyRequest(prune=True)])
    assert (pruned.streams.deleted, pruned.streamers.deleted) == (1, 1)
    assert await names(inventory) == ["cam", "new", "same"]


async def test_one_bad_entry_stops_the_whole_apply(inventory):
    good = api.ApplyRequest(streams=[CAM])
    for bad, field in (({"name": "x", "bitrate_kbps": -1}, "streams[1].bitrate_kbps"), (CAM, "streams[1].name")):
        assert field in await refusal(inventory.Apply([good, api.ApplyRequest(streams=[bad])]), "INVALID_ARGUMENT")
    assert await names(inventory) == []


@pytest.mark.parametrize("ending", ["cancel", "deadline"])
async def test_an_apply_that_is_cut_short_prunes_nothing(inventory, ending):
    await create(inventory)
    for attempt in range(10):
        call = inventory.Apply(timeout=0.05 if ending == "deadline" else None)
        await call.write(api.ApplyRequest(streams=[{"name": "first-half"}], prune=True))
        if attempt % 2:
            await names(inventory)
        if ending == "cancel":
            call.cancel()
        with pytest.raises((asyncio.CancelledError, grpc.aio.AioRpcError)):
            await call
    await create(inventory, {"name": "later"})
    assert await names(inventory) == ["cam", "later"]


async def test_the_grace_period_counts_from_the_edit_that_stopped_recording(inventory, events):
    assert not (await record(events, (await create(inventory, CAM | {"dvr": {}})).revision)).HasField(
        "recording_stop_time"
    )
    off = await update(inventory, "dvr")
    later = await update(inventory, title="an unrelated edit")
    assert (await record(events, later.revision)).recording_stop_time == off.stream.update_time

    deleted = await record(events, (await inventory.DeleteStream(api.DeleteStreamRequest(name="cam"))).revision)
    assert deleted.delete_time.ToDatetime() > later.stream.update_time.ToDatetime()
    assert deleted.stream.sources == []


async def test_an_apply_that_is_tied_to_a_preview_fails_after_an_edit_and_not_after_a_report(inventory):
    async def apply(title, revision):
        return await inventory.Apply([api.ApplyRequest(streams=[CAM | {"title": title}], preview_revision=revision)])

    previewed = (await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "a"}))).revision
    await inventory.ReportStatus(api.ReportStatusRequest(streamer="a"))
    applied = await apply("first", previewed)
    assert applied.revision > previewed + 1
    await refusal(apply("second", previewed), "ABORTED")
    await refusal(apply("second", applied.revision + 1), "ABORTED")
    await inventory.DeleteStreamer(api.DeleteStreamerRequest(name="a"))
    await refusal(apply("second", applied.revision), "ABORTED")
    assert (await inventory.GetStream(api.GetStreamRequest(name="cam"))).stream.title == "first"


async def test_an_apply_keeps_the_source_options_and_the_channel_that_it_does_not_mention(inventory):
    async def applied(**fields):
        counts = (await inventory.Apply(iter([api.ApplyRequest(streams=[CAM | fields])]))).streams
        return counts.unchanged, (await inventory.GetStream(api.GetStreamRequest(name="cam"))).stream

    await create(inventory, CAM | {"source_options": {"user_agent": "Box"}, "channel": {"id": "a"}})
    assert (await applied())[0] == 1
    _, stream = await applied(title="Gate")
    assert (stream.title, stream.source_options.user_agent, stream.channel.id) == ("Gate", "Box", "a")
    _, stream = await applied(source_options={})
    assert (stream.HasField("source_options"), stream.channel.id) == (False, "a")


async def test_only_an_apply_that_says_so_makes_a_private_stream_public(inventory):
    async def private_after(**fields):
        await inventory.Apply(iter([api.ApplyRequest(streams=[CAM | fields])]))
        return (await inventory.GetStream(api.GetStreamRequest(name="cam"))).stream.private

    assert await private_after(private=True)
    assert await private_after(title="Gate")
    assert (await update(inventory, "title", title="Door")).stream.private
    assert not await private_after(private=False)


async def test_a_mask_changes_one_source_option_and_clears_a_channel(inventory):
    await create(inventory, CAM | {"source_options": {"user_agent": "Box"}, "channel": {"id": "a"}})
    stream = (await update(inventory, "source_options.program", "channel", source_options={"program": 7})).stream
    assert (stream.source_options.user_agent, stream.source_options.program) == ("Box", 7)
    assert not stream.HasField("channel")

import asyncio

from headend.inventory.heartbeats.liveness import Timeouts
from headend.model import bounds
from headend.v1 import inventory_pb2 as api
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE, CONNECTION_ONLINE, CONNECTION_SIGNAL_LOST
from headend.wire.streamers import status_from_proto
from tests.support.inventory import published, refusal, running_inventory
from tests.support.waiting import eventually


async def report(inventory, streamer="a", **fields):
    return await inventory.ReportStatus(api.ReportStatusRequest(streamer=streamer, **fields))


async def get(inventory, name="a"):
    return (await inventory.GetStreamer(api.GetStreamerRequest(name=name))).streamer


async def test_a_streamer_that_announces_itself_waits_for_approval(inventory):
    assert not (await report(inventory)).approved
    streamer = await get(inventory)
    assert (streamer.approved, streamer.status.connection) == (False, CONNECTION_ONLINE)

    await inventory.UpdateStreamer(api.UpdateStreamerRequest(streamer={"name": "a", "approved": True}))
    assert (await report(inventory)).approved
    assert (await get(inventory)).status.connection == CONNECTION_ONLINE

    await inventory.DeleteStreamer(api.DeleteStreamerRequest(name="a"))
    assert not (await report(inventory)).approved
    assert not (await get(inventory)).approved


async def test_only_significant_changes_are_published(inventory, events):
    limits = {"network_kbps": 100_000}
    await inventory.CreateStreamer(api.CreateStreamerRequest(streamer={"name": "a", "limits": limits}))
    etag = (await get(inventory)).etag

    def running(kbps):
        return {"entries": [{"name": "cam", "role": "ROLE_INGEST", "bitrate_kbps": kbps}]}

    revision = (
        await report(inventory, load={"cpu_percent": 50, "network_kbps": 99_000}, streams=running(1000))
    ).revision
    for quiet in ({}, {"streams": running(1100)}, {"load": {"cpu_percent": 53, "network_kbps": 99_500}}):
        assert (await report(inventory, config_version="v7", **quiet)).revision == revision, quiet

    async def shows_the_latest():
        status = (await get(inventory)).status
        return (status.load.cpu_percent, status.config_version) == (53, "v7")

    await eventually(shows_the_latest)
    for change in (
        {"load": {"cpu_percent": 50, "network_kbps": 100_001}},
        {"load": {"cpu_percent": 60, "network_kbps": 100_001}},
        {"streams": running(2000)},
        {"archives": {"names": ["cam"]}},
        {"hardware": {"gpus": 1}},
    ):
        later = (await report(inventory, **change)).revision
        assert later > revision, change
        revision = later
    status = dict((await published(events, revision)).decoded("streamer/", StreamerRecord))["a"].streamer.status
    assert (status.load.cpu_percent, status.streams.entries[0].bitrate_kbps, status.archives.names) == (
        60,
        2000,
        ["cam"],
    )
    assert (await get(inventory)).etag == etag


async def test_lists_are_asked_for_when_the_stored_ones_are_stale(inventory):
    assert (await report(inventory, lists_version="1")).resend_lists
    assert (await report(inventory, lists_version="1")).resend_lists
    assert not (await report(inventory, lists_version="1", archives={"names": ["cam"]})).resend_lists
    assert not (await report(inventory, lists_version="1")).resend_lists
    assert (await report(inventory, lists_version="2")).resend_lists
    assert (await get(inventory)).status.archives.names == ["cam"]


async def test_a_bad_report_is_refused_whole(inventory):
    for bad, field in (
        ({"streamer": "a/b"}, "streamer"),
        ({"load": {"cpu_percent": float("nan")}}, "load.cpu_percent"),
        ({"archives": {"names": ["ok", "../up"]}}, "archives.names[1]"),
        ({"streams": {"entries": [{"name": "cam"}]}}, "streams.entries[0].role"),
    ):
        assert (await refusal(report(inventory, **bad), "INVALID_ARGUMENT")).startswith(field)
    await refusal(report(inventory, archives={"names": ["x" * 200] * 2000}), "RESOURCE_EXHAUSTED")
    assert (await inventory.ListStreamers(api.ListStreamersRequest())).total_size == 0


async def test_silence_leads_to_signal_lost_then_offline_on_either_replica(database_url, events):
    timeouts = Timeouts(signal_lost_after=1, offline_after=2)
    async with (
        running_inventory(database_url, events, timeouts) as one,
        running_inventory(database_url, events, timeouts) as other,
    ):
        await asyncio.gather(report(one, "a"), report(other, "b"))
        seen = []

        async def a_is_offline():
            await report(other, "b")
            seen.append((await get(one)).status.connection)
            return seen[-1] == CONNECTION_OFFLINE

        await eventually(a_is_offline)
        assert list(dict.fromkeys(seen)) == [CONNECTION_ONLINE, CONNECTION_SIGNAL_LOST, CONNECTION_OFFLINE]
        assert (await get(one, "b")).status.connection == CONNECTION_ONLINE
        await report(other, "a")
        assert (await get(one)).status.connection == CONNECTION_ONLINE


async def test_an_approved_cleanup_is_published_and_outlives_edits_and_reports(inventory, events):
    await refusal(inventory.ApproveCleanup(api.ApproveCleanupRequest(name="a")), "NOT_FOUND")
    await report(inventory)
    await inventory.ApproveCleanup(api.ApproveCleanupRequest(name="a"))
    approval = (await get(inventory)).cleanup_approve_time
    await inventory.Apply([api.ApplyRequest(streamers=[{"name": "a"}])])
    state = await published(events, (await report(inventory, hardware={"gpus": 1})).revision)
    assert approval.seconds
    assert dict(state.decoded("streamer/", StreamerRecord))["a"].streamer.cleanup_approve_time == approval


async def test_a_load_stays_tied_to_the_roles_under_which_it_was_measured(inventory, events):
    async def running_after(names, **fields):
        streams = {"entries": [{"name": name, "role": "ROLE_INGEST"} for name in names]}
        state = await published(events, (await report(inventory, streams=streams, **fields)).revision)
        status = dict(state.decoded("streamer/", StreamerRecord))["a"].streamer.status
        return "".join(sorted(status_from_proto(status).running))

    assert await running_after("xy") == ""
    assert await running_after("xy", load={"cpu_percent": 95}) == "xy"
    assert await running_after("y") == "xy"
    assert await running_after("yz") == "xy"
    assert await running_after("yz", load={"cpu_percent": 94}) == "yz"


async def test_the_largest_streamer_and_report_fit_the_log(inventory, events):
    labels = [chr(0x20000 + i) * bounds.MAX_WORD_LENGTH for i in range(bounds.MAX_LABELS)]
    url = "rtsp://h/".ljust(bounds.MAX_URL_LENGTH, chr(0x20000))
    settings = {"name": "a", "namespace": labels[0], "labels": labels, "private_url": url, "public_url": url}
    await inventory.CreateStreamer(api.CreateStreamerRequest(streamer=settings))
    for letter, load in (("x", {"load": {"cpu_percent": 1}}), ("y", {})):
        names = [f"{i}".ljust(200, letter) for i in range(2163)]
        request = api.ReportStatusRequest(
            streamer="a",
            archives={"names": names[:1477]},
            streams={"entries": [{"name": name, "role": "ROLE_INGEST"} for name in names]},
            endpoints={"rtsp_url": " RTSP://h/".ljust(3990, "p")},
            hardware={"disk_problems": [{"path": "p" * (bounds.MAX_REPORTED_HARDWARE_BYTES - 10)}]},
            **load,
        )
        unknown_field = b"\xfa\x07\x80\x80\x80\x01" + bytes(2**21)
        request.hardware.MergeFromString(unknown_field)
        await published(events, (await inventory.ReportStatus(request)).revision)
    assert (await get(inventory)).status.endpoints.rtsp_url.startswith("rtsp://h/")

from datetime import timedelta

import pytest

from headend.renderer.fleet import Fleet
from headend.renderer.pairing import Step
from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_DVR_CLEANUP, ROLE_DVR_PARTS, ROLE_DVR_RECORD, ROLE_EDGE
from headend.v1.renderer_pb2 import Retention, StreamConfig, WatchConfigResponse
from tests.renderer.records import DAY, SOURCE, WEEK_OF_DVR, deleted, handover, layout, merged, stream, streamer

WEEK = Retention(max_age={"seconds": 7 * DAY})
DISK = {"hardware": {"archive_disks": 1}}


def rendered(settings, layouts, fleet=None, **step):
    """Each listed streamer asks for its config, so that the next step edits it."""
    fleet = fleet or Fleet(timedelta(days=1))
    list(fleet.apply(Step(settings, layouts, "one", 1, **step)))
    for name in fleet.machines:
        fleet.config(name)
    return fleet


def cam(fleet, holder):
    entry = fleet.config(holder).entries.get("cam")
    return entry and WatchConfigResponse.FromString(entry).streams[0]


def peers(*names):
    return [{"streamer": name, "url": f"rtsp://{name}.test", "rtsp_url": f"rtsp://{name}.test"} for name in names]


def test_each_role_gets_what_it_needs_and_no_more():
    fleet = rendered(
        merged(
            stream("cam", dvr=WEEK_OF_DVR, transcode={"height": 720}, play_token="t"),
            *map(streamer, "aepx"),
            *(streamer(name, kind="KIND_DVR") for name in "br"),
        ),
        layout("cam", a="ingest", b="dvr_backup", e="edge", p="dvr_parts", r="dvr_record", x="dvr_cleanup"),
    )
    ingest, archive = peers("a")[0], {"retention": WEEK, "serve_archive": True}
    viewers = {"archive_peers": peers(*"bpr"), "play_token": "t"}
    expected = {
        "a": {"role": "ROLE_INGEST", "sources": [SOURCE], "transcode": {"height": 720}, **viewers},
        "r": {"role": ROLE_DVR_RECORD, "ingest": ingest, "record": True, "archive_peers": peers(*"bp"), **archive},
        "b": {"role": ROLE_DVR_BACKUP, "ingest": ingest, "record": True, "archive_peers": peers(*"pr"), **archive},
        "e": {"role": ROLE_EDGE, "ingest": ingest, "on_demand": True, **viewers},
        "p": {"role": ROLE_DVR_PARTS, "archive_peers": peers(*"br"), **archive},
        "x": {"role": ROLE_DVR_CLEANUP, "retention": WEEK},
    }
    for holder, fields in expected.items():
        assert cam(fleet, holder) == StreamConfig(name="cam", **fields), holder


@pytest.mark.parametrize(
    ("dvr", "writes"), [({}, False), ({"approved": False}, True), ({"namespace": "other"}, True)], ids=str
)
def test_the_ingest_writes_unless_its_namespace_has_an_approved_dvr_streamer(dvr, writes):
    settings = merged(stream("cam", dvr=WEEK_OF_DVR), streamer("a"), streamer("d", kind="KIND_DVR", **dvr))
    config = cam(rendered(settings, layout("cam", a="ingest")), "a")
    assert (config.record, config.serve_archive, config.HasField("retention")) == (writes, writes, writes)


def test_an_ingest_that_no_longer_writes_keeps_its_retention_while_it_holds_the_archive():
    fleet = rendered(stream("cam", dvr=WEEK_OF_DVR) | streamer("a", archives=["cam"]), layout("cam", a="ingest"))
    rendered(streamer("d", kind="KIND_DVR"), layout("cam", a="ingest", d="dvr_record"), fleet)
    assert (cam(fleet, "a").record, cam(fleet, "a").retention) == (False, WEEK)
    assert [peer.streamer for peer in cam(fleet, "d").archive_peers] == ["a"]
    rendered(streamer("a"), {}, fleet)
    assert not cam(fleet, "a").HasField("retention")
    assert not cam(fleet, "d").archive_peers


@pytest.mark.parametrize(
    ("record", "retention"),
    [
        pytest.param(stream("cam", dvr=WEEK_OF_DVR, disabled=True), WEEK, id="disabled"),
        pytest.param(stream("cam", dvr={}), WEEK, id="retention unset"),
        pytest.param(stream("cam", stopped=100), Retention(delete_time={"seconds": 100 + DAY}), id="recording off"),
        pytest.param(stream("cam"), None, id="off since nobody knows when"),
        pytest.param(deleted("cam", 900), Retention(delete_time={"seconds": 900 + DAY}), id="deleted later"),
        pytest.param(deleted("cam", 100), Retention(delete_time={"seconds": 500 + DAY}), id="assigned later"),
        pytest.param({}, Retention(delete_time={"seconds": 500 + DAY}, unaccounted=True), id="orphan"),
        pytest.param({"stream/cam": b"\xff"}, None, id="unreadable"),
    ],
)
def test_a_cleanup_deletes_only_as_the_stream_says(record, retention):
    fleet = rendered(record | streamer("a", archives=["cam"]), layout("cam", at=500, a="dvr_cleanup"))
    assert cam(fleet, "a") == StreamConfig(name="cam", role=ROLE_DVR_CLEANUP, retention=retention)


def test_switching_recording_off_sets_the_ingest_a_deadline_and_switching_it_on_lifts_it():
    settings = stream("cam", stopped=100) | streamer("a", archives=["cam"])
    fleet = rendered(settings, layout("cam", a="ingest"), Fleet(timedelta(seconds=2.5)))
    assert (cam(fleet, "a").record, cam(fleet, "a").retention.delete_time.ToMilliseconds()) == (False, 102_500)
    rendered(stream("cam", dvr=WEEK_OF_DVR), {}, fleet)
    assert (cam(fleet, "a").record, cam(fleet, "a").retention) == (True, WEEK)


@pytest.mark.parametrize(
    ("private", "public", "reported", "url"),
    [
        ("rtsp://in", "https://out", "rtsp://own", "rtsp://in"),
        ("", "https://out", "rtsp://own", "https://out"),
        ("", "", "rtsp://me:p@ss@own:8554/a@b", "rtsp://own:8554/a@b"),
        ("", "", "", ""),
    ],
)
def test_a_peer_is_reached_at_its_best_address_without_credentials(private, public, reported, url):
    settings = stream("cam") | streamer("a", private_url=private, public_url=public, reported=reported)
    assert cam(rendered(settings, layout("cam", a="ingest", e="edge")), "e").ingest.url == url


def test_a_role_that_newer_settings_no_longer_support_is_left_out():
    for record in (deleted("cam", 5), stream("cam", sources=[], dvr=WEEK_OF_DVR)):
        fleet = rendered(record, layout("cam", a="ingest", d="dvr_record", e="edge"))
        assert [cam(fleet, holder) for holder in "ade"] == [None] * 3


def recorder(name, state="LIVE", connection="ONLINE", role="RECORD", **more):
    entry = {"name": "cam", "role": f"ROLE_DVR_{role}", "state": f"STREAM_STATE_{state}", **more}
    told = {"streams": {"entries": [entry]}, "connection": f"CONNECTION_{connection}"}
    return streamer(name, kind="KIND_DVR", archives=["cam"], told=told)


@pytest.mark.parametrize(
    ("report", "writes"),
    [
        pytest.param(recorder("d", ingest="a", media={}), False, id="live"),
        pytest.param(recorder("e", role="BACKUP"), False, id="only the backup is live"),
        pytest.param(recorder("x"), True, id="live, and not assigned"),
        pytest.param(recorder("d", "STARTING"), True, id="starting"),
        pytest.param(recorder("d", "FAILING", not_recording=True), True, id="cannot write"),
        pytest.param(recorder("d", connection="SIGNAL_LOST"), True, id="signal lost"),
        pytest.param(recorder("d", connection="OFFLINE"), True, id="offline"),
        pytest.param(recorder("d", ingest="a"), True, id="an older agent that may still wait for a keyframe"),
        pytest.param(recorder("d", ingest="a", bitrate_kbps=9), False, id="an older agent that has measured"),
        pytest.param(streamer("d", kind="KIND_DVR", archives=["cam"]), False, id="reports only its archives"),
    ],
)
def test_an_ingest_with_disks_writes_while_no_recorder_or_backup_does(report, writes):
    settings = merged(stream("cam", dvr=WEEK_OF_DVR), streamer("a", told=DISK), streamer("d", kind="KIND_DVR"))
    fleet = rendered(settings, layout("cam", a="ingest"))
    assert cam(fleet, "a").record
    assert cam(rendered({}, layout("cam", a="ingest", d="dvr_record", e="dvr_backup"), fleet), "a").record
    config = cam(rendered(report, {}, fleet), "a")
    assert (config.record, config.serve_archive, config.retention == WEEK) == (writes, writes, writes)
    assert cam(rendered(recorder("d", "FAILING") | recorder("e", "FAILING"), {}, fleet), "a").record
    assert not cam(rendered(streamer("a"), {}, fleet), "a").record


def test_an_unreadable_record_leaves_the_last_readable_one_in_force():
    fleet = rendered(stream("cam") | streamer("a"), layout("cam", a="ingest", e="edge"))
    rendered(
        {"stream/cam": b"\xff", "streamer/a": b"\xff", "other/x": b""} | stream("new"),
        {"stream/cam": b"\xff"} | layout("new", b="ingest"),
        fleet,
    )
    assert list(fleet.changed) == ["b"]
    assert cam(fleet, "e").ingest.url == "rtsp://a.test"


def test_an_orphan_is_unaccounted_until_an_approval_that_is_later_than_its_cleanup():
    fleet = rendered({}, layout("cam", at=500, a="dvr_cleanup"))
    for approved, unaccounted in [(499, True), (501, False)]:
        rendered(streamer("a", archives=["cam"], cleanup_approve_time={"seconds": approved}), {}, fleet)
        assert cam(fleet, "a").retention == Retention(
            delete_time={"seconds": max(500, approved) + DAY}, unaccounted=unaccounted
        )


@pytest.mark.parametrize("assigned", [{}, {"a": "dvr_parts"}, {"a": "dvr_backup"}, {"a": "edge"}], ids=str)
def test_an_ingest_that_hands_over_keeps_its_entry_and_its_pullers_until_they_turn(assigned):
    settings = merged(stream("cam", dvr=WEEK_OF_DVR), *map(streamer, "abe"), streamer("d", kind="KIND_DVR"))
    others = {"d": "dvr_record", "e": "edge"}
    fleet = rendered(settings, layout("cam", a="ingest", **others))
    rendered({}, layout("cam", handovers=[handover("ingest", "a", "b")], b="ingest", **others, **assigned), fleet)
    assert list(fleet.changed) == ["b"]
    assert cam(fleet, "b") == cam(fleet, "a")
    rendered({}, layout("cam", handovers=[handover("ingest", "a", "b", True)], b="ingest", **others, **assigned), fleet)
    assert {holder: cam(fleet, holder).ingest.streamer for holder in fleet.changed} == {"d": "b", "e": "b"}


def test_a_recorder_that_hands_over_goes_on_recording_beside_its_successor():
    settings = merged(stream("cam", dvr=WEEK_OF_DVR), *(streamer(name, kind="KIND_DVR") for name in "de"))
    moving = layout("cam", handovers=[handover("dvr_record", "d", "e")], a="ingest", d="dvr_parts", e="dvr_record")
    fleet = rendered(settings, moving)
    assert [(cam(fleet, name).role, cam(fleet, name).record) for name in "de"] == [(ROLE_DVR_RECORD, True)] * 2


def test_an_ingest_that_writes_goes_on_while_it_hands_over_to_a_namespace_with_a_dvr_streamer():
    settings = merged(
        stream("cam", dvr=WEEK_OF_DVR, namespace="east"),
        streamer("a", archives=["cam"], told=DISK),
        streamer("d", kind="KIND_DVR", namespace="east"),
    )
    fleet = rendered(settings, layout("cam", handovers=[handover("ingest", "a", "b")], b="ingest", d="dvr_record"))
    assert [cam(fleet, name).record for name in "abd"] == [True, False, True]

from dataclasses import replace

from headend.model.layout import Action, Assignment, Cause, Change, Reason, Role, UnmetDemand
from headend.model.stream import Dvr, Stream
from headend.model.streamer import Kind, Limits, Status, Streamer
from headend.placement.planner import Planner

CAM = Stream("cam", sources=("publish://",))
NARROW = Streamer("a", limits=Limits(network_kbps=10_000))


def cam_on_narrow(status):
    planner = Planner([Assignment("cam", "a", Role.INGEST)])
    planner.put_stream(CAM)
    planner.put_streamer(NARROW, status)
    planner.put_streamer(Streamer("b"), Status())
    return planner


def moved_for(cause):
    return [Change(Action.REMOVE, "cam", "a", Role.INGEST, cause), Change(Action.ADD, "cam", "b", Role.INGEST, cause)]


def test_relief_waits_until_a_stream_is_unpinned():
    planner = cam_on_narrow(Status(network_kbps=12_000))
    planner.pin("cam", True)
    assert planner.plan() == []
    planner.pin("cam", False)
    assert planner.plan() == moved_for(Cause.NETWORK_LIMIT)


def test_a_pin_does_not_hold_against_the_stream_limit():
    planner = cam_on_narrow(Status())
    planner.pin("cam", True)
    planner.put_streamer(replace(NARROW, limits=Limits(streams=0)), Status())
    assert planner.plan() == moved_for(Cause.STREAM_LIMIT)


def test_a_new_bitrate_counts_only_where_the_measurement_does_not_include_the_stream():
    for running, changes in ((None, []), ({}, moved_for(Cause.NETWORK_LIMIT))):
        planner = cam_on_narrow(Status(network_kbps=5000, running=running))
        assert planner.plan() == []
        planner.put_stream(replace(CAM, bitrate_kbps=9000))
        assert planner.plan() == changes


def test_putting_the_same_status_again_does_not_pass_for_a_new_measurement():
    planner = Planner()
    planner.put_streamer(NARROW, Status())
    for name in "xyz":
        planner.put_stream(replace(CAM, name=name))
    planner.plan()
    planner.put_streamer(replace(NARROW, public_url="https://a.example.com"), Status())
    assert planner.plan() == []
    assert list(planner.unmet()) == [UnmetDemand("z", Role.INGEST, 1, {Reason.NETWORK_LIMIT: 1})]
    planner.put_streamer(NARROW, Status(network_kbps=6000))
    assert planner.plan() == [Change(Action.ADD, "z", "a", Role.INGEST, Cause.DEMAND)]


def test_an_edit_that_is_undone_before_the_plan_changes_nothing():
    planner = cam_on_narrow(Status())
    planner.plan()
    planner.remove_stream("cam")
    planner.remove_streamer("a")
    planner.remove_streamer("never-seen")
    planner.put_stream(CAM)
    planner.put_streamer(NARROW, Status())
    assert planner.plan() == []


def test_the_layout_reads_the_same_by_stream_and_by_streamer():
    planner = Planner()
    planner.put_stream(replace(CAM, dvr=Dvr(backups=1)))
    planner.put_streamer(Streamer("a"), Status(archive_disks=1, archives=frozenset({"gone"})))
    planner.put_streamer(Streamer("e", kind=Kind.EDGE), Status())
    planner.plan()
    assert planner.layout_of("cam") == {"a": Role.INGEST, "e": Role.EDGE}
    assert planner.roles_on("a") == {"cam": Role.INGEST, "gone": Role.DVR_CLEANUP}
    assert planner.roles_on("e") == {"cam": Role.EDGE}
    assert planner.waiting() == {"cam"}
    assert list(planner.unmet(["gone", "unknown"])) == []
    reasons = {Reason.NODE_ROLE: 1, Reason.ALREADY_ASSIGNED: 1}
    assert list(planner.unmet(["cam"])) == [UnmetDemand("cam", Role.DVR_BACKUP, 1, reasons)]

"""What a hold changes in configs, and the list of all archives."""

from headend.client.config import retention_of
from headend.renderer.archive_list import archive_chunks
from headend.renderer.locating import unreadable_archives
from headend.v1.events_pb2 import HoldRecord
from headend.v1.renderer_pb2 import ListArchivesRequest, Retention
from tests.renderer.records import DAY, WEEK_OF_DVR, cluster, deleted, layout, merged, stream, streamer
from tests.renderer.test_entries import cam, rendered


def hold(**fields):
    held = {"id": "h1", "stream": "cam", "start_time": {"seconds": 10}, "end_time": {"seconds": 20}} | fields
    return {"hold/cam/h1": HoldRecord(hold=held).SerializeToString()}


def fleet_with(record, role):
    return rendered(merged(cluster(), record, streamer("a", archives=["cam"])), layout("cam", a=role))


def ranges(fleet):
    return [(held.start_time.seconds, held.end_time.seconds) for held in cam(fleet, "a").holds]


def test_a_held_archive_is_served_and_a_streamer_that_knows_no_holds_finds_no_rule_to_delete_by():
    for record, role in [
        (stream("cam", dvr=WEEK_OF_DVR), "ingest"),
        (stream("cam", stopped=100), "ingest"),
        (stream("cam", dvr=WEEK_OF_DVR, disabled=True), "dvr_cleanup"),
        (deleted("cam", 100), "dvr_cleanup"),
        ({}, "dvr_cleanup"),
    ]:
        fleet = fleet_with(record, role)
        before = cam(fleet, "a")
        held = cam(rendered(hold(), {}, fleet), "a")
        assert ranges(fleet) == [(10, 20)]
        assert retention_of(held) == before.retention != Retention()
        assert {field.name for field, _ in held.retention.ListFields()} <= {"outside_holds", "unaccounted"}
        assert held.serve_archive
        assert held.archive_key


def test_a_released_hold_counts_until_its_grace_period_ends():
    fleet = fleet_with(deleted("cam", 100), "dvr_cleanup")
    before = cam(fleet, "a")
    fleet.holds.now = (500 + DAY) * 10**9 - 1
    assert ranges(rendered(hold(release_time={"seconds": 500}), {}, fleet)) == [(10, 20)]
    fleet.holds.now += 1
    assert cam(rendered({}, {}, fleet), "a") == before


def test_an_unreadable_hold_keeps_its_last_range_or_else_everything():
    fleet = fleet_with(deleted("cam", 100), "dvr_cleanup")
    assert ranges(rendered({"hold/cam/h1": b"\xff"}, {}, fleet)) == [(0, 253_402_300_799)]
    rendered(hold(), {}, fleet)
    assert ranges(rendered({"hold/cam/h1": b"\xff"}, {}, fleet)) == [(10, 20)]


def test_a_machine_whose_disk_is_missing_is_named_though_it_lists_no_archive():
    def with_disk(name, streams, count=1, fault="DISK_FAULT_MISSING"):
        disk = {"path": "/d", "fault": fault, "detail": "is missing", "stream_count": count, "streams": streams}
        return streamer(name, told={"hardware": {"archive_disks": 1, "disk_problems": [disk]}})

    machines = merged(
        with_disk("named", ["cam"]),
        with_disk("maybe", ["bar"], count=200),
        with_disk("other", ["bar"]),
        with_disk("past", ["door"], count=200),
        with_disk("emptied", ["cam"], fault="DISK_FAULT_REPLACED"),
    )
    fleet = rendered(merged(cluster(), stream("cam", dvr=WEEK_OF_DVR), machines), {})
    found = unreadable_archives("cam", fleet.stream("cam")[0], fleet.machines, (), held=False)
    assert [(each.streamer, each.codes) for each in found] == [("maybe", ["disk"]), ("named", ["disk"])]
    assert not list(unreadable_archives("typo", None, fleet.machines, (), held=False))
    (chunk,) = archive_chunks(fleet, ListArchivesRequest())
    assert chunk.streams[0].unserved_streamers == ["maybe", "named"]


def test_the_list_of_archives_is_filtered_and_names_the_machines_that_cannot_be_asked():
    settings = merged(
        cluster(),
        stream("cam", dvr=WEEK_OF_DVR, labels=["x"]),
        stream("east", dvr=WEEK_OF_DVR, namespace="east"),
        stream("live"),
        streamer("a", archives=["cam"]),
        streamer("idle", archives=["cam"]),
        streamer("off", archives=["cam"], told={"connection": "CONNECTION_OFFLINE"}),
    )
    fleet = rendered(settings, layout("cam", a="ingest"))

    def listed(**request):
        return [each for chunk in archive_chunks(fleet, ListArchivesRequest(**request)) for each in chunk.streams]

    first, second = listed()
    assert (first.streamers, first.unserved_streamers, first.absent_streamers) == (["a"], ["idle"], ["off"])
    assert first.archive_key == cam(fleet, "a").archive_key != second.archive_key
    assert listed(labels=["x"]) == listed(namespace="") == [first]
    assert listed(namespace="east") == [second]

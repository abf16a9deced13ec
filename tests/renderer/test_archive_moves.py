"""Which machines copy an archive: to heal it, or to take it from one that drains."""

from headend.renderer.archive_moves import archive_move
from headend.v1.events_pb2 import StreamRecord
from tests.renderer.records import WEEK_OF_DVR, cluster, layout, merged, stream, streamer
from tests.renderer.test_entries import DISK, cam, rendered

TWO_COPIES = WEEK_OF_DVR | {"backups": 1}


def recorders(*names, **told):
    return merged(*(streamer(name, kind="KIND_DVR", told=DISK | told) for name in names))


def draining(archive):
    return merged(cluster(), streamer("x", kind="KIND_DVR", draining=True, archives=[archive], told=DISK))


def targets(fleet, name):
    return [target.peer.streamer for target in archive_move(fleet, "x", name).targets]


def test_an_ingest_that_stands_in_for_recorders_is_given_no_copy_of_the_archive():
    settings = merged(draining("cam"), stream("cam", dvr=TWO_COPIES), streamer("a", told=DISK), recorders("b", "r"))
    fleet = rendered(settings, layout("cam", a="ingest", b="dvr_backup", r="dvr_record", x="dvr_parts"))
    assert cam(fleet, "a").record
    assert [name for name in "abr" if cam(fleet, name).HasField("healing")] == ["b", "r"]
    assert targets(fleet, "cam") == ["b", "r"]


def test_what_lies_under_a_former_name_goes_to_every_machine_that_records_the_stream():
    former = StreamRecord(stream={"name": "old"}, delete_time={"seconds": 1}, renamed_to="cam").SerializeToString()
    settings = merged(draining("old"), stream("cam", dvr=TWO_COPIES), {"stream/old": former}, recorders(*"bcdr"))
    layouts = merged(layout("cam", a="ingest", b="dvr_backup", r="dvr_record"), layout("old", x="dvr_cleanup"))
    assert targets(rendered(settings | streamer("a"), layouts), "old") == ["b", "r"]


def test_a_disabled_streams_archive_goes_to_a_recorder_that_can_write_and_not_to_its_last_ingest():
    failing = recorders(*"bcdef", hardware={"archive_disks": 1, "archive_failing": True})
    machines = merged(draining("cam"), streamer("a", archives=["cam"], told=DISK), recorders("r"), failing)
    fleet = rendered(machines | stream("cam", dvr=WEEK_OF_DVR, disabled=True), layout("cam", x="dvr_cleanup"))
    assert targets(fleet, "cam") == ["r"]

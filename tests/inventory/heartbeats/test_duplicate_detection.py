from headend.inventory.heartbeats.duplicate_detection import admit
from headend.inventory.heartbeats.liveness import Timeouts
from headend.v1 import inventory_pb2 as api
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, CONNECTION_SIGNAL_LOST, StreamerStatus
from tests.support.inventory import refusal
from tests.support.waiting import eventually


def admissions(status, *reports):
    return [admit(status, instance, 1000 + now, Timeouts()).name.lower() for now, instance in reports]


def test_a_restarted_process_takes_over_once_the_old_one_has_stayed_silent():
    status = StreamerStatus(connection=CONNECTION_ONLINE, instance_id="old")
    assert admissions(status, (1, "new"), (3, "new"), (5, "new")) == ["unconfirmed", "unconfirmed", "holder"]
    assert status == StreamerStatus(connection=CONNECTION_ONLINE, instance_id="new")


def test_a_duplicate_is_refused_until_the_first_loses_signal():
    status = StreamerStatus(connection=CONNECTION_ONLINE, instance_id="old")
    assert admissions(status, (1, "new"), (2, "old"), (6, "new")) == ["unconfirmed", "holder", "duplicate"]
    status.connection = CONNECTION_SIGNAL_LOST
    assert admissions(status, (11, "new")) == ["holder"]


def test_two_duplicates_are_both_refused():
    status = StreamerStatus(connection=CONNECTION_ONLINE, instance_id="old")
    reports = (1, "second"), (1, "third"), (2, "old"), (3, "second"), (3, "third")
    assert admissions(status, *reports)[-2:] == ["duplicate", "duplicate"]


def test_a_duplicate_that_has_stopped_is_forgotten():
    status = StreamerStatus(connection=CONNECTION_ONLINE, instance_id="old")
    admissions(status, (1, "new"), (2, "old"), (8, "old"))
    assert not status.HasField("rival")


async def test_a_second_process_under_one_name_changes_nothing_and_shows_in_health(inventory):
    def report(instance, disks):
        return inventory.ReportStatus(
            api.ReportStatusRequest(streamer="a", instance_id=instance, hardware={"archive_disks": disks})
        )

    await report("first", 4)
    await report("second", 0)
    assert (await inventory.GetStreamer(api.GetStreamerRequest(name="a"))).streamer.status.hardware.archive_disks == 4
    await report("first", 4)
    assert "another process" in await refusal(report("second", 0), "ALREADY_EXISTS")
    await eventually(lambda: "two processes report under one name: a" in inventory.health().problems)

"""What is reported of a stream, given what is seen of its frames."""

from dataclasses import replace

import pytest

from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.errors import Cause, ErrorKind, MediaError
from headend.agent.reconcile.paths import Observations, ObservedPath, State, Video
from headend.agent.reconcile.reconciler import Reconciler
from headend.model.layout import Role

RECORDING = Recording("/disk", 60)
INGEST = DesiredStream("cam", Role.INGEST, ("rtsp://camera/1",), recording=RECORDING)
BACKUP = DesiredStream("cam", Role.DVR_BACKUP, ingest="a", ingest_url="rtsp://a", recording=RECORDING)
FULL = MediaError(ErrorKind.RECORDING, "cannot record: the disk is full", 90, Cause.DISK_FULL)


class Machine:
    def __init__(self, desired):
        self.reconciler, self.streams = Reconciler(), {"cam": desired}
        self.plan = self.reconciler.plan(self.streams, Observations(), 100)

    def sees(self, video, error=None, **more):
        paths = {"cam": ObservedPath(self.plan.paths["cam"], True, tracks=("H264",), video=video, **more)}
        observed = Observations(paths, recording_errors={"cam": error} if error else {})
        self.plan = self.reconciler.plan(self.streams, observed, 100)
        return self.plan.statuses["cam"]


@pytest.mark.parametrize("desired", [INGEST, BACKUP], ids=["ingest", "backup"])
@pytest.mark.parametrize(
    ("video", "error", "state"),
    [
        (Video(), None, State.STARTING),
        (Video(99, awaits_disk=True, unwritten_seconds=20), None, State.STARTING),
        (Video(99, awaits_disk=True, unwritten_seconds=30), None, State.FAILING),
        (Video(99, written_time=99), None, State.LIVE),
        (Video(99, written_time=88, unwritten_seconds=12), None, State.FAILING),
        (Video(99, keyframe_seconds=10, written_time=88, unwritten_seconds=12), None, State.LIVE),
        (Video(99, written_time=91), FULL, State.FAILING),
        (Video(99, written_time=99), FULL, State.LIVE),
        (Video(99, written_time=99), replace(FULL, repeated=True), State.FAILING),
    ],
)
def test_a_stream_that_records_is_live_only_while_frames_reach_the_disk(desired, video, error, state):
    status = Machine(desired).sees(video, error)
    assert status.state is state
    assert status.not_recording == status.error.startswith("cannot record") == (state is State.FAILING)


def test_a_backup_whose_frames_stop_connects_again_and_fails_until_they_come():
    machine = Machine(BACKUP)
    assert machine.sees(Video(90, silent_seconds=10)).error == "ingest a: no video frame has come from it for 10 s"
    assert machine.plan.paths["cam"].attempt == 1
    assert machine.sees(Video()).state is State.FAILING
    assert machine.sees(Video(100)).state is State.LIVE


def test_warnings_of_mediamtx_are_reported_unless_nothing_is_lost():
    causes = (Cause.SKIPPED_TRACK, Cause.OVERSIZED_PACKETS, Cause.UNDECODABLE)
    warnings = tuple(MediaError(ErrorKind.SOURCE, "words", 99, cause) for cause in causes)
    status = Machine(INGEST).sees(Video(99), warnings=warnings)
    assert status.state is State.LIVE
    assert [loss.code for loss in status.warnings] == ["track_skipped", "undecodable_packets"]

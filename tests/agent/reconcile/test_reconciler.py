"""The agent's decisions, against a fake MediaMTX."""

from dataclasses import replace

import pytest

from headend.agent.reconcile.conversions import ConversionReport
from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.errors import ErrorKind, MediaError
from headend.agent.reconcile.paths import Observations, ObservedPath, ProbeResult, State, Video
from headend.agent.reconcile.reconciler import Reconciler
from headend.model.layout import Role
from headend.model.stream import Transcode

FIRST, SECOND, THIRD = "rtsp://first/cam", "rtsp://second/cam", "rtsp://third/cam"
RECORDING = Recording("/disk", 60)


class FakeMediaServer:
    """Applies each plan at once. A source in `up` is ready, and one in `down` fails. Time moves 0.5 s a pass."""

    def __init__(self, desired, up=(), down=()):
        self.desired, self.up, self.down = desired, set(up), set(down)
        self.reconciler, self.now, self.more = Reconciler(), 100.0, {}
        self.plan = self.reconciler.plan({}, Observations(), self.now)
        self.history = []

    def run(self, seconds=2.0, **changes):
        self.desired = self.desired and replace(self.desired, **changes)
        for _ in range(round(seconds * 2)):
            self.now += 0.5
            paths = {name: self._seen(path) for name, path in self.plan.paths.items()}
            probes = {
                url: ProbeResult(self.now, "" if url in self.up else "it has no video") for url in self.plan.probes
            }
            observed = replace(Observations(paths, probes), **self.more)
            self.plan = self.reconciler.plan({"cam": self.desired} if self.desired else {}, observed, self.now)
            self.history.append(self.sources)
        return self.plan.statuses.get("cam")

    def _seen(self, path):
        if path.source in self.down:
            return ObservedPath(path, error=MediaError(ErrorKind.SOURCE, "refused", self.now - 0.25))
        return ObservedPath(path, path.source in self.up, round(self.now * 125_000), video=Video(self.now))

    @property
    def sources(self):
        return {name: path.source for name, path in self.plan.paths.items()}


def ingest(*sources, **more):
    return DesiredStream("cam", Role.INGEST, sources, **more)


@pytest.mark.parametrize(("silent", "reported"), [(2, 0), (9.6, 10)])
def test_an_ingest_says_how_late_it_noticed_the_loss_of_its_video_until_that_is_back(silent, reported):
    server = FakeMediaServer(ingest(FIRST), up=[FIRST])
    server.run()
    path = server.plan.paths["cam"]
    server.more = {"paths": {"cam": ObservedPath(path, True, 1, video=Video(server.now, silent))}}
    assert (server.run(0.5).state, server.run(0.5).unnoticed_seconds) == (State.LIVE, 0)
    server.more, server.up, server.down = {}, set(), {FIRST}
    assert [server.run().unnoticed_seconds for _ in range(2)] == [reported] * 2
    server.up, server.down = {FIRST}, set()
    assert (server.run().state, server.run().unnoticed_seconds) == (State.LIVE, 0)


def puller(role=Role.DVR_RECORD):
    return DesiredStream(
        "cam", role, ingest="a", ingest_url="rtsp://first", recording=None if role is Role.EDGE else RECORDING
    )


TO_SECOND = {"ingest": "b", "ingest_url": "rtsp://second"}


def test_a_working_fallback_is_kept_when_the_first_source_returns_and_left_for_it_when_it_fails():
    fake = FakeMediaServer(ingest(FIRST, SECOND, THIRD), up=[SECOND, THIRD], down=[FIRST])
    assert fake.run().state is State.LIVE
    fake.up, fake.down = {FIRST, SECOND, THIRD}, set()
    fake.run(600)
    assert fake.sources == {"cam": SECOND}
    fake.down = {SECOND}
    fake.run()
    assert fake.sources == {"cam": FIRST}


@pytest.mark.parametrize(
    ("edited", "used"), [((FIRST, SECOND, THIRD), SECOND), ((SECOND,), SECOND), ((THIRD, SECOND), THIRD)]
)
def test_an_edit_interrupts_a_working_source_only_to_put_a_new_one_ahead_of_it(edited, used):
    fake = FakeMediaServer(ingest(FIRST, SECOND), up=[SECOND, THIRD], down=[FIRST])
    fake.run()
    fake.history.clear()
    fake.run(sources=edited)
    assert fake.history == [{"cam": used}] * 4


def test_when_every_source_fails_each_error_shows_and_none_is_tried_more_than_once_in_five_seconds():
    fake = FakeMediaServer(ingest(FIRST, SECOND), down=[FIRST, SECOND])
    status = fake.run(20)
    assert status.state is State.FAILING
    assert status.error == "source 1 (rtsp://first/***): refused; source 2 (rtsp://second/***): refused"
    assert fake.history.count({"cam": FIRST}) == 4


def test_a_source_with_neither_video_nor_error_is_given_up():
    fake = FakeMediaServer(ingest(FIRST, SECOND), up=[SECOND])
    assert fake.run(10).state is State.STARTING
    assert fake.run(15).state is State.LIVE


def test_an_encoder_that_comes_late_takes_over_from_its_fallback():
    fake = FakeMediaServer(ingest("publish://", SECOND), up=[SECOND])
    assert fake.run(15).state is State.LIVE
    fake.more["encoders"] = {"cam": fake.now + 0.1}
    fake.run()
    assert fake.sources == {"cam": "", "cam/_in": ""}


def test_ffmpeg_runs_only_while_the_source_has_video_and_its_output_is_what_is_recorded():
    fake = FakeMediaServer(ingest(FIRST, transcode=Transcode(), recording=RECORDING))
    fake.run()
    assert not fake.plan.conversions
    fake.up = {FIRST}
    fake.run()
    fake.more = {"conversions": {"cam": ConversionReport(fake.plan.conversions["cam"], "ffmpeg stopped")}}
    assert fake.run().error == "ffmpeg stopped"
    assert fake.plan.conversions["cam"].transcode == Transcode()
    assert {name: path.recording for name, path in fake.plan.paths.items()} == {"cam/_in": None, "cam": RECORDING}


def test_a_recorder_keeps_the_old_ingest_until_it_has_written_from_the_new_and_only_then_says_so():
    fake = FakeMediaServer(puller(), up=[FIRST])
    fake.run()
    assert fake.run(60, **TO_SECOND).ingest == "a"
    assert fake.sources == {"cam": FIRST}
    fake.up.add(SECOND)
    assert fake.run(4).ingest == "a"
    assert fake.sources == {"cam": FIRST, "cam/_alt": SECOND}
    fake.more["written"] = {"cam/_alt"}
    assert fake.run(0.5).ingest == "b"
    assert fake.sources == {"cam/_alt": SECOND}

    fake.up.add(THIRD)
    fake.run(ingest="c", ingest_url="rtsp://third")
    assert fake.sources == {"cam/_alt": SECOND, "cam": THIRD}


def test_a_recorder_that_is_sent_back_in_mid_switch_keeps_its_old_pull_and_begins_no_other():
    fake = FakeMediaServer(puller(), up=[FIRST, SECOND])
    fake.run()
    fake.run(**TO_SECOND)
    assert fake.run(0.5, ingest="a", ingest_url="rtsp://first").ingest == "a"
    assert fake.sources == {"cam": FIRST}


@pytest.mark.parametrize("role", [Role.DVR_BACKUP, Role.EDGE])
def test_after_a_failover_the_new_ingest_is_pulled_from_as_soon_as_it_has_video_and_no_sooner(role):
    fake = FakeMediaServer(puller(role), down=[FIRST])
    fake.more["viewers"] = {"cam": fake.now}
    fake.run()
    assert fake.run(**TO_SECOND).error == "ingest b: it has no video"
    assert fake.sources == {"cam": FIRST}
    fake.up.add(SECOND)
    fake.run(0.5)
    assert fake.sources == {"cam": SECOND}


def test_a_failed_pull_is_restarted_once_the_ingest_has_video():
    fake = FakeMediaServer(puller(), down=[FIRST])
    fake.run(20)
    assert fake.plan.paths["cam"].attempt == 0
    fake.up.add(FIRST)
    fake.run()
    assert fake.plan.paths["cam"].attempt == 1


def test_an_edge_that_nobody_watches_switches_at_once_and_asks_nothing():
    fake = FakeMediaServer(puller(Role.EDGE))
    fake.run()
    assert fake.run(0.5, **TO_SECOND).state is State.IDLE
    assert fake.sources == {"cam": SECOND}
    assert fake.plan.paths["cam"].on_demand
    assert not fake.plan.probes


def test_an_ingest_without_an_address_is_an_error_of_that_stream():
    status = FakeMediaServer(puller()).run(ingest_url="")
    assert (status.state, status.error) == (State.FAILING, "ingest a: has no RTSP address yet")


@pytest.mark.parametrize("role", [Role.DVR_PARTS, Role.DVR_CLEANUP])
def test_a_remnant_has_no_path_and_shows_what_its_archive_says(role):
    fake = FakeMediaServer(DesiredStream("cam", role))
    fake.more["archive_errors"] = {"cam": "cleanup waits"}
    status = fake.run()
    assert (status.state, status.error, fake.sources) == (State.IDLE, "cleanup waits", {})


def test_a_role_is_reported_from_when_mediamtx_has_it_until_mediamtx_has_dropped_it():
    fake = FakeMediaServer(ingest(FIRST), up=[FIRST])
    assert fake.run(0.5) is None
    assert fake.run(0.5).state is State.LIVE
    fake.desired = None
    assert fake.run(0.5).role is Role.INGEST
    assert fake.run(0.5) is None


def test_a_recorder_that_cannot_write_is_not_live():
    fake = FakeMediaServer(puller(), up=[FIRST])
    assert fake.run(10).bitrate_kbps == 1000
    fake.more["recording_errors"] = {"cam": MediaError(ErrorKind.RECORDING, "cannot record: no space left on device")}
    assert fake.run().state is State.FAILING


def test_a_push_that_needs_converting_is_warned_of_also_after_its_encoder_has_left():
    fake = FakeMediaServer(ingest("publish://"))
    fake.run()
    for tracks, warned in [(("H264", "G711"), True), ((), True), (("H264",), False), ((), False)]:
        pushed = ObservedPath(fake.plan.paths["cam"], bool(tracks), tracks=tracks, video=Video(fake.now))
        fake.more = {"paths": {"cam": pushed}}
        assert ("push_needs_conversion" in [warning.code for warning in fake.run().warnings]) is warned

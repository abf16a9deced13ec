"""The agent's decisions, against a MediaMTX made of paper."""

from dataclasses import replace

import pytest

from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.paths import Observations, Probe, Seen, State
from headend.agent.reconcile.reconciler import Reconciler
from headend.model.layout import Role
from headend.model.stream import Transcode

FIRST, SECOND, THIRD = "rtsp://first/cam", "rtsp://second/cam", "rtsp://third/cam"
RECORDING = Recording("/disk", 60)


class Bench:
    """Applies each plan at once. A source in `up` is ready, and one in `down` fails. Time moves 0.5 s a turn."""

    def __init__(self, duty, up=(), down=()):
        self.duty, self.up, self.down = duty, set(up), set(down)
        self.reconciler, self.now, self.more = Reconciler(), 100.0, {}
        self.plan = self.reconciler.plan({}, Observations(), self.now)
        self.history = []

    def run(self, seconds=2.0, **changes):
        self.duty = self.duty and replace(self.duty, **changes)
        for _ in range(round(seconds * 2)):
            self.now += 0.5
            paths = {name: self._seen(path) for name, path in self.plan.paths.items()}
            probes = {url: Probe(self.now, "" if url in self.up else "it has no video") for url in self.plan.probes}
            seen = replace(Observations(paths, probes), **self.more)
            self.plan = self.reconciler.plan({"cam": self.duty} if self.duty else {}, seen, self.now)
            self.history.append(self.sources)
        return self.plan.statuses.get("cam")

    def _seen(self, path):
        if path.source in self.down:
            return Seen(path, error="refused", error_time=self.now - 0.25)
        return Seen(path, path.source in self.up, round(self.now * 125_000))

    @property
    def sources(self):
        return {name: path.source for name, path in self.plan.paths.items()}


def ingest(*sources, **more):
    return DesiredStream("cam", Role.INGEST, sources, **more)


def puller(role=Role.DVR_RECORD):
    return DesiredStream(
        "cam", role, ingest="a", ingest_url="rtsp://first", recording=None if role is Role.EDGE else RECORDING
    )


TO_SECOND = {"ingest": "b", "ingest_url": "rtsp://second"}


def test_a_working_fallback_is_kept_when_the_first_source_returns_and_left_for_it_when_it_fails():
    bench = Bench(ingest(FIRST, SECOND, THIRD), up=[SECOND, THIRD], down=[FIRST])
    assert bench.run().state is State.LIVE
    bench.up, bench.down = {FIRST, SECOND, THIRD}, set()
    bench.run(600)
    assert bench.sources == {"cam": SECOND}
    bench.down = {SECOND}
    bench.run()
    assert bench.sources == {"cam": FIRST}


@pytest.mark.parametrize(
    ("edited", "used"), [((FIRST, SECOND, THIRD), SECOND), ((SECOND,), SECOND), ((THIRD, SECOND), THIRD)]
)
def test_an_edit_interrupts_a_working_source_only_to_put_a_new_one_ahead_of_it(edited, used):
    bench = Bench(ingest(FIRST, SECOND), up=[SECOND, THIRD], down=[FIRST])
    bench.run()
    bench.history.clear()
    bench.run(sources=edited)
    assert bench.history == [{"cam": used}] * 4


def test_when_every_source_fails_each_error_shows_and_none_is_tried_more_than_once_in_five_seconds():
    bench = Bench(ingest(FIRST, SECOND), down=[FIRST, SECOND])
    status = bench.run(20)
    assert status.state is State.FAILING
    assert status.error == "source 1 (rtsp://first/***): refused; source 2 (rtsp://second/***): refused"
    assert bench.history.count({"cam": FIRST}) == 4


def test_a_source_that_says_nothing_is_given_up():
    bench = Bench(ingest(FIRST, SECOND), up=[SECOND])
    assert bench.run(10).state is State.STARTING
    assert bench.run(15).state is State.LIVE


def test_an_encoder_that_comes_late_takes_over_from_its_fallback():
    bench = Bench(ingest("publish://", SECOND), up=[SECOND])
    assert bench.run(15).state is State.LIVE
    bench.more["encoders"] = {"cam": bench.now + 0.1}
    bench.run()
    assert bench.sources == {"cam": ""}


def test_ffmpeg_runs_only_while_the_source_has_video_and_its_output_is_what_is_recorded():
    bench = Bench(ingest(FIRST, transcode=Transcode(), recording=RECORDING))
    bench.run()
    assert not bench.plan.transcoders
    bench.up, bench.more = {FIRST}, {"transcoder_errors": {"cam": "ffmpeg stopped"}}
    assert bench.run().error == "ffmpeg stopped"
    assert bench.plan.transcoders == {"cam": Transcode()}
    assert {name: path.recording for name, path in bench.plan.paths.items()} == {"cam/_in": None, "cam": RECORDING}


def test_a_recorder_keeps_the_old_ingest_until_it_has_written_from_the_new_and_only_then_says_so():
    bench = Bench(puller(), up=[FIRST])
    bench.run()
    assert bench.run(60, **TO_SECOND).ingest == "a"
    assert bench.sources == {"cam": FIRST}
    bench.up.add(SECOND)
    assert bench.run(4).ingest == "a"
    assert bench.sources == {"cam": FIRST, "cam/_alt": SECOND}
    bench.more["written"] = {"cam/_alt"}
    assert bench.run(0.5).ingest == "b"
    assert bench.sources == {"cam/_alt": SECOND}

    bench.up.add(THIRD)
    bench.run(ingest="c", ingest_url="rtsp://third")
    assert bench.sources == {"cam/_alt": SECOND, "cam": THIRD}


def test_a_recorder_that_is_sent_back_in_mid_turn_keeps_its_old_pull_and_begins_no_other():
    bench = Bench(puller(), up=[FIRST, SECOND])
    bench.run()
    bench.run(**TO_SECOND)
    assert bench.run(0.5, ingest="a", ingest_url="rtsp://first").ingest == "a"
    assert bench.sources == {"cam": FIRST}


@pytest.mark.parametrize("role", [Role.DVR_BACKUP, Role.EDGE])
def test_after_a_failover_the_new_ingest_is_pulled_from_as_soon_as_it_has_video_and_no_sooner(role):
    bench = Bench(puller(role), down=[FIRST])
    bench.more["viewers"] = {"cam": bench.now}
    bench.run()
    assert bench.run(**TO_SECOND).error == "ingest b: it has no video"
    assert bench.sources == {"cam": FIRST}
    bench.up.add(SECOND)
    bench.run(0.5)
    assert bench.sources == {"cam": SECOND}


def test_a_failed_pull_is_started_afresh_once_the_ingest_has_video():
    bench = Bench(puller(), down=[FIRST])
    bench.run(20)
    assert bench.plan.paths["cam"].attempt == 0
    bench.up.add(FIRST)
    bench.run()
    assert bench.plan.paths["cam"].attempt == 1


def test_an_edge_that_nobody_watches_turns_at_once_and_asks_nothing():
    bench = Bench(puller(Role.EDGE))
    bench.run()
    assert bench.run(0.5, **TO_SECOND).state is State.IDLE
    assert bench.sources == {"cam": SECOND}
    assert bench.plan.paths["cam"].on_demand
    assert not bench.plan.probes


def test_an_ingest_without_an_address_is_an_error_of_that_stream():
    status = Bench(puller()).run(ingest_url="")
    assert (status.state, status.error) == (State.FAILING, "ingest a: has no RTSP address yet")


@pytest.mark.parametrize("role", [Role.DVR_PARTS, Role.DVR_CLEANUP])
def test_a_remnant_has_no_path_and_shows_what_its_archive_says(role):
    bench = Bench(DesiredStream("cam", role))
    bench.more["archive_errors"] = {"cam": "cleanup waits"}
    status = bench.run()
    assert (status.state, status.error, bench.sources) == (State.IDLE, "cleanup waits", {})


def test_a_role_is_reported_from_when_mediamtx_has_it_until_mediamtx_has_dropped_it():
    bench = Bench(ingest(FIRST), up=[FIRST])
    assert bench.run(0.5) is None
    assert bench.run(0.5).state is State.LIVE
    bench.duty = None
    assert bench.run(0.5).role is Role.INGEST
    assert bench.run(0.5) is None


def test_a_recorder_that_cannot_write_is_not_live():
    bench = Bench(puller(), up=[FIRST])
    assert bench.run(10).bitrate_kbps == 1000
    bench.more["recording_errors"] = {"cam": "cannot record: no space left on device"}
    assert bench.run().state is State.FAILING

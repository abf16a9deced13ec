"""How an ingest takes its sources, against a fake MediaMTX and a fake ffmpeg."""

from dataclasses import replace

import pytest

from headend.agent.reconcile.conversions import ConversionReport
from headend.agent.reconcile.desired import DesiredStream, Recording
from headend.agent.reconcile.errors import Cause, ErrorKind, MediaError
from headend.agent.reconcile.ingest import IngestReconciler
from headend.agent.reconcile.paths import Observations, ObservedPath, State, StreamPlan, Video
from headend.model.layout import Role
from headend.model.stream import RtspTransport, SourceOptions, Transcode

FIRST, SECOND, UDP, WEB = "rtsp://first/cam", "rtsp://second/cam", "udp://239.0.0.1:5000", "http://origin/channel"
RECORDING = Recording("/disk", 60)
PLAIN = ("H264", "MPEG-4 Audio")
FLOWING, STALLED = Video(1.0), Video(1.0, silent_seconds=10)
KEYED = Video(1.0, keyframe_seconds=2)


def sending(tracks=PLAIN, video=FLOWING, **more):
    return {"ready": True, "tracks": tracks, "video": video, **more}


def failing(cause=Cause.OTHER):
    return {"error": MediaError(ErrorKind.SOURCE, "refused", 0, cause)}


class Ingest:
    """`answers` says what a path shows, by its source's host or, if it is pushed to, by its name."""

    def __init__(self, *sources, answers=(), **settings):
        self.desired = DesiredStream("cam", Role.INGEST, sources, recording=RECORDING, **settings)
        self.answers, self.report, self.ffmpeg_works = dict(answers), {}, True
        self.output = sending()
        self.reconciler, self.plan, self.now = IngestReconciler(), StreamPlan(State.IDLE), 100.0

    def run(self, seconds=3.0):
        for _ in range(round(seconds * 2)):
            self.now += 0.5
            paths = {name: ObservedPath(path, **self._answer(name, path)) for name, path in self.plan.paths.items()}
            job = self.plan.conversion
            reports = {"cam": ConversionReport(job, **self.report)} if job else {}
            self.plan = self.reconciler.step(self.desired, Observations(paths, conversions=reports), self.now)
        return self.plan

    def _answer(self, name, path):
        if name == "cam" and self.plan.conversion:
            return self.output if self.ffmpeg_works and not self.report else {}
        return self.answers.get(path.source.split("/")[2] if path.source else name, {})

    @property
    def path(self):
        return self.plan.paths["cam"]


def test_a_plain_camera_needs_no_ffmpeg_and_is_live_only_once_a_frame_has_come():
    ingest = Ingest(FIRST, answers={"first": sending(video=Video())})
    assert ingest.run().state is State.STARTING
    ingest.answers["first"] = sending()
    assert (ingest.run(600).state, ingest.plan.conversion, ingest.path.attempt) == (State.LIVE, None, 0)


@pytest.mark.parametrize("then", [FLOWING, Video(silent_seconds=5)])
def test_ffmpeg_copies_video_only_once_mediamtx_can_line_it_up_with_the_sound_or_has_had_time_to(then):
    ingest = Ingest(FIRST, answers={"first": sending(("H265", "G711"), Video())})
    assert (ingest.run().state, ingest.plan.conversion) == (State.STARTING, None)
    ingest.answers["first"] = sending(("H265", "G711"), then)
    assert ingest.run(0.5).conversion is not None


def test_video_that_stops_fails_with_the_reason_is_reconnected_once_and_then_gives_way():
    ingest = Ingest(FIRST, SECOND, answers={"first": sending(), "second": sending()})
    ingest.run()
    ingest.answers["first"] = sending(video=STALLED)
    plan = ingest.run(0.5)
    assert (plan.state, ingest.path.source, ingest.path.attempt) == (State.FAILING, FIRST, 1)
    assert plan.error == "source 1 (rtsp://first/***): its video has stopped: no frame has come for 10 s"
    assert (ingest.run().state, ingest.path.source) == (State.LIVE, SECOND)


@pytest.mark.parametrize("answer", [{}, failing()])
def test_an_only_source_is_connected_again_for_ever(answer):
    ingest = Ingest(FIRST, answers={"first": answer})
    assert (ingest.run(210).state, ingest.path.attempt) == (State.FAILING, 10)


def test_a_transcoder_that_gives_no_frame_fails_and_is_started_again():
    ingest = Ingest(FIRST, answers={"first": sending(("H264",), KEYED)}, transcode=Transcode())
    ingest.ffmpeg_works = False
    assert ingest.run(20).state is State.STARTING
    assert ingest.run(10).error.endswith("ffmpeg has given no video frame in 25 s")
    assert ingest.plan.conversion.attempt == 1


@pytest.mark.parametrize("tracks", [("H264", "G711"), ("H265", "G726"), ("H264", "LPCM"), ("MPEG-TS",)])
def test_what_hls_cannot_carry_goes_through_ffmpeg_which_is_not_given_the_camera_s_url(tracks):
    ingest = Ingest(FIRST, answers={"first": sending(tracks)})
    plan = ingest.run()
    assert (plan.state, plan.remuxed, plan.converted_sound_tracks) == (State.LIVE, True, 1)
    assert (plan.conversion.source, plan.conversion.transcode) == ("", None)
    assert {name: (path.source, path.recording) for name, path in plan.paths.items()} == {
        "cam": ("", RECORDING),
        "cam/_in": (FIRST, None),
    }
    ingest.answers["first"] = sending()
    assert (ingest.run().state, ingest.plan.conversion) == (State.LIVE, None)


def test_sound_that_is_announced_and_never_sent_does_not_keep_the_video_off_the_air():
    ingest = Ingest(FIRST, answers={"first": sending(("H264", "G711"), KEYED)})
    ingest.ffmpeg_works = False
    assert ingest.run(30).conversion.without_sound
    ingest.ffmpeg_works = True
    assert "runs without" in ingest.run().warnings[0]


@pytest.mark.parametrize(("plain", "source"), [(False, ""), (True, "udp+mpegts://239.0.0.1:5000")])
def test_a_transport_stream_with_a_skipped_track_stays_with_ffmpeg_only_if_that_is_sound_or_video(plain, source):
    skipped = MediaError(ErrorKind.SOURCE, "", 0, Cause.SKIPPED_TRACK)
    ingest = Ingest(UDP, answers={"239.0.0.1:5000": sending(warnings=(skipped,))})
    ingest.report = {"plain": True} if plain else {}
    assert (ingest.run(60).state, ingest.path.source) == (State.LIVE, source)
    assert ingest.path.attempt <= 2


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("rtp://239.0.0.1:5000", {}),
        ("udp://10.0.0.5@232.0.0.1:5000", {}),
        (UDP, {"program": 7}),
        (WEB, {"user_agent": "VLC"}),
        (WEB, {"referer": "http://site/"}),
    ],
)
def test_ffmpeg_takes_what_mediamtx_cannot(source, options):
    job = Ingest(source, source_options=SourceOptions(**options)).run().conversion
    assert (job.source, job.unless_plain) == (source, False)


def test_plain_hls_is_left_to_mediamtx_unless_that_fails_on_it():
    ingest = Ingest(WEB)
    ingest.report = {"plain": True}
    assert (ingest.run().conversion, ingest.path.source) == (None, WEB)
    ingest.report, ingest.answers = {}, {"origin": failing()}
    assert (ingest.run().state, ingest.plan.conversion.unless_plain) == (State.LIVE, False)


@pytest.mark.parametrize(("chosen", "over_udp"), [(None, True), (RtspTransport.TCP, False)])
def test_a_camera_that_refuses_tcp_is_asked_for_udp_unless_the_transport_is_set(chosen, over_udp):
    options = SourceOptions(rtsp_transport=chosen)
    ingest = Ingest(FIRST, answers={"first": failing(Cause.TRANSPORT_REFUSED)}, source_options=options)
    ingest.run()
    assert ingest.path.rtsp_over_udp is over_udp


def test_an_edited_fingerprint_connects_again_and_holds_also_when_ffmpeg_converts():
    ingest = Ingest("rtsps://first/cam", answers={"first": sending(("H264", "G711"))})
    before = ingest.run().paths["cam/_in"]
    ingest.desired = replace(ingest.desired, source_options=SourceOptions(tls_fingerprint="ab" * 32))
    after = ingest.run().paths["cam/_in"]
    assert (after.tls_fingerprint, after.attempt > before.attempt) == ("ab" * 32, True)


def test_one_leap_restarts_the_path_and_a_second_has_the_time_stamps_repaired():
    ingest = Ingest(FIRST, answers={"first": sending()})
    for expected in ((1, False), (2, True)):
        ingest.run()
        ingest.answers["first"] = sending(video=Video(1.0, leaps=(ingest.now,)))
        assert (ingest.run().state, ingest.path.attempt, ingest.plan.remuxed) == (State.LIVE, *expected)


def test_a_push_to_the_input_path_is_converted_and_one_to_the_stream_s_name_is_told_so():
    ingest = Ingest("publish://", answers={"cam": sending(("H264", "G711"))})
    assert ingest.run().warnings == (
        "the pushed G.711 sound is not converted: for AAC, have the encoder push to cam/_in",
    )
    ingest.answers = {"cam/_in": sending(("H264", "G711"))}
    assert (ingest.run().state, ingest.plan.remuxed, ingest.plan.warnings) == (State.LIVE, True, ())


@pytest.mark.parametrize(("cause", "by_ffmpeg"), [(Cause.OTHER, True), (Cause.TIMEOUT, False)])
def test_a_transport_stream_on_which_mediamtx_fails_goes_to_ffmpeg_and_a_silent_one_does_not(cause, by_ffmpeg):
    assert bool(Ingest(UDP, answers={"239.0.0.1:5000": failing(cause)}).run().conversion) is by_ffmpeg


RADIO = ("MPEG-4 Audio",)
SKIPPED = (MediaError(ErrorKind.SOURCE, "", 0, Cause.SKIPPED_TRACK),)


def test_a_radio_channel_is_live_and_left_alone_until_its_sound_stops():
    ingest = Ingest(FIRST, SECOND, answers={"first": sending(RADIO)})
    assert (ingest.run(600).state, ingest.path.attempt) == (State.LIVE, 0)
    ingest.answers["first"] = sending(RADIO, STALLED)
    assert ingest.run(0.5).error.endswith("no sound has come for 10 s")


def test_a_camera_that_comes_back_with_only_sound_is_not_taken_for_a_radio():
    ingest = Ingest(FIRST, SECOND, answers={"first": sending(), "second": sending()})
    ingest.run()
    ingest.answers["first"] = sending(RADIO)
    assert ingest.run(12).error.endswith("its video is gone: it announces only sound")
    assert (ingest.run(15).state, ingest.path.source) == (State.LIVE, SECOND)


def test_a_source_whose_video_is_skipped_fails_and_keeps_its_sound_unless_there_is_another():
    answers = {"first:1": sending(RADIO, warnings=SKIPPED), "second": sending()}
    alone, with_fallback = Ingest("srt://first:1", answers=answers), Ingest("srt://first:1", SECOND, answers=answers)
    assert (alone.run(60).state, alone.path.attempt) == (State.FAILING, 0)
    assert (with_fallback.run(15).state, with_fallback.path.source) == (State.LIVE, SECOND)


def test_a_radio_channel_whose_skipped_track_is_data_is_live():
    ingest = Ingest(UDP, answers={"239.0.0.1:5000": sending(RADIO, warnings=SKIPPED)})
    ingest.report = {"plain": True}
    assert (ingest.run(60).state, ingest.plan.conversion) == (State.LIVE, None)


@pytest.mark.parametrize(("interval", "deadline"), [(2, 25), (20, 50), (0, 70)])
def test_ffmpeg_may_wait_for_two_keyframes(interval, deadline):
    ingest = Ingest(FIRST, answers={"first": sending(("H264", "G711"), Video(1.0, keyframe_seconds=interval))})
    ingest.output = sending(video=Video(silent_seconds=10))
    assert (ingest.run(deadline - 1).state, ingest.path.attempt) == (State.STARTING, 1)
    assert ingest.run(4).error.endswith(f"ffmpeg has given no video frame in {deadline} s")


def test_a_recorder_that_discards_a_track_for_good_is_restarted():
    ingest = Ingest("publish://", answers={"cam": sending()})
    ingest.run()
    for attempt, cause in enumerate([Cause.LATE_SAMPLES, Cause.TRACK_DISCARDED, Cause.TRACK_DISCARDED]):
        ingest.answers["cam"] = sending(warnings=(MediaError(ErrorKind.RECORDING, "", ingest.now, cause),))
        ingest.run(0.5)
        assert ingest.path.attempt == attempt


@pytest.mark.parametrize(("tracks", "converted"), [(PLAIN, 0), ((*PLAIN, "G711"), 1), (("MPEG-TS",), 1)])
def test_pushed_sound_that_is_all_aac_is_copied(tracks, converted):
    plan = Ingest("publish://", answers={"cam/_in": sending(tracks)}).run()
    assert (plan.conversion.copies_sound, plan.converted_sound_tracks) == (not converted, converted)

"""How lines of MediaMTX's log are classified, and which errors are kept."""

import pytest

from headend.agent.mediamtx.log_parser import Event, LogParser, parse_line
from headend.agent.reconcile.desired import Recording
from headend.agent.reconcile.errors import Cause, ErrorKind, MediaError
from headend.agent.reconcile.paths import MediaPath

AT = "2030/01/31 12:00:00"


@pytest.mark.parametrize(
    ("line", "event", "kind"),
    [
        (f"{AT} ERR [path cam] [RTSP source] bad status code: 401", Event.ERROR, ErrorKind.SOURCE),
        (f"{AT} ERR [path cam] [recorder] no space left on device", Event.ERROR, ErrorKind.RECORDING),
        (f"{AT} ERR listen tcp :8554: address already in use", Event.ERROR, ErrorKind.SERVER),
        ("ERR: 'x' is not a valid URL", Event.ERROR, ErrorKind.CONFIG),
        ("panic: runtime error", Event.ERROR, ErrorKind.CRASH),
        (f"{AT} WAR [path cam] [recorder] skipping track 2", Event.WARNING, ErrorKind.RECORDING),
        (f"{AT} INF [path cam] [RTSP source] started", Event.SOURCE_STARTED, None),
        (f"{AT} INF [path cam] stream is available and online", Event.PATH_READY, None),
        (f"{AT} INF configuration loaded from /ERR/mediamtx.yml", Event.CONFIG_LOADED, None),
        (f"{AT} INF reloading configuration (file changed)", Event.CONFIG_RELOADING, None),
        (f"{AT} ERR [API] path not found", Event.OTHER, None),
    ],
)
def test_a_line_is_classified_by_what_it_announces(line, event, kind):
    entry = parse_line(line, 0)
    assert (entry.event, entry.error and entry.error.kind) == (event, kind)


def test_a_source_error_is_kept_without_its_password_and_local_port_until_video_comes():
    parser = LogParser()
    parser.expect({"cam": MediaPath("rtsp://admin:hunter2@cam/1")})
    assert parser.read(f"{AT} ERR [path cam] [RTSP source] read tcp 10.0.0.1:4711->10.0.0.2:554: hunter2", 7)
    assert parser.source_error("cam") == MediaError(ErrorKind.SOURCE, "read tcp 10.0.0.2:554: ***", 7)
    parser.read(f"{AT} INF [path cam] stream is available and online", 8)
    assert parser.source_error("cam") is None


def test_a_source_that_fails_as_it_did_before_is_no_news():
    parser = LogParser()
    parser.expect({"cam": MediaPath("rtsp://cam/1")})
    texts = ["EOF", "EOF", "bad status code: 401 (Unauthorized)"]
    news = [parser.read(f"{AT} ERR [path cam] [RTSP source] {text}", time) for time, text in enumerate(texts)]
    assert news == [True, False, True]


def test_a_recording_error_expires_unless_it_is_repeated():
    parser = LogParser()
    parser.expect({"cam": MediaPath()})
    parser.read(f"{AT} ERR [path cam] [recorder] disk full", 0)
    assert parser.recording_errors(14) == {"cam": MediaError(ErrorKind.RECORDING, "cannot record: disk full", 0)}
    assert parser.recording_errors(15) == {}


@pytest.mark.parametrize(
    ("text", "cause", "words"),
    [
        ("bad status code: 401 (Unauthorized)", Cause.PASSWORD_REFUSED, "the camera refused the password"),
        ("bad status code: 404 (Not Found)", Cause.NOT_FOUND, "no stream at this path"),
        ("bad status code: 461 (Unsupported Transport)", Cause.TRANSPORT_REFUSED, "rtsp_transport"),
        ("dial tcp 10.0.0.2:554: i/o timeout", Cause.TIMEOUT, "does not answer"),
        ("dial tcp: lookup cam on 10.0.0.1:53: no such host", Cause.UNREACHABLE, "cannot be resolved"),
        ("tls: x509: certificate signed by unknown authority", Cause.CERTIFICATE, "tls_fingerprint"),
        ("EOF", Cause.CLOSED, "closed the connection"),
    ],
)
def test_an_error_has_its_cause_and_an_operators_words(text, cause, words):
    parser = LogParser()
    parser.expect({"cam": MediaPath("rtsp://cam/1")})
    parser.read(f"{AT} ERR [path cam] [RTSP source] {text}", 0)
    assert parser.source_error("cam").cause is cause
    assert words in parser.source_error("cam").text


def test_a_clients_warning_counts_for_its_path_and_only_a_skipped_track_outlasts_a_minute():
    parser = LogParser()
    parser.expect({"cam": MediaPath()})
    for line in (
        "WAR [SRT] [conn 10.0.0.1:5] skipping track 2 (unsupported codec)",
        "INF [SRT] [conn 10.0.0.1:5] is publishing to path 'cam'",
        "INF [RTSP] [session 1f] is reading from path 'cam', with TCP, 1 track (H264)",
        "WAR [RTSP] [session 1f] reader is too slow, discarding 7 frames",
        "INF [HLS] [muxer cam] destroyed: muxer error: unable to extract DTS: DTS is not monotonically increasing",
    ):
        parser.read(f"{AT} {line}", 5)
    causes = [warning.cause for warning in parser.warnings("cam", 64)]
    assert causes == [Cause.SKIPPED_TRACK, Cause.SLOW_READER, Cause.TIME_STAMPS]
    assert parser.leaps("cam") == (5,)
    assert [warning.cause for warning in parser.warnings("cam", 65)] == [Cause.SKIPPED_TRACK]
    parser.read(f"{AT} INF [SRT] [conn 10.0.0.1:5] closed: EOF", 66)
    assert parser.warnings("cam", 66) == ()


@pytest.mark.parametrize(
    ("times", "causes"),
    [(range(11), [Cause.TRACK_DISCARDED]), ([0, 1, 2, 10, 11, 12], [Cause.LATE_SAMPLES]), ([0, 0.1], [])],
)
def test_late_samples_mean_a_discarded_track_only_if_they_do_not_pause(times, causes):
    parser = LogParser()
    parser.expect({"cam": MediaPath()})
    for now in times:
        parser.read(
            "2026/01/01 00:00:00 WAR [path cam] [recorder] sample of track 2 received too late, discarding", now
        )
    assert [warning.cause for warning in parser.warnings("cam", now)] == causes


@pytest.mark.parametrize("stopped_first", [False, True])
def test_a_standby_that_stands_in_again_does_not_report_the_error_of_its_last_recorder(stopped_first):
    parser, recording = LogParser(), {"cam": MediaPath(recording=Recording("/archive", 60))}
    parser.expect(recording)
    parser.expect({"cam": MediaPath()} if stopped_first else recording)
    parser.read(f"{AT} ERR [path cam] [recorder] detected drift between recording duration and absolute time", 5)
    assert parser.recording_errors(6)["cam"].cause is Cause.TIME_STAMPS
    parser.expect({"cam": MediaPath()})
    parser.expect(recording)
    assert parser.recording_errors(7) == {}

"""What a request for a picture may say, what a viewer is told, and how often thumbnails are made."""

from datetime import UTC, datetime

import pytest

from headend.agent.reconcile.paths import State
from headend.agent.reconcile.reconciler import Status
from headend.agent.snapshots.causes import why_no_video
from headend.agent.snapshots.route import read_query
from headend.agent.snapshots.thumbnails import CPU_SHARE, SHORTEST_PERIOD_SECONDS, RefreshPeriod
from headend.model.layout import Role

NOW = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        *(({"width": width}, "from 16 to 3840") for width in ("0", "15", "3841", "-5", "1e3", "²", "9" * 5000)),
        ({"at": "2030-01-31T12:00:01Z"}, "in the future"),
        ({"at": "2030-01-31T11:00:00"}, "no time zone"),
        ({"at": ""}, "the time is missing"),
        ({"thumbnail": "maybe"}, "true or false"),
        ({"thumbnail": "true", "width": "100"}, "leave out at and width"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(query, cause):
    with pytest.raises(ValueError, match=cause):
        read_query(query, NOW)


@pytest.mark.parametrize(
    ("error", "told"),
    [
        (
            "source 1 (rtsp://a:***@10.0.0.7/x): the camera refused the password (401)",
            "the camera refused the password (401)",
        ),
        ("source 1 (udp://239.1.1.1:5000): no packets; source 2 (srt://tv:9000): ended", "no packets; ended"),
        ("read tcp 10.0.0.2:4100 [fe80::1]:554 cam.lan:554 rtsp://cam/x /srv/a", "read tcp … … … … …"),
        (
            "source 1 (rtsps://door.lan): the certificate of the camera is not trusted (certificate is valid for"
            " cam.lan, not door.lan): if it is self-signed, set source_options.tls_fingerprint",
            "the certificate of the camera is not trusted: if it is self-signed, set source_options.tls_fingerprint",
        ),
    ],
)
def test_a_viewer_is_told_the_cause_and_no_address(error, told):
    assert why_no_video(Status(Role.INGEST, State.FAILING, error)) == told


def test_a_stream_that_only_fails_to_record_has_video():
    assert why_no_video(Status(Role.INGEST, State.FAILING, "the disk is full", not_recording=True)) == ""


def test_the_period_grows_with_what_is_watched_and_shrinks_when_the_wall_closes():
    period = RefreshPeriod()
    for number in range(100):
        period.asked(f"cam-{number}", now=0)
        period.made(f"cam-{number}", 0.02)
    assert 100 * 0.02 / period.seconds == pytest.approx(CPU_SHARE)
    period.asked("cam-0", now=50)
    assert len(period.forget_unwatched(now=70)) == 99
    assert period.seconds == SHORTEST_PERIOD_SECONDS

"""The one function that decides a stream's state."""

import pytest

from headend.placement.api.health import Assessor, Reported
from headend.wire.health import state_name
from tests.placement.records import deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import Bench

UNRECORDED = {"error": "cannot record: the disk is full", "not_recording": True}


def running(name, state, role="INGEST", **more):
    return streamer(name, entries=[{"name": "cam", "role": f"ROLE_{role}", "state": f"STREAM_STATE_{state}", **more}])


def assessed(bench, *records, after=0):
    machines = bench.write(*records).machines
    assessor = Assessor(bench.scheduler.planner, bench.scheduler.layouts, Reported(machines), bench.now + after)
    health = assessor.assess("cam")
    return health and (state_name(health.state), health.detail)


@pytest.mark.parametrize(
    ("record", "after", "state", "detail"),
    [
        (running("a", "LIVE"), 999, "live", ""),
        (running("a", "STARTING"), 0, "starting", "a has no video yet"),
        (running("a", "FAILING", **UNRECORDED), 0, "failing", "ingest on a: cannot record: the disk is full"),
        (running("a", "FAILING"), 0, "failing", "ingest on a: it fails, and gives no reason"),
        (streamer("a", entries=[]), 30, "starting", "a has not applied it yet"),
        (streamer("a", entries=[]), 31, "failing", "ingest on a: the config is not applied"),
        (running("a", "LIVE", "DVR_BACKUP"), 31, "failing", "ingest on a: the config is not applied"),
        (streamer("a"), 999, "unknown", "a does not say what it runs"),
        (streamer("a", "SIGNAL_LOST", live={"cam": 1}), 0, "unknown", "the signal of a is lost"),
        (streamer("a", "OFFLINE", live={"cam": 1}), 0, "off_air", ""),
        (stream("cam", labels=["required_x"]), 0, "off_air", "no streamer can take it"),
        (stream("cam", disabled=True), 0, "disabled", "it is disabled"),
    ],
)
def test_a_live_stream_takes_the_state_that_a_change_calls_for(record, after, state, detail):
    bench = Bench(streamer("a"), stream("cam"))
    assert assessed(bench, running("a", "LIVE")) == ("live", "")
    found, why = assessed(bench, record, after=after)
    assert (found, why[: len(detail)]) == (state, detail)


def test_a_deleted_stream_has_no_state_whatever_its_streamer_says():
    assert assessed(Bench(streamer("a"), stream("cam")), deleted("cam"), running("a", "LIVE")) is None


def test_a_stream_is_live_only_once_its_recorder_is():
    recorded = stream("cam", dvr={"retention": {"seconds": 60}})
    bench = Bench(streamer("a"), streamer("r", kind="KIND_DVR"), recorded)
    entry = {"name": "cam", "role": "ROLE_DVR_RECORD", "state": "STREAM_STATE_LIVE"}
    assert assessed(bench, running("a", "LIVE"), streamer("r", kind="KIND_DVR", entries=[]))[0] == "starting"
    assert assessed(bench, streamer("r", kind="KIND_DVR", entries=[entry]))[0] == "live"
    assert assessed(bench, streamer("r", "OFFLINE", kind="KIND_DVR")) == (
        "failing",
        "no DVR streamer can take it, so its ingest records it meanwhile",
    )


@pytest.mark.parametrize(("state", "more", "expected"), [("LIVE", {}, "live"), ("FAILING", UNRECORDED, "failing")])
def test_a_stream_with_video_is_handed_over_and_keeps_its_state_meanwhile(state, more, expected):
    bench = Bench(streamer("a"), stream("cam"))
    bench.write(running("a", state, **more), streamer("b", entries=[], labels=["x"]))
    assert assessed(bench, stream("cam", labels=["required_x"]))[0] == expected
    assert [move.turning for move in bench.layout("cam").handovers] == [False]
    assert (
        assessed(
            bench,
            streamer(
                "b",
                labels=["x"],
                entries=[{"name": "cam", "role": "ROLE_INGEST", "state": f"STREAM_STATE_{state}", **more}],
            ),
        )[0]
        == expected
    )
    assert not bench.layout("cam").handovers

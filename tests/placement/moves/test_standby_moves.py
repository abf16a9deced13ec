"""Planned moves and failures of a stream with a standby, on a virtual clock."""

import pytest

from headend.placement.moves.handover_rules import KEYFRAME_SECONDS
from tests.placement.api.test_health import assessed
from tests.placement.moves.test_handovers import FULL, TIMEOUT, moves, running, wait
from tests.placement.records import stream, streamer
from tests.placement.scheduler.test_scheduler import Bench

EDGE = {"kind": "KIND_EDGE"}
DRAINING = {"draining": True}


def protected(**settings):
    """The ingest a and the standby b are live, c is free, and the edge e plays from a."""
    bench = Bench(streamer("a"), streamer("e", **EDGE), stream("cam", standby=True, **settings))
    bench.write(running("a"), streamer("b", knows_standby=True))
    bench.write(standby(), streamer("c", knows_standby=True), edge("a"))
    wait(bench, 60)
    assert bench.held() == {"cam a ingest", "cam b standby", "cam e edge"}
    return bench


def standby(name="b", role="standby", **more):
    return running(name, role, knows_standby=True, **more)


def edge(source):
    return running("e", "edge", ingest=source, **EDGE)


@pytest.mark.parametrize("source", ["rtsp://camera/main", "publish://"])
@pytest.mark.parametrize("edit", [DRAINING, FULL], ids=["drain", "stream limit"])
def test_the_others_turn_to_a_ready_standby_at_once_and_the_old_ingest_runs_until_they_have(source, edit):
    bench = protected(sources=[source], dvr={})
    bench.write(running("a", **edit))
    assert bench.held() == {"cam b ingest", "cam c standby", "cam e edge"}
    assert moves(bench) == ["ingest a>b turning"]
    assert assessed(bench, standby()) == ("live", "")

    bench.write(edge("b"))
    wait(bench, KEYFRAME_SECONDS + 1)
    assert moves(bench) == ["ingest a>b turning"]  # b does not write yet
    bench.write(standby(role="ingest"))
    wait(bench, KEYFRAME_SECONDS - 0.1)
    assert moves(bench) == ["ingest a>b turning"]
    wait(bench, 0.2)
    assert moves(bench) == []


def test_nobody_is_turned_to_a_promoted_standby_that_has_no_video():
    bench = protected()
    bench.write(standby(state="FAILING"))
    bench.write(running("a", **DRAINING))
    assert moves(bench) == ["ingest a>b"]
    bench.write(standby(role="ingest"))
    assert moves(bench) == ["ingest a>b turning"]


def test_the_others_go_back_to_the_old_ingest_if_the_promoted_standby_falls_silent():
    bench = protected()
    bench.write(running("a", **DRAINING))
    bench.write(standby(connection="SIGNAL_LOST"))
    assert moves(bench) == ["ingest a>b"]


def test_a_standby_that_stands_in_is_moved_only_once_the_next_is_live_and_the_edge_has_left():
    bench = protected()
    bench.write(running("a", state="FAILING"), edge("b"))
    bench.write(standby(**DRAINING))
    assert moves(bench) == ["standby b>c"]
    bench.write(standby("c"))
    wait(bench, TIMEOUT - 1)
    assert moves(bench) == ["standby b>c turning"]
    bench.write(edge("c"))
    assert moves(bench) == []


def test_a_standby_that_an_encoder_pushes_to_is_stopped_so_that_the_encoder_finds_the_next():
    bench = protected(sources=["publish://"])
    bench.write(standby(**DRAINING))
    assert (moves(bench), bench.held()) == ([], {"cam a ingest", "cam c standby", "cam e edge"})


def test_an_old_ingest_that_comes_back_gets_nothing_back():
    bench = protected()
    bench.write(running("a", connection="OFFLINE"))
    promoted = {"cam b ingest", "cam c standby", "cam e edge"}
    assert (moves(bench), bench.held()) == ([], promoted)
    bench.write(standby("a", "ingest"))
    wait(bench, 600)
    assert (moves(bench), bench.held()) == ([], promoted)


@pytest.mark.parametrize(
    ("records", "state", "detail"),
    [
        ([running("a", connection="SIGNAL_LOST")], "live", "b stands in for a"),
        ([running("a", connection="OFFLINE")], "live", ""),
        ([running("a", state="STARTING")], "live", "b stands in for a"),
        ([running("a", state="FAILING")], "failing", "b stands in for a; ingest on a: it fails, and gives no reason"),
        ([standby(state="STARTING")], "live", ""),
        ([standby(connection="SIGNAL_LOST")], "live", ""),
        ([standby(state="FAILING")], "failing", "standby on b: it fails, and gives no reason"),
        ([running("a", connection="SIGNAL_LOST"), standby(state="STARTING")], "unknown", "the signal of a is lost"),
    ],
)
def test_a_stream_is_on_the_air_while_its_standby_stands_in(records, state, detail):
    assert assessed(protected(), *records) == (state, detail)

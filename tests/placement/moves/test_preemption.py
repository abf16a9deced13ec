"""Pre-emption in the running scheduler."""

from tests.placement.moves.test_handovers import moves, running, wait
from tests.placement.records import deleted, stream, streamer
from tests.placement.scheduler.test_scheduler import Bench

STUDIO = {"labels": ["studio"], "limits": {"streams": 1}}


def tv(preemption):
    return stream("tv", labels=["required_studio"], priority=5, preemption=f"PREEMPTION_{preemption}")


def test_a_preempting_move_is_a_handover_and_the_ingest_does_not_wait_for_it():
    bench = Bench(running("a", **STUDIO), stream("cam"))
    bench.write(tv("MOVE"))
    assert bench.held() == {"cam a ingest"}
    bench.write(streamer("b"))
    wait(bench, 1)
    assert (bench.held(), moves(bench)) == ({"cam b ingest", "tv a ingest"}, ["ingest a>b"])
    assert bench.restart().records == []
    bench.write(running("b"))
    assert (bench.held(), moves(bench)) == ({"cam b ingest", "tv a ingest"}, [])


def test_a_stopped_stream_has_no_handover_stays_stopped_after_a_restart_and_returns_with_the_room():
    bench = Bench(running("a", **STUDIO), stream("cam"))
    bench.write(tv("STOP"))
    assert (bench.held(), moves(bench)) == ({"tv a ingest"}, [])
    assert bench.restart().records == []
    bench.write(deleted("tv"))
    assert bench.held() == {"cam a ingest"}

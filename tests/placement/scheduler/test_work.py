"""One record costs what it touches. Work is counted in lines of Python run, which no busy machine can disturb."""

import sys

import pytest

from headend.model.layout import Change
from headend.placement.planner import planner as planner_module
from tests.placement.planner.test_work import lines_of
from tests.placement.records import stream, streamer
from tests.placement.scheduler.test_scheduler import LONG_AGO, Bench


def lines_run_by_an_arrival(size, waiting):
    """Half of the fleet has arrived before it."""
    bench = Bench(
        *(streamer(f"node-{i}", "OFFLINE") for i in range(size)),
        *(streamer(f"gone-{i}", "OFFLINE", heard=LONG_AGO) for i in range(size)),
        *(stream(f"cam-{i}") for i in range(size * waiting)),
    )
    for i in range(1, size // 2):
        bench.write(streamer(f"node-{i}"))
    record, lines = streamer("node-0"), 0

    def count(frame, event, arg):
        nonlocal lines
        lines += event == "line"
        return count

    tracer = sys.gettrace()
    sys.settrace(count)
    try:
        outcome = bench.write(record)
    finally:
        sys.settrace(tracer)
    assert (outcome is None) == waiting
    return lines


@pytest.mark.parametrize("waiting", [False, True])
def test_a_streamer_that_comes_online_takes_no_more_work_in_a_fleet_ten_times_the_size(waiting):
    assert lines_run_by_an_arrival(200, waiting) < 1.2 * lines_run_by_an_arrival(20, waiting)


def fleet(size):
    return [*(streamer(f"node-{i}") for i in range(size)), *(streamer(f"edge-{i}", kind="KIND_EDGE") for i in range(3))]


def test_a_new_stream_and_a_restart_take_no_more_work_for_each_stream_in_a_cluster_ten_times_the_size():
    def lines_per_stream(size):
        bench, cams = Bench(*fleet(size)), [stream(f"cam-{i}") for i in range(10 * size)]
        return lines_of(lambda: bench.write(*cams)) / len(cams), lines_of(bench.restart) / len(cams)

    for small, large in zip(lines_per_stream(10), lines_per_stream(100), strict=True):
        assert large < 1.1 * small


def test_new_streams_share_their_edge_roles_and_a_change_is_made_only_for_whoever_reads_it(monkeypatch):
    bench, made, make = Bench(*fleet(5)), [], Change.__new__
    monkeypatch.setattr(Change, "__new__", lambda *fields: made.append(fields) or make(*fields))
    outcome = bench.write(*(stream(f"cam-{i}") for i in range(50)))
    layout = bench.scheduler.planner.state.layout
    assert (len(made), len({id(roles) for roles in layout.derived_of.values()})) == (0, 1)
    assert [change.streamer for change in outcome.changes["cam-0"]] == ["node-0", "edge-0", "edge-1", "edge-2"]
    assert (len(made), len(layout.on("edge-1"))) == (4, 50)


def test_a_restart_reviews_only_the_streams_that_need_it(monkeypatch):
    bench = Bench(*fleet(20), *(stream(f"cam-{i}") for i in range(100)))
    stranded = sorted(bench.scheduler.planner.roles_on("node-7"))
    bench.inputs["streamer/node-7"] = streamer("node-7", "OFFLINE", heard=LONG_AGO)
    reviewed, review = [], planner_module.review
    monkeypatch.setattr(planner_module, "review", lambda state, name: (reviewed.append(name), review(state, name)))
    assert sorted(bench.restart().changes) == reviewed == stranded
    assert len(stranded) == 5

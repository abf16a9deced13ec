"""One record costs what it touches. Work is counted in lines of Python run, which no busy machine can disturb."""

import sys

import pytest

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

"""Faults that go on for hours, on a virtual clock. Each runs without backoff too, to show what it would cost."""

import pytest

from headend.eventlog.log import Record
from headend.model.layout import Action, Role
from headend.placement.scheduler.flap_backoff import (
    OUTAGE_HOLD_SECONDS,
    QUIET_SECONDS,
    RELIEF_HOLD_SECONDS,
    FlapBackoff,
)
from tests.placement.moves.test_handovers import wait
from tests.placement.records import stream, streamer
from tests.placement.scheduler.test_scheduler import Bench, cams

HOUR = 3_600
TICK = 240


class Counting(Bench):
    """Notes when an ingest moves."""

    def __init__(self, *records):
        self.moves = []
        super().__init__(*records)

    def step(self, commit=None):
        outcome = super().step(commit)
        changes = (change for own in outcome.changes.values() for change in own) if outcome else ()
        self.moves += [self.now for change in changes if (change.action, change.role) == (Action.REMOVE, Role.INGEST)]
        return outcome

    def report(self, **cpu):
        self.write(*(streamer(name, heard=self.now, load={"cpu_percent": used}) for name, used in cpu.items()))


def wavering():
    bench = Counting(streamer("a"), *cams(12, cpu_percent=5))
    bench.write(streamer("b"))
    return bench, lambda turn: bench.report(a=89 if turn % 2 else 91)


def overloading():
    bench = Counting(streamer("a"), stream("cam", cpu_percent=10))
    return bench, lambda _: bench.report(**{name: 95 * bench.ingests_on(name) for name in "abcdef"})


def flapping(cpu=50):
    """The steady machine has more load, so by the rules alone the two that flap always win."""
    bench = Counting(streamer("a"), streamer("b"), streamer("c", load={"cpu_percent": cpu}), stream("cam"))

    def flap(turn):
        bench.write(streamer("ab"[turn % 2], "OFFLINE"))
        bench.now += 5
        bench.write(streamer("ab"[turn % 2]))

    return bench, flap


def flapping_beside_a_busy_machine():
    return flapping(cpu=95)


def endure(fault, hours, restart_every=0):
    bench, strike = fault()
    for turn in range(hours * HOUR // TICK):
        wait(bench, TICK)
        strike(turn)
        if restart_every and turn % restart_every == 0:
            bench.restart()
    return bench


@pytest.mark.parametrize(
    ("fault", "most"), [(wavering, 5), (overloading, 5), (flapping, 4), (flapping_beside_a_busy_machine, 14)]
)
def test_a_fault_that_keeps_coming_causes_few_moves_also_across_restarts(fault, most, monkeypatch):
    moves = endure(fault, 24).moves
    assert 0 < len(moves) <= most
    assert endure(fault, 24, restart_every=7).moves == moves
    monkeypatch.setattr(FlapBackoff, "note", lambda *_, **__: None)
    assert len(endure(fault, 2).moves) >= 12


def test_the_first_relief_is_immediate_and_a_held_one_comes_by_itself_when_the_hold_ends():
    bench, _ = wavering()
    start = bench.now
    bench.report(a=91)
    wait(bench, 10)
    bench.report(a=92)
    assert bench.moves == [start]
    wait(bench, HOUR)
    assert bench.moves == [start, start + RELIEF_HOLD_SECONDS]


def test_a_quiet_spell_ends_the_streak():
    bench = endure(wavering, 1)
    bench.report(a=50)
    wait(bench, 2 * HOUR + QUIET_SECONDS)
    bench.moves, start = [], bench.now
    for _ in range(2):
        bench.report(a=91)
        wait(bench, RELIEF_HOLD_SECONDS)
    assert bench.moves == [start, start + RELIEF_HOLD_SECONDS]


@pytest.mark.parametrize("edit", [{"connection": "OFFLINE"}, {"limits": {"streams": 0}}, {"namespace": "east"}])
def test_a_hold_delays_no_other_cause(edit):
    bench, strike = overloading()
    strike(0)
    assert bench.held() == {"cam b ingest"}
    bench.write(streamer("b", **edit))
    assert bench.held() == {"cam c ingest"}


def test_a_machine_that_flaps_takes_what_nobody_else_can_and_is_trusted_again_in_time():
    bench = endure(flapping_beside_a_busy_machine, 1)
    assert bench.held() == {"cam c ingest"}
    bench.write(stream("second"))
    assert bench.ingests_on("c") == 2
    bench.write(streamer("c", load={"cpu_percent": 95}, cordoned=True), stream("third"))
    assert "third a ingest" in bench.held()
    bench.write(streamer("c", load={"cpu_percent": 50}))
    wait(bench, OUTAGE_HOLD_SECONDS)
    bench.write(stream("fourth"))
    assert "fourth b ingest" in bench.held()


def test_one_outage_is_no_flapping_even_if_its_streams_leave_one_by_one():
    bench = Counting(streamer("a"), *cams(3))
    for room in (1, 2, 3):
        wait(bench, 60)
        bench.write(streamer("a", "OFFLINE"), streamer("b", limits={"streams": room}))
    bench.write(streamer("a"), streamer("b"), stream("new"))
    assert "new a ingest" in bench.held()


@pytest.mark.parametrize("seen_deleted", [True, False])
def test_a_streamer_that_is_deleted_and_made_again_has_no_flaps_even_after_a_restart(seen_deleted):
    bench, flap = flapping()
    for turn in range(8):
        bench.now += TICK
        flap(turn)
    assert "a" in bench.scheduler.planner.state.flapping

    bench.now += TICK
    if seen_deleted:
        bench.write(Record("streamer/a", None))
        assert "a" not in bench.scheduler.planner.state.flapping
    bench.write(streamer("a", create_time={"seconds": int(bench.now)}))
    assert bench.scheduler.planner.state.flapping == {"b"}
    bench.restart()
    assert bench.scheduler.planner.state.flapping == {"b"}

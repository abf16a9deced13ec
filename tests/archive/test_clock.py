import pytest

from headend.agent.archive import saved_clock
from headend.agent.archive.clock import CUT_OFF, AgeingClock
from headend.agent.archive.saved_clock import SavedClock

SECOND, DAY = 10**6, 86_400 * 10**6
TRUE = 20_000 * DAY  # at monotonic time 0


def checked():
    clock = AgeingClock(0, 0)
    clock.check(TRUE, 0)
    return clock


@pytest.mark.parametrize(("skew", "now"), [(59, TRUE), (-59, TRUE - 59 * SECOND), (61, None), (-61, None)])
def test_recordings_age_by_the_earlier_of_two_clocks_that_agree(skew, now):
    assert checked().now(TRUE + skew * SECOND, 0) == now


def test_a_wrong_clock_is_never_accepted_while_the_server_answers():
    clock = checked()
    clock.check(TRUE + 30 * DAY, 30 * DAY)
    assert clock.now(TRUE + 40 * DAY, 30 * DAY) is None


def test_a_machine_that_is_cut_off_ages_recordings_by_the_monotonic_clock():
    assert checked().now(TRUE + 100 * DAY, 5 * DAY) == TRUE + 5 * DAY


def test_what_was_recorded_while_the_clock_was_behind_keeps_its_true_age():
    clock = checked()
    for monotonic in (0, 300 * SECOND):
        clock.now(TRUE - 10 * DAY + monotonic, monotonic)
    clock.now(TRUE + 301 * SECOND, 301 * SECOND)
    assert clock.too_young(7 * DAY, 7 * DAY) == ((TRUE - 10 * DAY, TRUE - 10 * DAY + 360 * SECOND),)
    assert clock.too_young(7 * DAY, 7 * DAY + 360 * SECOND) == ()


@pytest.mark.parametrize(("saved", "known"), [("whole", TRUE), ("damaged", TRUE - 3 * DAY), ("none", TRUE - 3 * DAY)])
def test_a_start_with_no_server_waits_and_then_counts_from_a_time_that_has_passed(tmp_path, monkeypatch, saved, known):
    path = tmp_path / "clock.json"

    def now(clock, wall, monotonic):
        monkeypatch.setattr(saved_clock, "_clocks", lambda: (wall, monotonic))
        return clock.now(lambda: TRUE - 3 * DAY)

    if saved == "whole":
        before = SavedClock(path)
        before.server_time = lambda: (TRUE, 5)
        assert now(before, TRUE, 5) == TRUE
    elif saved == "damaged":
        path.write_text('{"version": 1, "passed": 1, "misdated": [[]]}')
    restarted = SavedClock(path)
    assert now(restarted, TRUE + 10 * DAY, 0) is None
    assert now(restarted, TRUE + 10 * DAY, CUT_OFF - 1) is None
    assert now(restarted, TRUE + 11 * DAY, DAY) == known + DAY

import asyncio
import time

import pytest

from headend.inventory.heartbeats.liveness import LastReport, Liveness, Timeouts
from headend.inventory.service import time_awake
from headend.model.streamer import Connection


def transcript(machines, seconds, reports, sweeps=lambda now: True, can_act=lambda now: True, busy=lambda now: False):
    """Each change of connection, when machine `m` reports at the seconds at which `reports(m, now)` holds."""
    liveness, lines = Liveness(Timeouts(6, 20, 300)), []
    last_reports = {m: LastReport(m, Connection.ONLINE, 0, True) for m in machines}
    for now in filter(sweeps, range(seconds)):
        last_reports |= {m: LastReport(m, Connection.ONLINE, now, True) for m in machines if reports(m, now)}
        for m, connection in liveness.sweep(last_reports.values(), now, can_act=can_act(now), busy=busy(now)).items():
            last_reports[m] = last_reports[m]._replace(connection=connection)
            lines.append(f"{now} {m} {connection}")
    return lines


def offline(lines):
    return [line.removesuffix(" offline") for line in lines if line.endswith("offline")]


def test_silence_counts_from_the_last_report():
    assert transcript("ab", 60, lambda m, now: m == "b" or now <= 10) == ["16 a signal_lost", "30 a offline"]


def test_our_own_pause_gives_everyone_a_full_time_out():
    lines = transcript("ab", 200, lambda m, now: now < 10 or (m == "b" and now > 104), lambda now: not 10 <= now < 100)
    assert lines == ["106 a signal_lost", "120 a offline"]


def test_nobody_goes_offline_until_a_full_time_out_after_the_log_is_back():
    assert offline(transcript("ab", 200, lambda m, now: m == "b", can_act=lambda now: now > 100)) == ["120 a"]


def test_half_the_fleet_fails_over_in_the_usual_time():
    assert offline(transcript("abcdef", 60, lambda m, now: m > "c")) == ["20 a", "20 b", "20 c"]


def test_most_of_the_fleet_is_held_for_longer():
    assert offline(transcript("abcde", 400, lambda m, now: m == "e")) == ["300 a", "300 b", "300 c", "300 d"]


def test_the_last_to_return_after_a_mass_silence_get_a_full_time_out():
    back = {"a": 100, "b": 100, "c": 102, "d": 110, "e": 1000}
    assert offline(transcript("abcde", 200, lambda m, now: now >= back[m])) == ["119 e"]


def test_a_busy_inventory_that_hears_only_some_of_the_fleet_marks_nobody():
    back = {"a": 0, "b": 0, "c": 0, "d": 40, "e": 40, "f": 44}
    script = ("abcdef", 100, lambda m, now: now >= back[m])
    assert transcript(*script, busy=lambda now: now < 40) == []
    assert offline(transcript(*script)) == ["20 d", "20 e", "20 f"]


def test_a_lone_failure_is_not_put_off_while_a_busy_inventory_hears_the_rest():
    assert transcript("abcdef", 60, lambda m, now: m != "a", busy=lambda now: True) == [
        "6 a signal_lost",
        "20 a offline",
    ]


def test_endless_load_puts_off_a_failover_by_three_time_outs_at_most():
    lines = transcript("abcdef", 200, lambda m, now: m > "c", busy=lambda now: True)
    assert offline(lines) == ["80 a", "80 b", "80 c"]


def test_load_that_makes_every_sweep_late_does_not_put_off_a_failover_for_ever():
    lines = transcript("ab", 200, lambda m, now: m == "b", lambda now: now % 4 == 0, busy=lambda now: True)
    assert offline(lines) == ["80 a"]


def behind_a_slow_database(times, paused=()):
    """When each goes offline. `a` is dead. `b` reports to another replica, which stores that two sweeps late."""
    liveness, gone = Liveness(Timeouts(6, 20, 300)), {}
    for older, before, now in zip([0, 0, *times], [0, *times], times, strict=False):
        last_reports = [LastReport("a", Connection.ONLINE, 0, True), LastReport("b", Connection.ONLINE, older, True)]
        changes = liveness.sweep(last_reports, now, waited=0 if now in paused else max(0, now - before - 0.5))
        gone = {name: now for name, state in changes.items() if state is Connection.OFFLINE} | gone
    return gone


@pytest.mark.parametrize("period", [4, 10, 100])
def test_a_slow_database_puts_off_a_failover_by_ten_sweeps_and_causes_none(period):
    assert behind_a_slow_database(range(0, 400 * period, period)) == {"a": 10 * period}


def test_a_sweep_that_is_late_now_and_then_does_not_restart_the_count():
    assert behind_a_slow_database([now for now in range(200) if now % 10 < 7]) == {"a": 24}


def test_a_pause_beside_a_slow_database_still_gives_everyone_a_full_time_out():
    assert behind_a_slow_database(range(0, 200, 4), paused=[36]) == {"a": 76}
    assert behind_a_slow_database(range(0, 200, 4), paused=range(200)) == {}


async def test_a_pause_is_not_taken_for_a_wait_for_the_database():
    async def paused():
        await asyncio.sleep(0)
        time.sleep(0.2)  # noqa: ASYNC251
        await asyncio.sleep(0.001)

    async def waiting():
        for _ in range(5):
            await asyncio.sleep(0.01)

    assert await time_awake(paused(), 0.01) < 0.1
    assert await time_awake(waiting(), 0.01) >= 0.01

import random
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from headend.archive import Span
from headend.archive.timeline import merge
from headend.cli.exits import CommandError
from headend.cli.terminal.times import parse_time, shown

NOON = datetime(2030, 1, 31, 12, tzinfo=UTC)


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def merged(**machines):
    spans = {name: [Span(at(start), at(end)) for start, end in its] for name, its in machines.items()}
    timeline = merge(spans, {}, at(0), at(100))

    def seconds(part):
        return (part.start - NOON).total_seconds(), (part.end - NOON).total_seconds()

    return [(part.streamer, *seconds(part)) for part in timeline.stretches], list(map(seconds, timeline.gaps))


def test_the_best_machine_wins_an_overlap_even_if_its_clock_is_a_little_late():
    assert merged(recorder=[(0.1, 200)], backup=[(-5, 200)]) == ([("recorder", 0.1, 100)], [])
    assert merged(recorder=[(0, 50)], backup=[(0, 50.1)]) == ([("recorder", 0, 50)], [(50, 100)])


def test_a_flapping_recorder_costs_one_switch():
    flapping = [(0, 10), (12, 20), (22, 30), (32, 100)]
    assert merged(recorder=flapping, backup=[(0, 100)]) == ([("recorder", 0, 10), ("backup", 10, 100)], [])


def test_gaps_show_at_both_ends_and_between():
    assert merged(new=[(50, 90)], old=[(10, 30), (20, 40)])[1] == [(0, 10), (40, 50), (90, 100)]
    assert merged(empty=[]) == ([], [(0, 100)])


def test_every_recorded_second_is_taken_once_from_a_machine_that_has_it():
    chance = random.Random(3)
    for _ in range(300):
        machines = {
            name: [sorted(chance.sample(range(-10, 110), 2)) for _ in range(chance.randrange(3))] for name in "abc"
        }
        has = {name: {s for span in its for s in range(*span) if 0 <= s < 100} for name, its in machines.items()}
        stretches, gaps = merged(**machines)
        taken = [(name, s) for name, start, end in stretches for s in range(int(start), int(end))]
        assert all(second in has[name] for name, second in taken)
        assert [second for _, second in taken] == sorted(set().union(*has.values()))
        assert len(taken) + sum(end - start for start, end in gaps) == 100
        assert all(end not in has[name] for (name, _, end), _ in pairwise(stretches))


@pytest.fixture
def berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "text",
    ["2030-01-31T12:00:00Z", " 2030-01-31t12:00z ", "2030-01-31 15:00+03:00", "2030-01-31T13:00", "-10m", "now - 600s"],
)
def test_times_are_read_as_people_type_them(berlin, text):
    assert parse_time("--from", text, at(600)) == NOON
    assert parse_time("--from", shown(NOON), at(600)) == NOON


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2030-10-27T02:30", "ambiguous"),
        ("2030-03-31T02:30", "ambiguous"),
        ("-10", "without a unit"),
        ("yesterday", "not a time"),
        ("-9999999d", "years"),
        ("0001-01-01T00:00+05:00", "years"),
    ],
)
def test_a_bad_time_is_refused_with_its_cause(berlin, text, cause):
    with pytest.raises(CommandError, match=f"--to: .*{cause}"):
        parse_time("--to", text, NOON)

from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.model.duration import format_duration, parse_duration


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("7d", 604_800),
        ("36h", 129_600),
        ("1h30m", 5400),
        ("1H 30M", 5400),
        ("500ms", 0.5),
        ("1.5d", 129_600),
        ("2w", 1_209_600),
        (" 7 Days ", 604_800),
        ("0s", 0),
    ],
)
def test_a_duration_is_read_as_people_write_it(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7", "ambiguous without a unit"),
        ("3M", "ambiguous: write 3m for minutes"),
        ("3 months", "not a duration"),
        ("-1d", "not a duration"),
        ("1h30", "not a duration"),
        ("", "not a duration"),
        ("9" * 20 + "d", "too long"),
    ],
)
def test_a_bad_duration_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_duration(text)


def test_a_duration_is_written_in_its_largest_units():
    assert [format_duration(timedelta(seconds=s)) for s in (0, 0.5, 5400, 604_800)] == ["0s", "500ms", "1h30m", "7d"]


@settings(derandomize=True, database=None, deadline=None)
@given(st.timedeltas(min_value=timedelta(), max_value=timedelta(days=40_000)))
def test_a_written_duration_reads_back_the_same(duration):
    assert parse_duration(format_duration(duration)) == duration

"""Times and ranges as viewers write them."""

from datetime import UTC, datetime, timedelta

import pytest

from headend.links import parse_range, parse_time

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    [
        "1893499200",
        "1893499200.0",
        " 2030-01-01t12:00:00z",
        "2030-01-01T13:00:00+01:00",
        "2030-01-01T13:00:00 01:00",
        "2030-01-01 13:00 0100",
        "2030-01-01T07:00:00.000-05:00",
        "20300101T120000Z",
    ],
)
def test_a_time_is_read_however_it_is_written(text):
    assert parse_time("at", text) == NOW


@pytest.mark.parametrize(
    ("start", "end", "says"),
    [
        (None, "5", "from: the time is missing"),
        ("5", "", "to: the time is missing"),
        ("yesterday", None, "is not a time"),
        ("2030-01-01 10:00", None, "no time zone"),
        ("1893499200000", None, "milliseconds"),
        ("0001-01-01T00:00:00+01:00", None, "between the years"),
        ("9", "5", "reversed"),
        ("5", "5", "empty"),
        ("1893499201", None, "in the future"),
        ("0", "3601", "spans 1h1s, and the limit is 1h"),
        ("2030-01-01T10:00Z", None, "spans 2h"),
    ],
)
def test_a_bad_range_is_refused_with_the_cause(start, end, says):
    with pytest.raises(ValueError, match=says):
        parse_range(start, end, NOW, timedelta(hours=1))

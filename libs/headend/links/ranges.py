"""Times and ranges of the archive as viewers write them in an address. Each error is a sentence for that viewer."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from headend.model.duration import format_duration
from headend.model.errors import quoted

_UNIX_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
# A query turns a '+' that was not escaped into a space.
_SPACED_OFFSET = re.compile(r"(?<=[Tt ])([0-9:.,]{4,}) ([0-9]{2}(?::?[0-9]{2})?)$")
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Range:
    """A range of a stream's archive. Without an end, it goes on to the present."""

    start: datetime
    end: datetime | None = None

    def covers(self, other: "Range") -> bool:
        return self.start <= other.start and (self.end is None or (other.end is not None and other.end <= self.end))


def parse_time(name: str, text: str) -> datetime:
    """Reads the parameter `name` as ISO 8601 with a zone, or as Unix seconds. Raises ValueError."""
    text = text.strip()
    if _UNIX_SECONDS.fullmatch(text):
        if float(text) >= _LATEST.timestamp():
            raise ValueError(f"{name}: {quoted(text)} is too large for Unix seconds; is it in milliseconds?")
        return datetime.fromtimestamp(float(text), UTC)
    try:
        time = datetime.fromisoformat(_SPACED_OFFSET.sub(r"\1+\2", text).upper())
    except ValueError:
        what = f"{quoted(text)} is not a time" if text else "the time is missing"
        raise ValueError(f"{name}: {what}; write one such as 2026-03-01T14:30:00Z, or Unix seconds") from None
    if time.tzinfo is None:
        raise ValueError(f"{name}: {quoted(text)} has no time zone; add Z for UTC, or an offset such as +01:00")
    if not _EARLIEST <= time < _LATEST:
        raise ValueError(f"{name}: {quoted(text)} is not between the years {_EARLIEST.year} and {_LATEST.year}")
    return time.astimezone(UTC)


def parse_range(start: str | None, end: str | None, now: datetime, longest: timedelta | None = None) -> Range:
    """Reads the parameters `from` and `to`, of which `to` is None if absent. Raises ValueError, as `checked_range`."""
    wanted = Range(parse_time("from", start or ""), None if end is None else parse_time("to", end))
    return checked_range(wanted, now, longest)


def checked_range(wanted: Range, now: datetime, longest: timedelta | None = None) -> Range:
    """Raises ValueError for a range that is reversed, empty, longer than `longest` or wholly in the future."""
    start, end = wanted.start, wanted.end
    if end is not None and end < start:
        raise ValueError(f"the range is reversed: to ({written(end)}) is before from ({written(start)})")
    if end == start:
        raise ValueError(f"the range is empty: from and to are both {written(start)}")
    if start > now:
        raise ValueError(f"the range is in the future: it starts at {written(start)}, and it is {written(now)}")
    if longest is not None and (length := (end or now) - start) > longest:
        spans = format_duration(timedelta(seconds=-(-length // timedelta(seconds=1))))
        raise ValueError(f"the range is too long: it spans {spans}, and the limit is {format_duration(longest)}")
    return wanted


def written(time: datetime) -> str:
    """Writes a time for a message, to the second."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"

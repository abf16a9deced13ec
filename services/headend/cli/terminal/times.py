"""Times as people type them, and as commands print them."""

import re
from datetime import UTC, datetime, timedelta

from headend.cli.exits import BAD_INPUT, CommandError
from headend.model.duration import format_duration, parse_duration
from headend.model.errors import quoted

TIME_FORMS = "ISO 8601 such as 2030-01-31T12:00:00Z (local time without a zone), `now`, or a time ago such as -10m."

_YEARS = range(1970, 2100)
_RELATIVE = re.compile(r"(?:now\s*)?[-−](.*)", re.IGNORECASE)


def parse_time(flag: str, text: str, now: datetime) -> datetime:
    """Parses the value of a time flag, and returns it in UTC. A time without a zone is in this machine's zone."""
    text = text.strip()
    try:
        if text.lower() == "now":
            return now
        time = now - parse_duration(ago[1]) if (ago := _RELATIVE.fullmatch(text)) else _absolute(text)
        if time.year not in _YEARS:
            raise OverflowError
    except OverflowError:
        raise CommandError(f"{flag}: must lie in the years {_YEARS[0]} to {_YEARS[-1]}", BAD_INPUT) from None
    except ValueError as error:
        raise CommandError(f"{flag}: {error}", BAD_INPUT) from None
    return time


def shown(time: datetime) -> str:
    """Formats a time in this machine's zone, with the offset, in a form that `parse_time` reads."""
    return time.astimezone().isoformat(timespec="milliseconds").replace("+00:00", "Z")


def length(start: datetime, end: datetime) -> str:
    return format_duration(timedelta(seconds=round((end - start).total_seconds(), 1)))


def _absolute(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a time. Write {TIME_FORMS}") from None
    if time.tzinfo is None and time.astimezone(UTC) != time.replace(fold=1).astimezone(UTC):
        raise ValueError(f"the clocks changed around {text}, so it is ambiguous: add an offset such as +01:00, or Z")
    return time.astimezone(UTC)

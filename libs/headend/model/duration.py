"""Durations as people write them: `7d`, `36h`, `1h30m`, `500ms`."""

import re
from datetime import timedelta

from headend.model.errors import quoted

_WRITTEN = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
}
_SPELLINGS = {
    timedelta(weeks=1): ("w", "week", "weeks"),
    _WRITTEN["d"]: ("d", "day", "days"),
    _WRITTEN["h"]: ("h", "hr", "hrs", "hour", "hours"),
    _WRITTEN["m"]: ("m", "min", "mins", "minute", "minutes"),
    _WRITTEN["s"]: ("s", "sec", "secs", "second", "seconds"),
    _WRITTEN["ms"]: ("ms",),
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings}
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{1,9})?"
_PART = re.compile(rf"({_NUMBER})\s*([A-Za-z]{{1,7}})\s*")
_PARTS = re.compile(rf"(?:{_PART.pattern}){{1,6}}")


def parse_duration(text: str) -> timedelta:
    """Reads a duration. Raises ValueError, with a message for the person who typed it."""
    text = text.strip()
    if re.fullmatch(_NUMBER, text):
        raise ValueError(f"{text} is ambiguous without a unit: write {text}s, {text}m, {text}h or {text}d")
    parts = _PART.findall(text) if _PARTS.fullmatch(text) else []
    if not parts or any(unit.lower() not in _UNITS for _, unit in parts):
        raise ValueError(f"{quoted(text)} is not a duration such as 7d, 36h, 1h30m or 500ms (units: w, d, h, m, s, ms)")
    # Read as minutes, a retention that was meant in months would delete an archive.
    if len(parts) == 1 and parts[0][1] == "M":
        raise ValueError(f"{text} is ambiguous: write {parts[0][0]}m for minutes, and give months in days, as in 90d")
    try:
        return sum((float(number) * _UNITS[unit.lower()] for number, unit in parts), timedelta())
    except OverflowError:
        raise ValueError(f"{quoted(text)} is too long a duration") from None


def format_duration(duration: timedelta) -> str:
    """The inverse of `parse_duration`, in days and smaller units."""
    if duration < timedelta():
        return f"-{format_duration(-duration)}"
    text = ""
    for name in ("d", "h", "m", "s"):
        count, duration = divmod(duration, _WRITTEN[name])
        if count:
            text += f"{count}{name}"
    if duration:
        text += f"{duration / _WRITTEN['ms']:g}ms"
    return text or "0s"

"""The lengths of outages, as `uptime` and `history` print them."""

from datetime import timedelta

from headend.cli.terminal.output import Row
from headend.model.duration import format_duration


def seconds_in_words(seconds: float) -> str:
    return format_duration(timedelta(seconds=max(round(seconds), 1)))


def length_in_words(interruption: Row) -> str:
    return seconds_in_words(interruption["seconds"]) + (" so far" if interruption["ongoing"] else "")

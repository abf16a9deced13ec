"""Counts and names in messages for people."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as "1 stream" or "2,000 streams"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: Sequence[str], total: int | None = None, *, most: int = 5) -> str:
    """Lists the first names and counts the rest. `total` is how many there are, if `names` does not hold them all."""
    shown = names[:most]
    more = (len(names) if total is None else total) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")

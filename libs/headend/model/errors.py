"""What is wrong with an input, and where. No message holds a source, a token or a key."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple

_LONGEST_QUOTE = 60


class Violation(NamedTuple):
    """Says what is wrong with one field. `field` is a path such as `dvr.backups` or `sources[0]`."""

    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


class InvalidError(ValueError):
    """Reports that the caller's input is at fault, with every violation that was found."""

    def __init__(self, violations: Iterable[Violation]) -> None:
        self.violations: Sequence[Violation] = tuple(violations)
        super().__init__(self.violations)

    def __str__(self) -> str:
        return "; ".join(map(str, self.violations))

    def within(self, parent: str) -> "InvalidError":
        """Returns the same violations, with `parent` put in front of each field's path."""
        return InvalidError(
            Violation(f"{parent}.{field}" if field else parent, message) for field, message in self.violations
        )


def quoted(text: str) -> str:
    """Quotes the user's text for a message. Text that is long, or may be a URL with a password, is left out."""
    if "://" in text or "@" in text or len(text) > _LONGEST_QUOTE:
        return "the value"
    return repr(text)


def near_match(text: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that the text is probably a misspelling of, if there is one."""
    matches = get_close_matches(text[:_LONGEST_QUOTE].casefold(), list(choices), n=1)
    return matches[0] if matches else None

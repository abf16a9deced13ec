"""Gives one value of the tree its type. Each function raises ValueError, with a message for whoever typed the value."""

import re
import unicodedata
from collections.abc import Callable
from datetime import timedelta
from enum import StrEnum
from typing import TypeVar

from headend.clusterfile.tree import Tree
from headend.model.duration import parse_duration
from headend.model.errors import near_match, quoted

E = TypeVar("E", bound=StrEnum)

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_LONGEST_WORD = 40


def describe(value: Tree) -> str:
    """Says what a value is without repeating it, since it may be a secret."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    return "an empty value" if value is None else "a single value"


def text(value: Tree) -> str:
    if type(value) is str:
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        raise ValueError("must not be empty")
    raise ValueError(f"must be a single value, not {describe(value)}. If this is text, put it in quotes")


def boolean(value: Tree) -> bool:
    word = text(value)
    try:
        return _BOOLEANS[_folded(word)]
    except KeyError:
        raise ValueError(f"must be true or false, not {quoted(word)}") from None


def number(value: Tree) -> float:
    word = text(value).strip()
    if len(word) > _LONGEST_WORD or not _NUMBER.fullmatch(word):
        advice = ": write no commas, and '.' before decimals" if "," in word else ""
        raise ValueError(f"must be a plain number, not {quoted(word)}{advice}")
    parsed = float(word)
    return int(parsed) if parsed.is_integer() and abs(parsed) < 2**53 else parsed


def percent(value: Tree) -> float:
    return number(text(value).strip().removesuffix("%"))


def integer(value: Tree) -> int:
    parsed = number(value)
    if not isinstance(parsed, int):
        raise ValueError(
            f"{quoted(text(value))} is out of range"
            if abs(parsed) >= 2**53
            else f"must be a whole number, not {parsed}"
        )
    if re.fullmatch(r"[1-9][0-9]{0,2}\.000", word := text(value)):
        raise ValueError(f"{word} is ambiguous: write {parsed} or {parsed}000")
    return parsed


def duration(value: Tree) -> timedelta:
    return parse_duration(text(value))


def keyword(enum: type[E]) -> Callable[[Tree], E]:
    """Returns a function that reads a member of the enum, and suggests the nearest one for a mistyped word."""
    members = {member.value: member for member in enum}

    def read(value: Tree) -> E:
        word = text(value)
        try:
            return members[_folded(word)]
        except KeyError:
            guess = near_match(word, members)
            advice = f"; did you mean {guess!r}?" if guess else ""
            raise ValueError(f"{quoted(word)} is not one of {', '.join(members)}{advice}") from None

    return read


def _folded(word: str) -> str:
    """Normalises a word's case, and the full-width letters that an East Asian keyboard types."""
    return unicodedata.normalize("NFKC", word.strip()[:_LONGEST_WORD]).lower()

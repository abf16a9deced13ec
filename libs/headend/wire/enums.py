"""Pairs the model's enums with the API's by name, so that one missing from the protos fails at import."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import TypeVar

from headend.model.errors import Violation

E = TypeVar("E", bound=StrEnum)
N = TypeVar("N", bound=int)


def paired(enum: type[E], number_of: Callable[[str], N], prefix: str) -> tuple[dict[E, N], dict[int, E]]:
    """Returns the maps from an enum's members to their protobuf numbers, and back."""
    numbers = {member: number_of(f"{prefix}_{member.name}") for member in enum}
    return numbers, {number: member for member, number in numbers.items()}


def unknown_value(field: str, number: int, known: Mapping[int, StrEnum]) -> list[Violation]:
    """Returns a violation if the number is not in the enum. Zero is allowed, and stands for the default."""
    if number == 0 or number in known:
        return []
    choices = ", ".join(f"{known_number} ({member})" for known_number, member in known.items())
    return [Violation(field, f"{number} is not one of {choices}")]

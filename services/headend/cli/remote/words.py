"""Enum values in the words of the cluster file. A newer server may send one that this release does not know."""

from collections.abc import Mapping

from google.protobuf.descriptor import EnumDescriptor


def word(words: Mapping[int, str], number: int) -> str:
    return words.get(number) or f"unknown_{number}"


def enum_word(enum: EnumDescriptor, prefix: str, number: int) -> str:
    """For an enum that the model has no twin of."""
    return word({value.number: value.name.removeprefix(f"{prefix}_").lower() for value in enum.values}, number)

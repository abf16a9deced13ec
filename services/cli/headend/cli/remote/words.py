"""Enum values in the words of the cluster file. A newer server may send one that this release does not know."""

from collections.abc import Mapping


def word(words: Mapping[int, str], number: int) -> str:
    return words.get(number) or f"unknown_{number}"

"""Labels: the words that tie streams to streamers, and what each side requires or prefers of the other."""

from collections.abc import Iterable
from typing import NamedTuple

REQUIRED, PREFERRED = "required_", "preferred_"


class Labels(NamedTuple):
    """Holds the words of some labels without their prefixes: all of them, the required and the preferred."""

    words: frozenset[str] = frozenset()
    required: frozenset[str] = frozenset()
    preferred: frozenset[str] = frozenset()


def parse_labels(labels: Iterable[str]) -> Labels:
    plain, required, preferred = set(), set(), set()
    for label in labels:
        if label.startswith(REQUIRED):
            required.add(label.removeprefix(REQUIRED))
        elif label.startswith(PREFERRED):
            preferred.add(label.removeprefix(PREFERRED))
        else:
            plain.add(label)
    return Labels(frozenset(plain | required | preferred), frozenset(required), frozenset(preferred))


def labels_fit(ours: Labels, theirs: Labels) -> bool:
    """Tells whether each side has every word that the other requires."""
    return ours.required <= theirs.words and theirs.required <= ours.words


def preferences_met(ours: Labels, theirs: Labels) -> int:
    """Counts the words that one side prefers and the other has."""
    return len((ours.preferred & theirs.words) | (theirs.preferred & ours.words))

"""What is typed in a search box, as a List call's filter."""

import re

from headend.serving.filters import pattern

_FIELDS = {
    "namespace": "namespace",
    "label": "labels",
    "labels": "labels",
    "kind": "kind",
    "connection": "connection",
    "name": "name",
    "source_host": "source_host",
    "disabled": "disabled",
}
_TERM = re.compile(r"(\w+)[:=](.*)")


def search_filter(typed: str) -> str:
    """Turns typed text into a filter. `namespace:east` is a term, and any other word is text to look for."""
    return " ".join(map(_term, typed.split()))


def _term(word: str) -> str:
    term = _TERM.fullmatch(word)
    if term and (field := _FIELDS.get(term[1].lower())):
        return f"{field}={pattern(term[2])}"
    return pattern(word)

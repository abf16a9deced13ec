"""Checks what a webhook asks for: its filter of alerts, and its authorization header."""

from collections.abc import Sequence

from headend.events.alerts import TYPE_PREFIX, TYPES
from headend.model.errors import quoted
from headend.model.patterns import matches
from headend.operations.alert_filter import AlertFilter
from headend.rpc.refusal import invalid
from headend.v1 import operations_pb2 as api

MAX_FILTER_ENTRIES = 100  # in each list
MAX_ENTRY_LENGTH = 256
MAX_AUTHORIZATION_LENGTH = 4_096

_OTHER_PATTERNS = frozenset("?[]{}%,|^$\\")


def checked_filter(message: api.AlertFilter, field: str) -> AlertFilter:
    """Returns the filter, or refuses an entry that would silently match nothing."""
    types = []
    for given in _entries(message.types, f"{field}.types"):
        pattern = given if given.startswith((TYPE_PREFIX, "*")) else TYPE_PREFIX + given
        if not any(matches(pattern, name) for name in TYPES):
            known = ", ".join(name.removeprefix(TYPE_PREFIX) for name in TYPES)
            raise invalid(f"{field}.types", f"{quoted(given)} matches none of {known}")
        types.append(pattern)
    namespaces = _entries(message.namespaces, f"{field}.namespaces", patterns=False, may_be_empty=True)
    labels = _entries(message.labels, f"{field}.labels", patterns=False)
    return AlertFilter(tuple(types), namespaces, labels, _entries(message.names, f"{field}.names"))


def checked_authorization(value: str) -> str:
    """Returns the header's value. An error never repeats it."""
    value = value.strip()
    if len(value) > MAX_AUTHORIZATION_LENGTH or not (value.isascii() and value.isprintable()):
        raise invalid("authorization", f"must be one line of at most {MAX_AUTHORIZATION_LENGTH:,} ASCII characters")
    return value


def _entries(given: Sequence[str], field: str, *, patterns: bool = True, may_be_empty: bool = False) -> tuple[str, ...]:
    if len(given) > MAX_FILTER_ENTRIES:
        raise invalid(field, f"has more than {MAX_FILTER_ENTRIES} entries")
    for entry in given:
        if not (entry or may_be_empty) or len(entry) > MAX_ENTRY_LENGTH or not entry.isprintable():
            raise invalid(field, f"an entry must have 1 to {MAX_ENTRY_LENGTH} printable characters")
        if not _OTHER_PATTERNS.isdisjoint(entry) or ("*" in entry and not patterns):
            takes = "one name, in which only * stands for other text" if patterns else "one name, and no pattern"
            raise invalid(field, f"{quoted(entry)}: each entry is {takes}")
    return tuple(dict.fromkeys(given))

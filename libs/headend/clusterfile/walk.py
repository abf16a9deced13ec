"""Walks a tree by tables of fields, noting each problem with its path and carrying on."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from headend.clusterfile.errors import FieldPath
from headend.clusterfile.secrets import SecretReader
from headend.clusterfile.tree import Tree, is_empty
from headend.clusterfile.values import describe
from headend.model import bounds
from headend.model.errors import InvalidError, near_match, quoted

T = TypeVar("T")


class FieldProblem(NamedTuple):
    """A problem at a path in the tree, whose position is not yet known. `earlier` is the entry that it repeats."""

    path: FieldPath
    message: str
    earlier: FieldPath | None = None


class TooManyProblemsError(Exception):
    """Stops the walk, because the limit on reported problems is reached."""


class Nested(NamedTuple):
    """Reads a list or a mapping, whose parts may have problems of their own."""

    read: Callable[["Walk", Tree, FieldPath], object]


Fields = Mapping[str, Callable[[Tree], object] | Nested]


class Walk:
    """Reads the mappings and lists of a tree, and collects the problems, so that one run reports them all."""

    def __init__(self, stored_sources: tuple[str, ...] = (), secrets: SecretReader | None = None) -> None:
        self.secrets = secrets
        self.stored_sources = stored_sources  # of the stream that is being edited
        self.problems: list[FieldProblem] = []

    def note(self, path: FieldPath, message: str, earlier: FieldPath | None = None) -> None:
        if len(self.problems) == bounds.MAX_REPORTED_VIOLATIONS:
            raise TooManyProblemsError
        self.problems.append(FieldProblem(path, message, earlier))

    def fields(self, value: Tree, path: FieldPath, table: Fields, required: tuple[str, ...] = ()) -> dict[str, Any]:
        """Returns the fields that are given and well formed. Raises ValueError if the value is no mapping."""
        if not isinstance(value, dict):
            raise ValueError(
                f"must be a mapping with fields such as {', '.join(list(table)[:3])}, not {describe(value)}"
            )
        given: dict[str, Any] = {}
        for key, item in value.items():
            read = table.get(key)
            if read is None:
                self._note_unknown(path, key, item, table)
            elif not is_empty(item) or (item and key in required):
                try:
                    given[key] = read.read(self, item, (*path, key)) if isinstance(read, Nested) else read(item)
                except ValueError as error:
                    self.note((*path, key), str(error))
        for key in required:
            if value.get(key) in (None, ""):
                self.note((*path, key), "is required")
        return given

    def items(self, value: Tree, path: FieldPath, read: Callable[[Tree, FieldPath], T], most: int) -> list[T]:
        """Returns the items that are well formed. Raises ValueError if the value is no list."""
        if not isinstance(value, list):
            raise ValueError(f"must be a list, not {describe(value)}: use [ ], or start each entry with '- '")
        if len(value) > most:
            raise ValueError(f"has {len(value):,} entries; the limit is {most:,}")
        items = []
        for index, item in enumerate(value):
            try:
                items.append(read(item, (*path, index)))
            except ValueError as error:
                self.note((*path, index), str(error))
        return items

    def validated(self, value: T, path: FieldPath, valid: Callable[[T], T]) -> T:
        """Runs one of the model's checks on a record, and notes each violation at its field's path."""
        try:
            return valid(value)
        except InvalidError as error:
            for field, message in error.violations:
                steps = (int(step) if step.isdigit() else step for step in re.findall(r"\w+", field))
                place = (*path, *steps)
                if all(problem.path != place for problem in self.problems):
                    self.note(place, message)
            return value

    def _note_unknown(self, path: FieldPath, key: str, value: Tree, table: Fields) -> None:
        guess = near_match(key, table)
        # In `{publish_key: ab,cd}` the second half of the key looks like a field with no value.
        # In `{publish_key:abcd}` all of it is part of a field's name.
        if quoted(key) != repr(key) or re.search(r"[:=]|(key|token)\s", key) or (value is None and guess is None):
            self.note(
                (*path, HiddenKey(key)), "unknown field: put a space after ':', and quotes around text with a comma"
            )
        elif guess:
            self.note((*path, key), f"unknown field; did you mean {guess!r}?")
        else:
            self.note((*path, key), f"unknown field; the fields here are {', '.join(table)}")


class HiddenKey(str):
    """A key that may hold a secret. It serves to locate a problem, and is left out of the message."""

    __slots__ = ()

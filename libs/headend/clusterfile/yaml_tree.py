"""Builds a tree from the YAML parser's events.

PyYAML's own composer will not do: it keeps the last of two equal keys, overflows the stack on deep nesting, and is
several times slower. An alias shares its anchor's value and is only counted, so an alias bomb costs nothing.
"""

import re
from collections.abc import Callable
from typing import cast

import yaml

from headend.clusterfile.errors import FieldPath, MalformedError, Position
from headend.clusterfile.tree import NullWord, Positions, Tree
from headend.model import bounds
from headend.model.errors import quoted

_NULL_WORDS = frozenset({"~", "null", "Null", "NULL"})
_STANDARD_TAGS = frozenset(f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "map", "seq"))
_QUOTE_IT = "If this is text, put it in quotes"
_TOO_DEEP = f"nested deeper than the limit of {bounds.MAX_NESTING} levels"
_FALSE_SPACE = re.compile(r"(?:^ *-?|:)\xa0")


def parse_yaml(text: str, positions: Positions | None = None) -> Tree:
    """Parses YAML into a tree, and fills `positions` if it is given.

    Noting positions is slow, so it is done in a second pass, and only for a file that has a problem.
    """
    try:
        return _Builder(text, positions).document()
    except yaml.MarkedYAMLError as error:
        raise _malformed(error, text) from None
    except yaml.reader.ReaderError as error:
        before = text.encode()[: error.position].decode(errors="ignore")
        position = Position.after(before)
        raise MalformedError(position, "not valid YAML: control characters are not allowed") from None


def _malformed(error: yaml.MarkedYAMLError, text: str) -> MalformedError:
    # str(error) may quote the line, and with it a password.
    problem = error.problem or ""
    if error.problem_mark is None:
        return MalformedError(None, f"not valid YAML: {problem}")
    line, column = error.problem_mark.line, error.problem_mark.column
    start = error.context_mark.line if error.context_mark else line
    lines = text.split("\n", line + 1)
    character = "".join(lines[line : line + 1])[column : column + 1]
    position = Position(line + 1, column + 1)
    if "nesting depth" in problem:
        return MalformedError(position, _TOO_DEEP)
    if character == "\t" or "tab" in problem.split():
        return MalformedError(position, "not valid YAML: indent with spaces, not tabs")
    if character == "`" and column == 0:
        return MalformedError(position, "not valid YAML: remove the Markdown fence (```) around the text")
    for number in range(max(0, min(start, line - 1)), min(line + 1, len(lines))):
        if found := _FALSE_SPACE.search(lines[number]):
            message = "not valid YAML: this is a no-break space, as copied from a web page; type a plain one"
            return MalformedError(Position(number + 1, found.end()), message)
    context = f" ({error.context} that starts on line {start + 1})" if error.context and start != line else ""
    advice = "Check the indentation, and put text that holds punctuation in quotes"
    return MalformedError(position, f"not valid YAML: {problem}{context}. {advice}")


def _position(event: yaml.Event) -> Position:
    mark = event.start_mark
    assert mark is not None
    return Position(mark.line + 1, mark.column + 1)


class _Builder:
    """Builds one document's tree from parser events, and enforces the limits on values, nesting and aliases."""

    def __init__(self, text: str, positions: Positions | None) -> None:
        # It returns None only after the end of the stream, where reading stops.
        self._next = cast(Callable[[], yaml.Event], yaml.CBaseLoader(text).get_event)
        self._positions = positions
        self._path: list[str | int] = []
        self._anchors: dict[str, tuple[Tree, int, int]] = {}
        self._written = 0
        self._aliased = 0
        self._characters = 0  # with every alias written out

    def document(self) -> Tree:
        root: Tree = None
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if not isinstance(event, yaml.NodeEvent) or (value := self._value(event)) is None:
                continue
            if root is not None:
                raise self._error(event, "a second document starts here: remove the '---' and join the lists")
            root = value
            if self._positions is not None:
                self._positions[id(None), 0] = _position(event)
        return root

    def _value(self, event: yaml.Event) -> Tree:
        before, characters = self._written + self._aliased, self._characters
        self._written += 1
        if self._written > bounds.MAX_VALUES:
            raise self._error(event, f"has more values than the limit of {bounds.MAX_VALUES:,}", ())
        value: Tree
        if type(event) is yaml.ScalarEvent:
            value = event.value
            self._characters += len(event.value)
            if event.implicit[0]:
                value = NullWord(value) if value in _NULL_WORDS else value or None
        elif type(event) is yaml.MappingStartEvent:
            value = self._mapping(event)
        elif type(event) is yaml.SequenceStartEvent:
            value = self._list(event)
        else:
            assert isinstance(event, yaml.AliasEvent)
            return self._alias(event)
        # An unquoted key such as !x7 or &x7 would otherwise be read as no key at all, and leave a stream open.
        if event.tag is not None and event.tag not in _STANDARD_TAGS:
            raise self._error(event, f"'!' starts a YAML tag, and tags are not supported. {_QUOTE_IT}")
        if event.anchor is not None:
            if value is None:
                raise self._error(event, f"'&' starts a YAML anchor, and this one has no value. {_QUOTE_IT}")
            self._anchors[event.anchor] = value, self._written + self._aliased - before, self._characters - characters
        return value

    def _alias(self, event: yaml.AliasEvent) -> Tree:
        if event.anchor not in self._anchors:
            raise self._error(event, f"'*' starts a YAML alias, and no anchor of this name ends before it. {_QUOTE_IT}")
        value, size, characters = self._anchors[event.anchor]
        self._aliased += size
        self._characters += characters
        if self._aliased > bounds.MAX_ALIASED_VALUES:
            raise self._error(event, f"aliases expand to more values than the limit of {bounds.MAX_ALIASED_VALUES:,}")
        if self._characters > bounds.MAX_FILE_BYTES:
            raise self._error(event, f"aliases expand to more text than the limit of {bounds.MAX_FILE_BYTES >> 20} MiB")
        return value

    def _list(self, start: yaml.Event) -> list[Tree]:
        items: list[Tree] = []
        self._descend(start)
        while type(event := self._next()) is not yaml.SequenceEndEvent:
            self._path[-1] = len(items)
            if self._positions is not None:
                self._positions[id(items), len(items)] = _position(event)
            items.append(self._value(event))
        self._path.pop()
        return items

    def _mapping(self, start: yaml.Event) -> dict[str, Tree]:
        mapping: dict[str, Tree] = {}
        merge: yaml.Event | None = None
        self._descend(start)
        while type(event := self._next()) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise self._error(event, f"a key must be text. {_QUOTE_IT}", tuple(self._path[:-1]))
            key = event.value
            if key in mapping:
                raise self._error(event, f"duplicate key {quoted(key)}", tuple(self._path[:-1]))
            if key == "<<":
                merge = event
            if self._positions is not None:
                self._positions[id(mapping), key] = _position(event)
            self._path[-1] = key
            mapping[key] = self._value(self._next())
        self._path.pop()
        if merge is not None:
            self._merge(mapping, merge)
        return mapping

    def _merge(self, mapping: dict[str, Tree], event: yaml.Event) -> None:
        merged = mapping.pop("<<")
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise self._error(event, "'<<' takes a mapping or a list of mappings, as in <<: *defaults")
            for key, value in defaults.items():
                if key not in mapping:
                    mapping[key] = value
                    if self._positions is not None:
                        self._positions[id(mapping), key] = self._positions[id(defaults), key]

    def _descend(self, event: yaml.Event) -> None:
        if len(self._path) >= bounds.MAX_NESTING:
            raise self._error(event, _TOO_DEEP, ())
        self._path.append(0)

    def _error(self, event: yaml.Event, message: str, path: FieldPath | None = None) -> MalformedError:
        steps = self._path if path is None else path
        shown = tuple(step if isinstance(step, int) or quoted(step) == repr(step) else "?" for step in steps)
        return MalformedError(_position(event), message, shown)

"""Changes some settings of a stream or a streamer, given as text, by the rules of the cluster file."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from typing import Any, TypeAlias, TypeVar

from headend.clusterfile.errors import format_path
from headend.clusterfile.schema import cluster_from_tree, stream_with
from headend.clusterfile.tree import Tree
from headend.clusterfile.values import boolean
from headend.clusterfile.walk import HiddenKey, TooManyProblemsError, Walk
from headend.clusterfile.writing import settings_of
from headend.model.errors import InvalidError, Violation
from headend.model.stream import Channel, Dvr, SourceOptions, Stream, Transcode
from headend.model.streamer import Streamer

E = TypeVar("E", Stream, Streamer)

# By path, such as `dvr.retention`. Empty text stands for the default.
Settings: TypeAlias = Mapping[str, str | tuple[str, ...]]

_SWITCHES = ("dvr", "transcode")
_FIELDS = {
    field.name.replace("_", ""): field.name
    for kind in (Stream, Transcode, Dvr, SourceOptions, Channel)
    for field in fields(kind)
}
_PAIR = re.compile(r"\s*(\w+(?:\.\w+)?)\s*=(.*)", re.DOTALL)


def parse_settings(pairs: Iterable[str]) -> Settings:
    """Parses `FIELD=VALUE` pairs. A URL may hold a comma, so several sources take a pair each."""
    settings: dict[str, Any] = {}
    for pair in pairs:
        if not (parts := _PAIR.fullmatch(pair)):
            raise InvalidError([Violation("--set", "must be FIELD=VALUE, such as dvr.retention=30d")])
        path, value = parts.groups()
        if path.partition(".")[0] in ("name", "status"):
            raise InvalidError([Violation(path, "cannot be set")])
        if path in ("labels", "sources"):
            items = split_labels(value) if path == "labels" else filter(None, [value])
            settings[path] = (*settings.get(path, ()), *items)
        else:
            settings[path] = value
    return settings


def split_labels(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s,;，、；]+", text))


def edited(entity: E, settings: Settings) -> E:
    """Returns a copy of the entity with the settings applied. Raises InvalidError, with paths within the entity."""
    # Of a stream, only the fields that are set are read again, since an import edits many.
    groups = {path.partition(".")[0] for path in settings} if isinstance(entity, Stream) else None
    tree = _as_read(settings_of(entity, only=groups))
    # A switch comes before the fields within it, in whichever order they were given.
    for path, value in sorted(settings.items()):
        group, _, field = path.partition(".")
        if not field:
            tree[path] = _switched(path, tree.get(path), value) if path in _SWITCHES else _as_read(value)
        elif isinstance(tree.get(group), dict):
            tree[group][field] = value
        elif value and group in _SWITCHES and group in settings:
            raise InvalidError([Violation(path, f"cannot be set while {group} is switched off")])
        elif value or group not in _SWITCHES:
            tree[group] = {field: value}
    if not isinstance(entity, Stream):
        return _from_tree(entity, tree)
    walk = Walk(entity.sources)
    try:
        stream = stream_with(walk, entity, tree)
    except TooManyProblemsError:
        raise _invalid(walk, 0) from None
    if walk.problems:
        raise _invalid(walk, 0)
    return stream


def patched(stream: Stream, patch: Mapping[str, Any]) -> Stream:
    """Returns a copy of the stream with a JSON merge patch applied, or raises InvalidError.

    The patch's field names may be in any case, with or without underscores.
    """
    return _from_tree(stream, _merged(_as_read(settings_of(stream)), patch))


def _merged(present: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return None if patch is None else _as_read(patch)
    tree, named = dict(present) if isinstance(present, dict) else {}, set()
    for key, value in patch.items():
        field = _FIELDS.get(key.lower().replace("_", "")) or key
        if field in named:
            raise InvalidError([Violation(field, "is given twice")])
        named.add(field)
        tree[field] = _merged(tree.get(field), value)
    return tree


def _from_tree(entity: E, tree: Tree) -> E:
    walk = Walk(entity.sources if isinstance(entity, Stream) else ())
    with suppress(TooManyProblemsError):
        cluster = cluster_from_tree(walk, {"streams" if isinstance(entity, Stream) else "streamers": [tree]})
    if walk.problems:
        raise _invalid(walk, 2)
    return cluster.streams[0] if isinstance(entity, Stream) else cluster.streamers[0]


def _invalid(walk: Walk, depth: int) -> InvalidError:
    """Returns the error for the problems of an entity that lies at this depth of the tree."""
    return InvalidError(
        Violation(format_path(tuple(step for step in path[depth:] if not isinstance(step, HiddenKey))), message)
        for path, message, _ in walk.problems
    )


def changed_fields(before: E, after: E) -> list[str]:
    return [name for name in before.__match_args__ if getattr(before, name) != getattr(after, name)]


def _switched(path: str, present: Tree, value: str | tuple[str, ...]) -> Tree:
    """Returns the tree of `dvr` or `transcode` after it is set to on or off. Setting it on keeps its fields."""
    try:
        return (present or {}) if value and boolean(str(value)) else None
    except ValueError:
        raise InvalidError([Violation(path, f"must be on or off; its own fields are set as {path}.FIELD")]) from None


def _as_read(value: Any) -> Any:
    """Converts settings to the tree that parsing them from a file would give, in which every value is text."""
    if type(value) is str:
        return value
    if isinstance(value, dict):
        return {key: _as_read(item) for key, item in value.items()}
    return list(map(_as_read, value)) if isinstance(value, (list, tuple)) else value if value is None else str(value)

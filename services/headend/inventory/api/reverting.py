"""Compares settings field by field, and takes an edit back in settings that may have changed since. No I/O."""

from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf.message import Message

M = TypeVar("M", bound=Message)

# Groups whose presence is itself a setting. Any other group means the same absent as empty.
_SWITCHES = frozenset({"dvr", "transcode"})


def differing(before: Message, after: Message) -> Iterator[str]:
    """Yield the paths of the settings that differ. A group that is switched on or off is one setting."""
    for field in before.DESCRIPTOR.fields:
        name, kind = field.name, field.message_type
        if (old := _value(before, name)) == (new := _value(after, name)):
            continue
        is_group = kind is not None and kind.file.package == "headend.v1" and not field.is_repeated
        if is_group and not (name in _SWITCHES and (old is None or new is None)):
            yield from (f"{name}.{path}" for path in differing(getattr(before, name), getattr(after, name)))
        else:
            yield name


def reverted(before: M, after: M, present: M) -> tuple[M, list[str]]:
    """Return `present` with each setting that the edit changed as it was before, and the settings in conflict.

    A setting is in conflict if it has neither the value that the edit gave it, nor the one before.
    """
    if present == after:
        return before, []
    result = type(present)()
    result.CopyFrom(present)
    conflicts = []
    for path in differing(before, after):
        old, new, now = (value_at(each, path) for each in (before, after, present))
        if now == old:
            continue
        if now == new:
            _copy(before, result, path)
        else:
            conflicts.append(path)
    return result, conflicts


def value_at(message: Message, path: str) -> Any:
    """Return a setting for comparing. Within a group that is switched off, it equals no value that it can have."""
    group, _, name = path.rpartition(".")
    if group in _SWITCHES and not message.HasField(group):
        return NotImplemented
    return _value(getattr(message, group) if group else message, name)


def _value(message: Message, name: str) -> Any:
    absent = message.DESCRIPTOR.fields_by_name[name].has_presence and not message.HasField(name)
    return None if absent else getattr(message, name)


def _copy(source: Message, target: Message, path: str) -> None:
    group, _, name = path.rpartition(".")
    if group:
        source, target = getattr(source, group), getattr(target, group)
    target.ClearField(name)
    if (value := _value(source, name)) is not None:
        target.MergeFrom(type(source)(**{name: value}))

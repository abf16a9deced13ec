"""Field masks for updates.

Protobuf's own merge turns an unset optional number into 0, and a stream limit of 0 empties a machine.
"""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from headend.model.errors import near_match, quoted
from headend.rpc.refusal import invalid

MAX_PATHS = 100
_NOT_SETTINGS = ("name", "etag", "status", "create_time", "update_time", "cleanup_approve_time")


def update(stored: Message, given: Message, paths: Sequence[str], kept: Container[str] = ()) -> None:
    """Copy the fields that `paths` names into `stored`. No paths means those that are set, and `*` all but `kept`."""
    if len(paths) > MAX_PATHS:
        raise invalid("update_mask", f"has {len(paths):,} paths; the limit is {MAX_PATHS}")
    if "*" in paths:
        paths = [field.name for field in stored.DESCRIPTOR.fields if field.name not in kept or field.name in paths]
    elif not paths:
        paths = list(_set_paths(stored, given))
    for path in paths:
        if path.partition(".")[0] not in _NOT_SETTINGS:
            _copy(stored, given, _steps(stored, path))


def _is_group(field: FieldDescriptor) -> bool:
    """Whether a path may lead into the field. A duration is one value."""
    return field.message_type is not None and field.message_type.file.package == "headend.v1"


def _set_paths(stored: Message, given: Message) -> Iterator[str]:
    for field, value in given.ListFields():
        if _is_group(field) and not field.is_repeated and stored.HasField(field.name):
            yield from (f"{field.name}.{path}" for path in _set_paths(getattr(stored, field.name), value))
        else:
            yield field.name


def _steps(message: Message, path: str) -> list[FieldDescriptor]:
    """Resolve a dotted path to its fields."""
    steps = []
    fields: dict[str, Any] = dict(message.DESCRIPTOR.fields_by_name)
    for name in path.split("."):
        if name not in fields:
            near = near_match(name, fields)
            raise invalid("update_mask", f"{quoted(path)} is not a field" + (f"; did you mean {near}?" if near else ""))
        field = fields[name]
        steps.append(field)
        fields = dict(field.message_type.fields_by_name) if field.message_type and _is_group(field) else {}
    return steps


def _copy(stored: Message, given: Message, steps: Sequence[FieldDescriptor]) -> None:
    field, name = steps[0], steps[0].name
    value = getattr(given, name)
    if steps[1:]:
        if given.HasField(name):
            getattr(stored, name).SetInParent()
        if stored.HasField(name):
            _copy(getattr(stored, name), value, steps[1:])
        return
    stored.ClearField(name)
    if field.is_repeated:
        getattr(stored, name).extend(value)
    elif not field.has_presence or given.HasField(name):
        if field.message_type:
            getattr(stored, name).CopyFrom(value)
        else:
            setattr(stored, name, value)

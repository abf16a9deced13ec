"""Carries a stream's layout over to its new name, so that a rename moves nothing and its history goes on.

The remnant roles stay under the old name, as the recordings do. It all follows from the records and the stored layouts,
so a rename that was made while placement was down is treated alike.
"""

from collections.abc import Iterable, Mapping

from google.protobuf.message import DecodeError

from headend.model.layout import Action, Cause, Change
from headend.model.roles import COUNTED_ROLES, REMNANT_ROLES
from headend.v1.events_pb2 import StreamRecord
from headend.v1.layout_pb2 import StreamLayout
from headend.wire.layout import ROLE_FROM_PROTO, ROLE_TO_PROTO

_COUNTED = frozenset(ROLE_TO_PROTO[role] for role in COUNTED_ROLES)
_REMNANTS = frozenset(ROLE_TO_PROTO[role] for role in REMNANT_ROLES)


def is_former_name(value: bytes | None) -> bool:
    """Tell whether a stream's record is that of a former name."""
    try:
        return bool(StreamRecord.FromString(value or b"").renamed_to)
    except DecodeError:
        return False


def carried_over(
    layouts: Mapping[str, bytes], renames: Iterable[tuple[str, str]]
) -> tuple[dict[str, bytes], list[Change]]:
    """Return the layouts that the renames change, and the changes that a watcher of assignments must see.

    Each rename is an old name and a new one. Every old name gives up its roles before any new name takes them, because
    one stream may have taken the name that another has left.
    """
    result: dict[str, StreamLayout] = {}
    changes: list[Change] = []
    moved: dict[str, StreamLayout] = {}
    for old, new in renames:
        layout = StreamLayout.FromString(layouts.get(old, b""))
        if any(held.role not in _REMNANTS for held in layout.assignments) or any(
            change.role in _COUNTED for change in layout.changes
        ):
            moved[new] = layout
            result[old] = StreamLayout(stream=old, assignments=[a for a in layout.assignments if a.role in _REMNANTS])
            changes += (_change(Action.REMOVE, old, a.streamer, a.role) for a in layout.assignments if _moves(a.role))
    for new, source in moved.items():
        there = result[new] if new in result else StreamLayout.FromString(layouts.get(new, b""))
        layout = result[new] = StreamLayout(stream=new, changes=source.changes)
        layout.assignments.extend(held for held in source.assignments if _moves(held.role))
        additions = [_change(Action.ADD, new, held.streamer, held.role) for held in layout.assignments]
        taken = {held.streamer for held in layout.assignments}
        for held in there.assignments:
            if _moves(held.role) or held.streamer in taken:
                changes.append(_change(Action.REMOVE, new, held.streamer, held.role))
            else:
                layout.assignments.append(held)
        changes += additions
        layout.assignments.sort(key=lambda held: held.streamer)
        for held in layout.assignments:
            held.stream = new
        for change in layout.changes:
            change.stream = new
    return {name: layout.SerializeToString() for name, layout in result.items()}, changes


def _moves(role: int) -> bool:
    return role not in _REMNANTS


def _change(action: Action, stream: str, streamer: str, role: int) -> Change:
    return Change(action, stream, streamer, ROLE_FROM_PROTO[role], Cause.STREAM_RENAMED)

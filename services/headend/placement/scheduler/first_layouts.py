"""Writes the first layouts of new streams, which is most of what a large plan writes.

Within one plan, a role on a streamer is written alike for all streams whose names are equally long. So protobuf
serializes it once, with a placeholder for the name, and a layout is joined from the pieces.
"""

from itertools import takewhile
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.plan_changes import Gains
from headend.placement.scheduler.layouts import MAX_COUNTED_CHANGES, MAX_OTHER_CHANGES
from headend.v1.layout_pb2 import ACTION_ADD, CAUSE_DEMAND, StreamLayout
from headend.wire.layout import ROLE_TO_PROTO

_MAX_TEMPLATE_PIECES = 200_000


class _Pieces(NamedTuple):
    """The bytes before and after the stream's name, in an assignment and in the change that made it."""

    before_assignment: bytes
    after_assignment: bytes
    before_change: bytes
    after_change: bytes


class _Writer:
    """Makes the templates for names of one size."""

    def __init__(self, size: int, time: Timestamp) -> None:
        placeholder = "\0" * size  # no tag, length or action before it has such a byte
        self._placeholder = placeholder.encode()
        self._start = StreamLayout(stream=placeholder).SerializeToString().removesuffix(self._placeholder)
        self._assigned, self._changed = StreamLayout(), StreamLayout()
        self._assignment = self._assigned.assignments.add(stream=placeholder, assign_time=time)
        self._change = self._changed.changes.add(
            action=ACTION_ADD, stream=placeholder, cause=CAUSE_DEMAND, change_time=time
        )
        self._pieces: dict[tuple[str, Role], _Pieces] = {}

    def template(self, gains: Gains) -> list[bytes]:
        """Return the layout, split at each place where the name stands."""
        pieces, parts, rest = self._pieces, [self._start], b""
        for gain in sorted(gains):
            before, after, _, _ = pieces.get(gain) or self._write(gain)
            parts.append(rest + before)
            rest = after
        for gain in gains if len(gains) <= MAX_OTHER_CHANGES else _remembered(gains):
            _, _, before, after = pieces[gain]
            parts.append(rest + before)
            rest = after
        parts.append(rest)
        return parts

    def _write(self, gain: tuple[str, Role]) -> _Pieces:
        assignment, change = self._assignment, self._change
        assignment.streamer = change.streamer = gain[0]
        assignment.role = change.role = ROLE_TO_PROTO[gain[1]]
        pieces = self._pieces[gain] = _Pieces(
            *self._assigned.SerializeToString().split(self._placeholder, 1),
            *self._changed.SerializeToString().split(self._placeholder, 1),
        )
        return pieces


class FirstLayouts:
    """Gives what `layouts.changed` would for streams that had no layout. It serves one plan."""

    def __init__(self, time: Timestamp) -> None:
        self._time = time
        self._writers: dict[int, _Writer] = {}
        self._templates: dict[tuple[Gains, int], list[bytes]] = {}
        self._room = _MAX_TEMPLATE_PIECES

    def of(self, name: str, gains: Gains) -> bytes:
        text = name.encode()
        if (template := self._templates.get(key := (gains, len(text)))) is None:
            if (writer := self._writers.get(len(text))) is None:
                writer = self._writers[len(text)] = _Writer(len(text), self._time)
            template = writer.template(gains)
            if len(template) <= self._room:
                self._templates[key], self._room = template, self._room - len(template)
        return text.join(template)


def _remembered(gains: Gains) -> list[tuple[str, Role]]:
    """Return the gains that a layout's history has room for. The counted roles come first."""
    counted = sum(1 for _ in takewhile(lambda gain: gain[1] in COUNTED_ROLES, gains))
    return [*gains[:counted][-MAX_COUNTED_CHANGES:], *gains[counted:][-MAX_OTHER_CHANGES:]]

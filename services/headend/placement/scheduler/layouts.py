"""Each stream's layout and recent changes, kept as the bytes that the log holds."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import NamedTuple

from google.protobuf.message import DecodeError
from google.protobuf.timestamp_pb2 import Timestamp

from headend.events.commits import Commit
from headend.events.topics import STREAM_PREFIX
from headend.events.validation import may_be_ours, parse_record
from headend.model.layout import Action, Assignment, Cause, Change, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.state.layout import Layout
from headend.v1 import layout_pb2
from headend.v1.layout_pb2 import StreamLayout
from headend.wire.layout import ACTION_TO_PROTO, CAUSE_TO_PROTO, ROLE_FROM_PROTO, ROLE_TO_PROTO

log = logging.getLogger(__name__)

# Bounded apart, so that edges and remnants coming and going cannot push out the moves that an operator asks about.
MAX_COUNTED_CHANGES = 48  # the flap backoff reads these after a restart: with fewer, its holds would stop growing
MAX_OTHER_CHANGES = 8

_ADD = Action.ADD
_STREAMER = attrgetter("streamer")
_COUNTED = frozenset(ROLE_TO_PROTO[role] for role in COUNTED_ROLES)


class Stored(NamedTuple):
    """The layouts found in a replay of the topic. `moving` has those with a handover or a pending move."""

    layouts: dict[str, bytes]
    unreadable: list[str]  # the names under which there is something else
    moving: list[StreamLayout]
    roles: Layout  # of all the layouts, which spares a new planner parsing them again


def stored_layouts(commit: Commit | None) -> Stored:
    """Sort the records of a replay into readable and unreadable layouts."""
    layouts, unreadable, moving, all_roles = stored = Stored({}, [], [], Layout())
    values = commit.values if commit else {}
    for key in sorted([key for key in values if key.startswith(STREAM_PREFIX)]):
        if (value := values[key]) is None or not may_be_ours(key):
            continue
        name = key[len(STREAM_PREFIX) :]
        try:
            layout = parse_record(StreamLayout, name, value)
            roles = _roles_in(layout)
        except (DecodeError, ValueError):
            log.warning("cannot read the layout of %r: it is taken from the streamers' reports", name)
            unreadable.append(name)
            continue
        layouts[name] = value
        all_roles.add(name, roles)
        if layout.handovers or layout.arrivals:
            moving.append(layout)
    return stored


def assignments_in(layouts: Mapping[str, bytes]) -> Iterator[Assignment]:
    for name, value in layouts.items():
        for held in StreamLayout.FromString(value).assignments[:]:  # a slice is much faster to go through
            yield Assignment(name, intern(held.streamer), ROLE_FROM_PROTO[held.role])


def counted_roles_at(layouts: Mapping[str, bytes], times: Mapping[str, float]) -> dict[str, dict[str, Role]]:
    """The counted roles that each of these streamers held at its time, found by undoing the later changes."""
    roles: dict[str, dict[str, Role]] = {streamer: {} for streamer in times}
    for name, value in layouts.items() if times else ():
        layout = StreamLayout.FromString(value)
        for held in layout.assignments[:]:
            if held.role in _COUNTED and held.streamer in times:
                roles[held.streamer][name] = ROLE_FROM_PROTO[held.role]
        for change in reversed(layout.changes[:]):
            time = times.get(change.streamer)
            if time is not None and change.role in _COUNTED and change.change_time.ToNanoseconds() / 1e9 > time:
                if change.action == layout_pb2.ACTION_ADD:
                    roles[change.streamer].pop(name, None)
                else:
                    roles[change.streamer][name] = ROLE_FROM_PROTO[change.role]
    return roles


def changed(name: str, before: bytes | None, changes: Sequence[Change], time: Timestamp) -> StreamLayout:
    """The layout after the changes. An assignment that they leave alone keeps its time."""
    seconds, nanos = time.seconds, time.nanos
    parts, ended = [before or b""], []
    for action, _, streamer, role, cause in changes:
        parts.append(_unnamed(action, streamer, role, cause, seconds, nanos))
        if action is not _ADD:
            ended.append((streamer, ROLE_TO_PROTO[role]))
    layout = StreamLayout.FromString(b"".join(parts))  # parsing a concatenation merges its parts
    layout.stream = name
    assignments, history = layout.assignments, layout.changes
    for change in history[-len(changes) :]:
        change.stream = name
    if added := len(changes) - len(ended):
        for held in assignments[-added:]:
            held.stream = name
    if ended:
        _drop(layout, Counter(ended))
    return _tidied(layout)


def extended(before: bytes, additions: bytes) -> bytes:
    """What `changed` gives for changes that only add, given the layout that they would make on their own."""
    return _tidied(StreamLayout.FromString(before + additions)).SerializeToString()


def _tidied(layout: StreamLayout) -> StreamLayout:
    if len(assignments := layout.assignments) > 1:
        assignments.sort(key=_STREAMER)
    if len(layout.changes) > MAX_OTHER_CHANGES:
        _forget_old_changes(layout)
    return layout


@lru_cache(maxsize=16_384)
def _unnamed(action: Action, streamer: str, role: Role, cause: Cause, seconds: int, nanos: int) -> bytes:
    """What one change adds to a layout, but for the stream's name. A plan makes the same change to many streams."""
    layout = StreamLayout()
    change = layout.changes.add()  # faster than keyword arguments
    change.action, change.streamer = ACTION_TO_PROTO[action], streamer
    change.role, change.cause = ROLE_TO_PROTO[role], CAUSE_TO_PROTO[cause]
    time = change.change_time
    time.seconds, time.nanos = seconds, nanos
    if action is _ADD:
        assignment = layout.assignments.add()
        assignment.streamer, assignment.role = streamer, change.role
        assignment.assign_time.CopyFrom(time)
    return layout.SerializeToString()


def change_to_proto(change: Change, time: Timestamp | None) -> layout_pb2.Change:
    return layout_pb2.Change(
        action=ACTION_TO_PROTO[change.action],
        stream=change.stream,
        streamer=change.streamer,
        role=ROLE_TO_PROTO[change.role],
        cause=CAUSE_TO_PROTO[change.cause],
        change_time=time,
    )


def by_stream(changes: Iterable[Change]) -> dict[str, list[Change]]:
    grouped: dict[str, list[Change]] = {}
    for change in changes:
        grouped.setdefault(change.stream, []).append(change)
    return grouped


def _roles_in(layout: StreamLayout) -> dict[str, Role]:
    """Return a stored layout's role on each streamer, sorted. Raises ValueError if they make no sense."""
    roles: dict[str, Role] = {}
    last, in_order = "", True
    for held in layout.assignments[:]:
        streamer, role = intern(held.streamer), ROLE_FROM_PROTO.get(held.role)
        if role is None or not streamer or streamer in roles:
            raise ValueError("not a layout")
        roles[streamer] = role
        last, in_order = streamer, in_order and last < streamer
    return roles if in_order else dict(sorted(roles.items()))


def _drop(layout: StreamLayout, ended: Counter[tuple[str, int]]) -> None:
    """Remove the ended assignments. Where a role ended and began again on one streamer, the older one goes."""
    places = []
    for place, held in enumerate(layout.assignments[:]):
        if ended.get((held.streamer, held.role)):
            ended[held.streamer, held.role] -= 1
            places.append(place)
    for place in reversed(places):
        del layout.assignments[place]


def _forget_old_changes(layout: StreamLayout) -> None:
    room = {True: MAX_COUNTED_CHANGES, False: MAX_OTHER_CHANGES}
    changes = layout.changes
    for place, change in reversed(list(enumerate(changes[:]))):
        counted = change.role in _COUNTED
        room[counted] -= 1
        if room[counted] < 0:
            del changes[place]

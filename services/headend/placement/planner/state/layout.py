"""The layout, readable by stream and by streamer, and what this run has done to it.

Counted roles are decided. The others, edge and remnant roles, are derived from them at the end of a run.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import Final

from headend.model.layout import Assignment, Cause, Role
from headend.model.roles import COUNTED_ROLES

NO_ROLES: Final[Mapping[str, Role]] = {}
ROLE_ORDER: Final = {role: position for position, role in enumerate(Role)}

_COUNTED: Final = frozenset(COUNTED_ROLES)


class DerivedRoles(dict[str, Role]):
    """One set of edge and remnant roles, by streamer, and the streams that have just these. It never changes.

    An edge serves every stream that fits it, so a large cluster has few such sets.
    """

    __slots__ = ("key", "streams")

    def __init__(self, key: frozenset[tuple[str, Role]]) -> None:
        super().__init__(sorted(key))
        self.key = key
        self.streams: dict[str, None] = {}


class Layout:
    """Holds every assignment by stream (`_of`) and by streamer (`_on`), and records what this run changes."""

    def __init__(self, previous: Iterable[Assignment] = ()) -> None:
        # The inner maps of these two are shared with the states of streams and streamers, and live as long.
        self.counted_of: dict[str, dict[str, Role]] = {}
        self.counted_on: dict[str, dict[str, Role]] = {}
        self.derived_of: dict[str, DerivedRoles] = {}
        self._derived: dict[frozenset[tuple[str, Role]], DerivedRoles] = {}
        self._derived_on: dict[str, set[frozenset[tuple[str, Role]]]] = {}
        # The streams that this run has touched, with the counted roles that each had before it.
        self.before: dict[str, Mapping[str, Role]] = {}
        # While pre-emption keeps an index of roles: the streams touched since it last looked.
        self.recently_touched: set[str] | None = None
        self.ended_by: dict[tuple[str, str], Cause] = {}
        # A streamer holds one role for a stream. Any other that `previous` gives it ends in the first run.
        self.surplus: dict[str, list[Assignment]] = {}
        self._load(previous)

    def _load(self, previous: Iterable[Assignment]) -> None:
        rows = [(stream, streamer, ROLE_ORDER[role], role) for stream, streamer, role in previous]
        rows.sort()  # quick for a stored layout, which is nearly in order
        for stream, own in groupby(dict.fromkeys(rows), itemgetter(0)):
            roles: dict[str, Role] = {}
            for _, streamer, _, role in own:
                if roles.setdefault(streamer, role) is not role:
                    self.surplus.setdefault(stream, []).append(Assignment(stream, streamer, role))
            self.add(stream, roles)

    def add(self, stream: str, roles: dict[str, Role]) -> None:
        """Adds a stream's roles before the first run. Streams and streamers come sorted, and `roles` is given away."""
        if not _COUNTED.issuperset(roles.values()):
            derived, roles = roles, {streamer: role for streamer, role in roles.items() if role in _COUNTED}
            for streamer in roles:
                del derived[streamer]
            self.set_derived(stream, derived)
        if roles:
            self.counted_of[stream] = roles
        for streamer, role in roles.items():
            if (held := self.counted_on.get(streamer)) is None:
                held = self.counted_on[streamer] = {}
            held[stream] = role

    def touch(self, stream: str) -> None:
        """Marks a stream, so that its derived roles and changes are worked out. Call it before its roles change."""
        if self.recently_touched is not None:
            self.recently_touched.add(stream)
        if stream not in self.before:
            holders = self.counted_of.get(stream)
            self.before[stream] = dict(holders) if holders else NO_ROLES

    def is_new(self, stream: str, streamer: str) -> bool:
        """Tells whether a holder of the stream became one in this run. Its role has not started, so it moves freely."""
        return stream in self.before and streamer not in self.before[stream]

    def of(self, stream: str) -> dict[str, Role]:
        """Returns the stream's role on each streamer."""
        return {**self.counted_of.get(stream, NO_ROLES), **self.derived_of.get(stream, NO_ROLES)}

    def on(self, streamer: str) -> dict[str, Role]:
        """Returns the streamer's role for each stream."""
        return {**self.counted_on.get(streamer, NO_ROLES), **self.derived_on(streamer)}

    def derived_on(self, streamer: str) -> dict[str, Role]:
        """Returns the streamer's edge or remnant role for each stream."""
        roles: dict[str, Role] = {}
        for key in self._derived_on.get(streamer, ()):
            shared = self._derived[key]
            roles.update(dict.fromkeys(shared.streams, shared[streamer]))
        return roles

    def assignments(self) -> Iterator[Assignment]:
        for stream in sorted(self.counted_of.keys() | self.derived_of.keys()):
            for streamer, role in sorted(self.of(stream).items()):
                yield Assignment(stream, streamer, role)

    def replace(self, stream: str, roles: Mapping[str, Role]) -> None:
        """Gives a stream the roles that another planner decided. No streamer's load is changed."""
        holders = self.counted_of.setdefault(stream, {})
        for streamer in holders:
            del self.counted_on[streamer][stream]
        holders.clear()
        for streamer, role in roles.items():
            if role in COUNTED_ROLES:
                holders[streamer] = self.counted_on.setdefault(streamer, {})[stream] = role
        self.set_derived(stream, {streamer: role for streamer, role in roles.items() if streamer not in holders})

    def set_derived(self, stream: str, roles: Mapping[str, Role]) -> None:
        if (old := self.derived_of.pop(stream, None)) is not None:
            del old.streams[stream]
            if not old.streams:
                self._drop(old)
        if roles:
            key = frozenset(roles.items())
            if (shared := self._derived.get(key)) is None:
                shared = self._derived[key] = DerivedRoles(key)
                for streamer in shared:
                    self._derived_on.setdefault(streamer, set()).add(key)
            shared.streams[stream] = None
            self.derived_of[stream] = shared

    def _drop(self, unused: DerivedRoles) -> None:
        del self._derived[unused.key]
        for streamer in unused:
            self._derived_on[streamer].remove(unused.key)
            if not self._derived_on[streamer]:
                del self._derived_on[streamer]

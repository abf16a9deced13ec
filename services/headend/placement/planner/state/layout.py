"""The layout, readable by stream and by streamer, and what this run has done to it.

Counted roles are decided. The others, edge and remnant roles, are derived from them at the end of a run.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Final

from headend.model.layout import Assignment, Cause, Role
from headend.model.roles import COUNTED_ROLES

NO_ROLES: Final[Mapping[str, Role]] = {}
ROLE_ORDER: Final = {role: position for position, role in enumerate(Role)}


class Layout:
    """Holds every assignment by stream (`_of`) and by streamer (`_on`), and records what this run changes."""

    def __init__(self, previous: Iterable[Assignment]) -> None:
        # The inner maps of these two are shared with the states of streams and streamers, and live as long.
        self.counted_of: dict[str, dict[str, Role]] = {}
        self.counted_on: dict[str, dict[str, Role]] = {}
        self.derived_of: dict[str, Mapping[str, Role]] = {}
        self.derived_on: dict[str, dict[str, Role]] = {}
        # The streams that this run has touched, with the counted roles that each had before it.
        self.before: dict[str, Mapping[str, Role]] = {}
        # While pre-emption keeps an index of roles: the streams touched since it last looked.
        self.recently_touched: set[str] | None = None
        self.ended_by: dict[tuple[str, str], Cause] = {}
        # A streamer holds one role for a stream. Any other that `previous` gives it ends in the first run.
        self.surplus: dict[str, list[Assignment]] = {}
        self._load(previous)

    def _load(self, previous: Iterable[Assignment]) -> None:
        derived: dict[str, dict[str, Role]] = {}
        last_stream = last_streamer = None
        rows = [(stream, streamer, ROLE_ORDER[role], role) for stream, streamer, role in previous]
        rows.sort()  # quick for a stored layout, which is nearly in order
        for stream, streamer, _, role in dict.fromkeys(rows):
            if stream == last_stream and streamer == last_streamer:
                self.surplus.setdefault(stream, []).append(Assignment(stream, streamer, role))
                continue
            last_stream, last_streamer = stream, streamer
            of, on = (self.counted_of, self.counted_on) if role in COUNTED_ROLES else (derived, self.derived_on)
            of.setdefault(stream, {})[streamer] = on.setdefault(streamer, {})[stream] = role
        self.derived_of.update(derived)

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
        return {**self.counted_on.get(streamer, NO_ROLES), **self.derived_on.get(streamer, NO_ROLES)}

    def assignments(self) -> Iterator[Assignment]:
        for stream in sorted(self.counted_of | self.derived_of):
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
        old = self.derived_of.pop(stream, NO_ROLES)
        for streamer in old.keys() - roles.keys():
            del self.derived_on[streamer][stream]
            if not self.derived_on[streamer]:
                del self.derived_on[streamer]
        for streamer, role in roles.items():
            if old.get(streamer) is not role:
                self.derived_on.setdefault(streamer, {})[stream] = role
        if roles:
            self.derived_of[stream] = roles

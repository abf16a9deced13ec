"""Says which roles a search for room may move, and in which order it visits streamers."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from math import inf
from typing import Final, NamedTuple

from headend.model.roles import PROMOTED_FROM
from headend.placement.planner.queries.room.chains import Displaced
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.rules.ranking import rank
from headend.placement.planner.rules.zones import zone_counts
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.role_index import RoleGroup, RoleIndex, is_pushed

_RANKED_AT_ONCE: Final = 16


class Rooms(NamedTuple):
    """Describes the free kbit/s of some streamers."""

    least: float
    most: float
    most_with_a_slot: float


class Scope:
    """Holds what consecutive searches share. It is valid while streamers only lose room."""

    def __init__(self, state: State, waiting: Collection[StreamState], new_roles: RoleIndex | None = None) -> None:
        self.state, self.roles, self.new_roles = state, state.role_index(), new_roles
        self.waiting = len(waiting)
        # A streamer with this much room refuses no role for its traffic.
        self.largest_kbps = max(self.roles.largest_kbps(), *(stream.ingest_kbps for stream in waiting))
        # Each search starts where the last one succeeded, since the streamers before that had nothing to offer.
        self.start = ""
        self._rooms: dict[Constraints, Rooms] = {}
        self._names: dict[Constraints, list[str]] = {}
        rooms = [room for streamer in state.streamers.values() if (room := streamer.kbps_room) > 0 and streamer.online]
        self._free_kbps = sum(sorted(rooms))
        self._free_slot = any(streamer.room().kbps >= 0 for streamer in state.streamers.values())

    def members(self, constraints: Constraints) -> Mapping[str, StreamerState]:
        return self.state.ranking.candidates(constraints).members

    def names(self, constraints: Constraints) -> list[str]:
        """Returns the sorted names of the streamers that fit."""
        if constraints not in self._names:
            self._names[constraints] = sorted(self.members(constraints))
        return self._names[constraints]

    def rooms(self, constraints: Constraints) -> Rooms:
        """Returns the range of free traffic on the open streamers that fit, as it was when first asked for."""
        if (rooms := self._rooms.get(constraints)) is None:
            members = [each for each in self.members(constraints).values() if not each.closed_reason]
            kbps = [each.kbps_room for each in members]
            free = max((each.room().kbps_for(constraints.writes) for each in members), default=-inf)
            rooms = self._rooms[constraints] = Rooms(min(kbps, default=inf), max(kbps, default=-inf), free)
        return rooms

    def is_limited(self, constraints: Constraints) -> bool:
        """Tells whether a streamer that fits could refuse a role for its traffic. If not, bitrates decide nothing."""
        return self.rooms(constraints).least < self.largest_kbps

    def may_have_room(self, stream: StreamState) -> bool:
        """Tells whether the fleet as a whole has room for the ingest. Moves create none."""
        return may_be_promoted(stream) or (self._free_slot and stream.ingest_kbps <= self._free_kbps)

    def hosts(self, group: RoleGroup, role: Displaced) -> Iterator[StreamerState]:
        """Yields the streamers that hold a role of the group and fit the displaced role."""
        members, names = self.members(role.stream.constraints[role.role]), group.streamers
        if len(members) * 8 < len(names):
            names = sorted(members.keys() & group.on.keys())
        return self.in_turn(names, role)

    def in_turn(self, names: list[str], role: Displaced) -> Iterator[StreamerState]:
        """Yields those of the sorted streamers that fit the role. For the waiting ingest, a few at a time by rank."""
        members = self.members(role.stream.constraints[role.role])
        start = bisect_left(names, self.start) if len(names) > _RANKED_AT_ONCE else 0
        hosts = map(members.__getitem__, filter(members.__contains__, chain(names[start:], names[:start])))
        if role.source is None:
            zones = zone_counts(role.stream, role.role, self.state.streamers)
            while few := list(islice(hosts, _RANKED_AT_ONCE)):
                yield from sorted(few, key=lambda host: rank(role.stream, role.role, host, zones))
        yield from hosts

    def cost_of_moving(self, stream: StreamState, source: StreamerState) -> int:
        return 0 if self.new_roles is not None and self.state.layout.is_new(stream.name, source.name) else 1

    def may_move(self, stream: StreamState, source: StreamerState, priority: int) -> bool:
        """Tells whether the stream's role on an online streamer may move for an ingest of this priority."""
        return not self.cost_of_moving(stream, source) or (
            stream.settings.priority <= priority and not is_pushed(stream, stream.holders[source.name])
        )


def may_be_promoted(stream: StreamState) -> bool:
    return not PROMOTED_FROM[INGEST].isdisjoint(stream.holders.values())

"""Describes a way to make room for an ingest, as far as a search has got with it. Nothing here changes the layout."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from headend.model.layout import Role
from headend.model.roles import PROMOTED_FROM
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.rules.ranking import rank
from headend.placement.planner.rules.zones import zone_counts
from headend.placement.planner.state.planner_state import State


class Link(NamedTuple):
    """Describes one change of a chain. The waiting ingest has no source, and a role that is stopped has no target."""

    stream: StreamState
    role: Role
    source: StreamerState | None
    target: StreamerState | None


class Chain(NamedTuple):
    """Holds changes that are to be made together, and the load that they add to each streamer."""

    links: tuple[Link, ...]
    added: Mapping[StreamerState, tuple[int, int]]  # roles and kbit/s
    moves: int  # of roles that are running

    def then(self, link: Link, moves: int = 0) -> "Chain":
        """Returns the chain with one more change."""
        stream, role, source, target = link
        added, kbps = dict(self.added), stream.cost(role)[0]
        if source is not None:
            slots, before = added.get(source, (0, 0))
            added[source] = slots - 1, before - kbps
        if target is not None:
            slots, before = added.get(target, (0, 0))
            held = stream.holders.get(target.name)
            added[target] = (slots, before + kbps - stream.cost(held)[0]) if held else (slots + 1, before + kbps)
        return Chain((*self.links, link), added, self.moves + moves)

    def changes(self, stream: StreamState) -> bool:
        """Tells whether the chain has a change of this stream. It has one at most."""
        return any(link.stream is stream for link in self.links)

    def excess(self, streamer: StreamerState) -> tuple[float, float]:
        """Returns by how many roles and kbit/s the chain leaves a streamer over its limits. Below 0 is room."""
        slots, kbps = self.added.get(streamer, (0, 0))
        return len(streamer.held) + slots - streamer.slots, kbps - streamer.kbps_room

    def fits(self, streamer: StreamerState) -> bool:
        return max(self.excess(streamer)) <= 0


EMPTY_CHAIN = Chain((), {}, 0)


class Displaced(NamedTuple):
    """Describes a role that needs a place to complete a chain: the waiting ingest, or a role that gives way."""

    stream: StreamState
    role: Role
    source: StreamerState | None
    chain: Chain  # which does not count this role's leaving, but counts it among its moves

    def going_to(self, target: StreamerState | None) -> Chain:
        return self.chain.then(Link(self.stream, self.role, self.source, target))

    def lacks(self, target: StreamerState) -> tuple[float, float] | None:
        """Returns the slots and kbit/s that a streamer which fits would have to free, or None if that cannot help."""
        stream, role = self.stream, self.role
        writes = stream.constraints[role].writes
        if target.closed_to(writes):
            return None
        slots, kbps = self.chain.excess(target)
        kbps += stream.cost(role)[0]
        held = stream.holders.get(target.name)
        if held is None:
            return None if writes and target.archive_full else (slots + 1, kbps)
        # A move must cost its stream no role, so only the waiting ingest may be a promotion.
        return (slots, kbps - stream.cost(held)[0]) if self.source is None and held in PROMOTED_FROM[role] else None

    def place(self, state: State) -> StreamerState | None:
        """Returns a streamer that has room for the role once the chain's changes are made."""
        stream, role, added = self.stream, self.role, self.chain.added
        leaving = self.source.name if self.source else ""
        winner = state.ranking.winner(stream, role, leaving=leaving)
        if winner is not None and (winner not in added or self._has_room(winner)):
            return winner
        members = state.ranking.candidates(stream.constraints[role]).members
        # With no winner, only the chain itself can have made room.
        others = [each for each in added if each.name in members] if winner is None else members.values()
        if not (able := list(filter(self._has_room, others))):
            return None
        zones = zone_counts(stream, role, state.streamers, leaving)
        return min(able, key=lambda each: rank(stream, role, each, zones))

    def _has_room(self, target: StreamerState) -> bool:
        return max(self.lacks(target) or (inf,)) <= 0

"""Finds the moves that part copies, meet more preferences or even the load, on a copy of the planner's state.

Every move leaves fewer copies in one zone, or as many and meets more preferences, or as many of both and leaves its two
streamers lighter than the heavier one was. So no layout comes round again, and the search ends with one in which it
finds nothing. No move takes a recording from a disk that can keep it to one that cannot.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from heapq import heapify, heappop, heappush
from typing import Final, NamedTuple

from headend.model.labels import preferences_met
from headend.model.layout import Move, Role
from headend.model.roles import COUNTED_ROLES, SOURCE_ROLES
from headend.model.stream import PUBLISH_SOURCE
from headend.model.streamer import is_addressable
from headend.placement.planner.queries.shared_zones import shared_zones
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.rules.ranking import overfills
from headend.placement.planner.rules.zones import zone_counts
from headend.placement.planner.state.claims import Claims, claims_of
from headend.placement.planner.state.fleet import Fleet
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.ranking_index import RankingIndex

# Loads that differ by less than this share of the heavier are even: measurements waver by as much.
TOLERANCE: Final = 0.05
_ROUNDING: Final = 1e-9


class Proposal(NamedTuple):
    """Describes one move of a rebalance, and what it gains."""

    move: Move
    gain: str  # for people
    frees_room: bool  # which other work takes, so the proposals after it may not be possible


def obstacle(move: Move, streams: Mapping[str, StreamState], streamers: Mapping[str, StreamerState]) -> str:
    """Returns why the move would break a rule or call for relief, or "" if it can be made."""
    stream, source, target = streams.get(move.stream), streamers.get(move.source), streamers.get(move.target)
    if stream is None or source is None or stream.holders.get(move.source) is not move.role:
        return "the role is no longer there"
    if target is None:
        return f"there is no streamer named {move.target!r}"
    if source.closed_reason:
        return f"{source.name} is {source.closed_reason}"
    if target.name in stream.holders:
        return f"{target.name} already holds a role of the stream"
    if reason := refusal(stream, move.role, target):
        return f"{target.name} turns it down: {reason}"
    if stream.cost(move.role)[1] > target.cpu_room:
        return f"{target.name} would pass its CPU limit"
    if target.flapping:
        return f"{target.name} keeps going offline"
    return _cost_to_viewers(stream, move.role, source)


def is_made(move: Move, streams: Mapping[str, StreamState]) -> bool:
    """Tells whether the layout already shows the move."""
    stream = streams.get(move.stream)
    return stream is not None and stream.holders.get(move.target) is move.role and move.source not in stream.holders


class Balance:
    """Searches for moves on a snapshot of the planner's state.

    Taking the snapshot is quick, and must happen between runs. The search may run while the planner goes on, and can be
    done once.
    """

    def __init__(self, state: State) -> None:
        self._originals = dict(state.streams)
        self._dvr_namespaces, self._asked_words = set(state.dvr_namespaces), set(state.fleet.asked_words)
        self._streams: dict[str, StreamState] = {}
        self._fleet = Fleet()
        self._ranking = RankingIndex(self._fleet)
        self._moved: set[str] = set()
        self._claims = claims_of(state)
        for name, original in state.streamers.items():
            streamer = self._fleet.streamers[name] = copy(original)
            streamer.held = dict(original.held)

    def proposals(self, namespace: str | None = None) -> Iterator[Proposal]:
        """Yields moves that each assume those before. Zones come first, then preferences, then the load."""
        self._index()
        claims = Claims(self._claims, self._stream)
        sources = [
            streamer
            for _, streamer in sorted(self._fleet.streamers.items())
            if streamer.closed_reason is None and namespace in (None, streamer.node_class.namespace)
        ]
        found = True
        while found:
            found = False
            for search in (self._for_zones, self._for_preferences, self._for_load):
                for proposal in search(sources, claims):
                    found = True
                    yield proposal

    def _index(self) -> None:
        for name, streamer in self._fleet.streamers.items():
            self._fleet.add_to_pool(streamer)
            self._fleet.archives.add(name, streamer.status.archives)
            for stream, role in streamer.held.items():
                self._stream(stream).holders[name] = role

    def _stream(self, name: str) -> StreamState:
        if name not in self._streams:
            self._streams[name] = StreamState(
                self._originals[name].settings, {}, self._dvr_namespaces, self._asked_words
            )
        return self._streams[name]

    def _for_zones(self, sources: list[StreamerState], claims: Claims) -> Iterator[Proposal]:
        """Parts the roles that share a zone. Of each stream, those that are placed last are tried first."""
        streamers, zoned = self._fleet.streamers, {source.name for source in sources if source.zone}
        streams = {self._streams[name] for source in zoned for name in streamers[source].held}
        for stream in sorted(streams, key=lambda stream: (-stream.settings.priority, stream.name)):
            sharing = {holder for shared in shared_zones(stream, streamers) for holder in shared.holders}
            for name, role in sorted(sharing, key=lambda pair: (-COUNTED_ROLES.index(pair[1]), pair[0])):
                source = streamers[name]
                if name not in zoned or _cost_to_viewers(stream, role, source):
                    continue
                zones, target = zone_counts(stream, role, streamers, name), self._winner(stream, role, source)
                if target and (has := zones.get(target.zone, 0)) < (had := zones.get(source.zone, 0)):
                    move = Move(stream.name, role, name, target.name)
                    yield _proposal(move, self._make(move, claims), f"other copies in its zone: {had} -> {has}")

    def _for_preferences(self, sources: list[StreamerState], claims: Claims) -> Iterator[Proposal]:
        if not any(node_class.labels.words for node_class in self._fleet.pools):
            return
        for source in sorted(sources, key=lambda streamer: -streamer.load):
            for stream, role in self._movable(source):
                target = self._winner(stream, role, source)
                if target and (has := _met(stream, role, target)) > (had := _met(stream, role, source)):
                    move = Move(stream.name, role, source.name, target.name)
                    yield _proposal(move, self._make(move, claims), f"preferred labels met: {had} -> {has}")

    def _for_load(self, sources: list[StreamerState], claims: Claims) -> Iterator[Proposal]:
        heap = [(-streamer.load, streamer.name) for streamer in sources]
        heapify(heap)
        while heap:
            load, name = heappop(heap)
            source = self._fleet.streamers[name]
            if source.load == -load and (move := self._best_move_off(source)):
                target = self._fleet.streamers[move.target]
                gap = source.load - target.load
                let_in = self._make(move, claims)
                heappush(heap, (-source.load, source.name))
                heappush(heap, (-target.load, target.name))
                yield _proposal(move, let_in, f"gap in load: {gap:.3f} -> {abs(source.load - target.load):.3f}")

    def _best_move_off(self, source: StreamerState) -> Move | None:
        """Returns the move off this streamer that leaves the pair most even, so that few roles have to move."""
        best: tuple[tuple[bool, bool, float], Move] | None = None
        for stream, role in self._movable(source):
            cost = stream.cost(role)
            for target in self._targets(stream, role, source):
                peak = max(source.load - source.weight(*cost), target.load + target.weight(*cost))
                helps = peak < source.load - _ROUNDING and target.load < source.load * (1 - TOLERANCE)
                if helps and _met(stream, role, target) >= _met(stream, role, source):
                    # A recording that moves leaves its archive in two places.
                    penalty = (stream.name in self._moved, stream.constraints[role].writes, peak)
                    if best is None or penalty < best[0]:
                        best = penalty, Move(stream.name, role, source.name, target.name)
                    break
        return best[1] if best else None

    def _targets(self, stream: StreamState, role: Role, source: StreamerState) -> Iterator[StreamerState]:
        """Yields the winner. If that won by an old archive it may be heavy, so the lightest follows."""
        if winner := self._winner(stream, role, source):
            yield winner
            if stream.name in winner.status.archives:
                zones = zone_counts(stream, role, self._fleet.streamers, source.name)
                lightest = self._ranking.winner_without_archive(stream, role, spare_cpu_only=True, zones=zones)
                if lightest and self._is_as_safe(stream, role, source, lightest):
                    yield lightest

    def _winner(self, stream: StreamState, role: Role, source: StreamerState) -> StreamerState | None:
        """Returns the best place to which the role could move, unless it would be less safe there."""
        winner = self._ranking.winner(stream, role, spare_cpu_only=True, leaving=source.name)
        return winner if winner and self._is_as_safe(stream, role, source, winner) else None

    def _is_as_safe(self, stream: StreamState, role: Role, source: StreamerState, target: StreamerState) -> bool:
        """Tells whether the target is no worse than the source, both by predicted fill and by zone."""
        if stream.archive_kbit and overfills(stream, role, target) and not overfills(stream, role, source):
            return False
        if not target.zone:
            return True
        zones = zone_counts(stream, role, self._fleet.streamers, source.name)
        return zones.get(target.zone, 0) <= zones.get(source.zone, 0)

    def _movable(self, source: StreamerState) -> list[tuple[StreamState, Role]]:
        """Returns the streamer's roles that can move at no cost to viewers, lowest priority first."""
        held = [(self._streams[name], role) for name, role in source.held.items()]
        held.sort(key=lambda pair: (pair[0].settings.priority, pair[0].name))
        return [(stream, role) for stream, role in held if not _cost_to_viewers(stream, role, source)]

    def _make(self, move: Move, claims: Claims) -> list[str]:
        """Applies a move to the snapshot, and returns the streams that could take the room which it frees."""
        stream, streamers = self._streams[move.stream], self._fleet.streamers
        source, target = streamers[move.source], streamers[move.target]
        kbps, cpu = stream.cost(move.role)
        met = claims.met_by(source)
        del stream.holders[source.name], source.held[stream.name]
        stream.holders[target.name] = target.held[stream.name] = move.role
        source.shift(-kbps, -cpu)
        target.shift(kbps, cpu)
        source.shift_fill(-stream.fill(move.role))
        target.shift_fill(stream.fill(move.role))
        self._ranking.invalidate(source)
        self._ranking.invalidate(target)
        self._moved.add(stream.name)
        return sorted(name for name, role in claims.met_by(source) - met if (name, role) != move[:2])


def _proposal(move: Move, let_in: list[str], gain: str) -> Proposal:
    return Proposal(move, f"{gain}; frees room for {let_in[0]}" if let_in else gain, bool(let_in))


def _met(stream: StreamState, role: Role, streamer: StreamerState) -> int:
    return preferences_met(stream.constraints[role].labels, streamer.node_class.labels)


def _cost_to_viewers(stream: StreamState, role: Role, source: StreamerState) -> str:
    """Returns what viewers would lose by any move of the role, or "". No gain in balance is worth that."""
    if role in SOURCE_ROLES and all(url == PUBLISH_SOURCE for url in stream.settings.sources):
        return "its encoder would have to reconnect"
    recorded = stream.settings.dvr is not None and stream.name in source.status.archives
    if recorded and not is_addressable(source.settings, source.status):
        return f"{source.name} has no private_url, so its recordings of the stream could no longer be played"
    return ""

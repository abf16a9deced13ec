"""Finds the moves that meet more preferences or even the load, on a copy of the planner's state.

Every move meets more preferences, or as many and leaves both its streamers lighter than the heavier one was. So no
layout comes round again, and the search ends with one in which it finds nothing.
"""

from collections.abc import Iterator, Mapping
from copy import copy
from heapq import heapify, heappop, heappush
from typing import Final, NamedTuple

from headend.model.layout import Move, Role
from headend.model.stream import PUBLISH_SOURCE
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import preferences_met
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.rules.ranking import Ranking
from headend.placement.planner.state.claims import Claims, claims_of
from headend.placement.planner.state.fleet import Fleet
from headend.placement.planner.state.planner_state import State

# Loads that differ by less than this share of the heavier are even: measurements waver by as much.
TOLERANCE: Final = 0.05
_ROUNDING: Final = 1e-9


class Proposal(NamedTuple):
    move: Move
    gain: str  # for people
    frees_room: bool  # which other work takes, so the proposals after it may not be possible


def obstacle(move: Move, streams: Mapping[str, StreamState], streamers: Mapping[str, StreamerState]) -> str:
    """Why the move would break a rule or call for relief. Empty if it can be made."""
    stream, source, target = streams.get(move.stream), streamers.get(move.source), streamers.get(move.target)
    if stream is None or source is None or stream.holders.get(move.source) is not move.role:
        return "the role is no longer there"
    if target is None:
        return f"there is no streamer named {move.target!r}"
    if source.closure:
        return f"{source.name} is {source.closure}"
    if target.name in stream.holders:
        return f"{target.name} already holds a role of the stream"
    if reason := refusal(stream, move.role, target):
        return f"{target.name} turns it down: {reason}"
    if stream.cost(move.role)[1] > target.cpu_room:
        return f"{target.name} would pass its CPU limit"
    if target.distrusted:
        return f"{target.name} keeps going offline"
    return _harm(stream, move.role, source)


def is_made(move: Move, streams: Mapping[str, StreamState]) -> bool:
    stream = streams.get(move.stream)
    return stream is not None and stream.holders.get(move.target) is move.role and move.source not in stream.holders


class Balance:
    """Making one is quick, and needs the planner at rest. Using it does not, and can be done once."""

    def __init__(self, state: State) -> None:
        self._originals = dict(state.streams)
        self._dvr_namespaces, self._asked_words = set(state.dvr_namespaces), set(state.fleet.asked_words)
        self._streams: dict[str, StreamState] = {}
        self._fleet = Fleet()
        self._ranking = Ranking(self._fleet)
        self._moved: set[str] = set()
        self._claims = claims_of(state)
        for name, original in state.streamers.items():
            streamer = self._fleet.streamers[name] = copy(original)
            streamer.held = dict(original.held)

    def proposals(self, namespace: str | None = None) -> Iterator[Proposal]:
        """Each counts on those before it. Preferences come first, then the heaviest streamers."""
        self._index()
        claims = Claims(self._claims, self._stream)
        sources = [
            streamer
            for _, streamer in sorted(self._fleet.streamers.items())
            if streamer.closure is None and namespace in (None, streamer.traits.namespace)
        ]
        found = True
        while found:
            found = False
            for proposal in self._for_preferences(sources, claims):
                found = True
                yield proposal
            for proposal in self._for_load(sources, claims):
                found = True
                yield proposal

    def _index(self) -> None:
        for name, streamer in self._fleet.streamers.items():
            self._fleet.enlist(streamer)
            self._fleet.archives.add(name, streamer.status.archives)
            for stream, role in streamer.held.items():
                self._stream(stream).holders[name] = role

    def _stream(self, name: str) -> StreamState:
        if name not in self._streams:
            self._streams[name] = StreamState(
                self._originals[name].settings, {}, self._dvr_namespaces, self._asked_words
            )
        return self._streams[name]

    def _for_preferences(self, sources: list[StreamerState], claims: Claims) -> Iterator[Proposal]:
        if not any(traits.labels.words for traits in self._fleet.pools):
            return
        for source in sorted(sources, key=lambda streamer: -streamer.load):
            for stream, role in self._movable(source):
                target = self._ranking.winner(stream, role, spare_cpu_only=True)
                if target and (has := _met(stream, role, target)) > (had := _met(stream, role, source)):
                    move = Move(stream.name, role, source.name, target.name)
                    yield _proposal(move, self._make(move, claims), f"preferred labels met: {had} -> {has}")

    def _for_load(self, sources: list[StreamerState], claims: Claims) -> Iterator[Proposal]:
        heap = [(-streamer.load, streamer.name) for streamer in sources]
        heapify(heap)
        while heap:
            load, name = heappop(heap)
            source = self._fleet.streamers[name]
            if source.load == -load and (move := self._lightening(source)):
                target = self._fleet.streamers[move.target]
                gap = source.load - target.load
                let_in = self._make(move, claims)
                heappush(heap, (-source.load, source.name))
                heappush(heap, (-target.load, target.name))
                yield _proposal(move, let_in, f"gap in load: {gap:.3f} -> {abs(source.load - target.load):.3f}")

    def _lightening(self, source: StreamerState) -> Move | None:
        """Of the roles that would help, the one that leaves the pair most even, so that few have to move."""
        best: tuple[tuple[bool, bool, float], Move] | None = None
        for stream, role in self._movable(source):
            cost = stream.cost(role)
            for target in self._targets(stream, role):
                peak = max(source.load - source.weight(*cost), target.load + target.weight(*cost))
                helps = peak < source.load - _ROUNDING and target.load < source.load * (1 - TOLERANCE)
                if helps and _met(stream, role, target) >= _met(stream, role, source):
                    # A recording that moves leaves its archive in two places.
                    price = (stream.name in self._moved, stream.need(role).writes, peak)
                    if best is None or price < best[0]:
                        best = price, Move(stream.name, role, source.name, target.name)
                    break
        return best[1] if best else None

    def _targets(self, stream: StreamState, role: Role) -> Iterator[StreamerState]:
        """The winner. It may have won by an old archive and be heavy, so then the lightest too."""
        if winner := self._ranking.winner(stream, role, spare_cpu_only=True):
            yield winner
            if stream.name in winner.status.archives:
                shortlist = self._ranking.shortlist(stream.need(role))
                if lightest := shortlist.best(*stream.cost(role), stream.holders, spare_cpu_only=True):
                    yield lightest

    def _movable(self, source: StreamerState) -> list[tuple[StreamState, Role]]:
        """The lowest priority first."""
        held = [(self._streams[name], role) for name, role in source.held.items()]
        held.sort(key=lambda pair: (pair[0].settings.priority, pair[0].name))
        return [(stream, role) for stream, role in held if not _harm(stream, role, source)]

    def _make(self, move: Move, claims: Claims) -> list[str]:
        """Returns the streams that could take the room which it frees."""
        stream, streamers = self._streams[move.stream], self._fleet.streamers
        source, target = streamers[move.source], streamers[move.target]
        kbps, cpu = stream.cost(move.role)
        met = claims.met_by(source)
        del stream.holders[source.name], source.held[stream.name]
        stream.holders[target.name] = target.held[stream.name] = move.role
        source.shift(-kbps, -cpu)
        target.shift(kbps, cpu)
        self._ranking.outdate(source)
        self._ranking.outdate(target)
        self._moved.add(stream.name)
        return sorted(name for name, role in claims.met_by(source) - met if (name, role) != move[:2])


def _proposal(move: Move, let_in: list[str], gain: str) -> Proposal:
    return Proposal(move, f"{gain}; frees room for {let_in[0]}" if let_in else gain, bool(let_in))


def _met(stream: StreamState, role: Role, streamer: StreamerState) -> int:
    return preferences_met(stream.need(role).labels, streamer.traits.labels)


def _harm(stream: StreamState, role: Role, source: StreamerState) -> str:
    """What viewers would lose by the move, wherever it led. No gain is worth that."""
    if role is Role.INGEST and all(url == PUBLISH_SOURCE for url in stream.settings.sources):
        return "its encoder would have to reconnect"
    if stream.settings.dvr is not None and stream.name in source.status.archives and not source.settings.private_url:
        return f"{source.name} has no private_url, so its recordings of the stream could no longer be played"
    return ""

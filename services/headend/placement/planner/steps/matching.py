"""Finds a slot for an ingest by rearranging this run's new ingests: augmenting paths in a bipartite matching.

Streams with equal needs can stand in for each other, so a search follows one stream for each need. That is exact
while only stream limits bind. Where something else tells them apart (bitrate under a network limit, or a backup in
the way) the search follows more of them, on a budget, since that problem is bin packing.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from math import inf
from typing import Final, NamedTuple

from headend.model.layout import Cause
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints, NodeClass
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.planner_state import State

_DETOURS_PER_RUN: Final = 500
_DETOURS_PER_INGEST: Final = 2


class _Step(NamedTuple):
    """`stream` leaves `source`, and the stream of the step before takes its slot."""

    stream: StreamState
    source: StreamerState | None = None
    before: "_Step | None" = None

    def passes(self, streamer: StreamerState) -> bool:
        step: _Step | None = self
        while step is not None and step.source is not streamer:
            step = step.before
        return step is not None


class Matching:
    def __init__(self, state: State) -> None:
        self._state = state
        # A new ingest is in nobody's way until its streamer is full.
        self._beside_free_slots: defaultdict[str, list[StreamState]] = defaultdict(list)
        self._new: dict[NodeClass, dict[Constraints, dict[StreamState, StreamerState]]] = {}
        self._detours = _DETOURS_PER_RUN
        # Needs from which no free slot can be reached. That holds until a streamer gains room.
        self._hopeless: set[Constraints] = set()

    def note(self, stream: StreamState, streamer: StreamerState) -> None:
        """The stream's ingest is about to be new on this streamer, so it may still go elsewhere."""
        self._detours += _DETOURS_PER_INGEST
        self._beside_free_slots[streamer.name].append(stream)
        if len(streamer.held) + 1 >= streamer.slots:
            by_need = self._new.setdefault(streamer.traits, {})
            for new in self._beside_free_slots.pop(streamer.name):
                by_need.setdefault(new.needs.ingest, {})[new] = streamer

    def hope_again(self) -> None:
        """Due whenever a streamer may have gained room."""
        self._hopeless.clear()

    def may_help(self, need: Constraints) -> bool:
        if need in self._hopeless:
            return False
        return not self._new.keys().isdisjoint(self._state.ranking.shortlist(need).pools.keys())

    def make_room(self, stream: StreamState) -> StreamerState | None:
        """Free a slot that the stream's ingest may take, if there is a way, and say where."""
        found = self._search(stream) if self.may_help(stream.needs.ingest) else None
        if found is None:
            return None
        step, target = found
        while (source := step.source) is not None and step.before is not None:
            del self._new[source.traits][step.stream.needs.ingest][step.stream]
            if target.name not in step.stream.holders:
                self.note(step.stream, target)
            self._state.move(step.stream, source, target, Cause.DEMAND)
            step, target = step.before, source
        return target

    def _search(self, stream: StreamState) -> tuple[_Step, StreamerState] | None:
        """Breadth first, to the last step of a path and the free place that ends it."""
        ranking, detours = self._state.ranking, self._detours
        followed: set[Constraints] = set()
        seen, steps = {stream}, deque([_Step(stream)])
        if self._stands_for_its_need(stream):
            followed.add(stream.needs.ingest)
        while steps:
            step = steps.popleft()
            for other, source in self._displaceable(step, followed):
                if other in seen:
                    continue
                seen.add(other)
                onward = _Step(other, source, step)
                target = ranking.winner_or_backup(other, INGEST)
                if target is not None and not onward.passes(target):
                    return onward, target
                steps.append(onward)
                if self._stands_for_its_need(other):
                    followed.add(other.needs.ingest)
        if self._detours == detours or not self._detours:
            self._hopeless |= followed
        return None

    def _displaceable(self, step: _Step, followed: set[Constraints]) -> Iterator[tuple[StreamState, StreamerState]]:
        """New ingests whose slot the step's stream could take. The latest, which have the lowest priority, first."""
        stream = step.stream
        for traits in self._state.ranking.shortlist(stream.needs.ingest).pools:
            for need, ingests in self._new.get(traits, {}).items():
                if need in followed or need in self._hopeless:
                    continue
                for other, source in reversed(ingests.items()):
                    if self._may_swap(step, other, source):
                        yield other, source
                        if need in followed:
                            break
                    elif not self._detour():
                        break

    @staticmethod
    def _may_swap(step: _Step, other: StreamState, source: StreamerState) -> bool:
        stream = step.stream
        return (
            other.holders.get(source.name) is INGEST  # relief may have moved it since
            and source.name not in stream.holders
            and source.turns_away(stream.ingest_kbps - other.ingest_kbps, stream.needs.ingest.writes, slots=0) is None
            and not step.passes(source)
        )

    def _stands_for_its_need(self, stream: StreamState) -> bool:
        """For a stream that just found no place: would any other with its need have found none either?"""
        no_free_slot = self._state.ranking.shortlist(stream.needs.ingest).widest_kbps == -inf
        return (no_free_slot and not stream.backups) or not self._detour()

    def _detour(self) -> bool:
        self._detours = max(self._detours - 1, 0)
        return self._detours > 0

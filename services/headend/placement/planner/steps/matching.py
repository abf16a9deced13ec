"""Finds a slot for an ingest by rearranging this run's new ingests: augmenting paths in a bipartite matching.

Streams with equal constraints are interchangeable, so a search follows one stream for each set of constraints. That is
exact while only stream limits bind. Where something else tells them apart (bitrate under a network limit, or a backup
in the way) the search follows more of them, on a budget, since that problem is bin packing.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from math import inf
from typing import Final, NamedTuple

from headend.model.layout import Cause
from headend.model.roles import PROMOTED_FROM
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints, NodeClass
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.planner_state import State

_BUDGET_PER_RUN: Final = 500
_BUDGET_PER_INGEST: Final = 2


class _Step(NamedTuple):
    """Describes one step of a path: `stream` leaves `source`, and the stream of the step before takes its slot."""

    stream: StreamState
    source: StreamerState | None = None
    before: "_Step | None" = None

    def passes(self, streamer: StreamerState) -> bool:
        """Tells whether the path up to this step goes through the streamer."""
        step: _Step | None = self
        while step is not None and step.source is not streamer:
            step = step.before
        return step is not None


class Matching:
    """Tracks the ingests placed in this run. They have not started, so moving them interrupts nothing."""

    def __init__(self, state: State) -> None:
        self._state = state
        # A new ingest blocks no other until its streamer is full.
        self._beside_free_slots: defaultdict[str, list[StreamState]] = defaultdict(list)
        self._new: dict[NodeClass, dict[Constraints, dict[StreamState, StreamerState]]] = {}
        self._budget = _BUDGET_PER_RUN
        # Constraints from which no free slot can be reached. That holds until a streamer gains room.
        self._exhausted: set[Constraints] = set()

    def note(self, stream: StreamState, streamer: StreamerState) -> None:
        """Records an ingest that is about to be placed on this streamer, so that it may still go elsewhere."""
        self._budget += _BUDGET_PER_INGEST
        self._beside_free_slots[streamer.name].append(stream)
        if len(streamer.held) + 1 >= streamer.slots:
            by_constraints = self._new.setdefault(streamer.node_class, {})
            for new in self._beside_free_slots.pop(streamer.name):
                by_constraints.setdefault(new.constraints[INGEST], {})[new] = streamer

    def forget_failures(self) -> None:
        """Forgets which searches failed. Call it whenever a streamer may have gained room."""
        self._exhausted.clear()

    def may_help(self, constraints: Constraints) -> bool:
        """Tells whether a search could succeed: some full streamer that fits must hold a new ingest."""
        if constraints in self._exhausted:
            return False
        return not self._new.keys().isdisjoint(self._state.ranking.candidates(constraints).pools.keys())

    def make_room(self, stream: StreamState) -> StreamerState | None:
        """Frees a slot that the stream's ingest may take, and returns its streamer, or None if there is no way."""
        found = self._search(stream) if self.may_help(stream.constraints[INGEST]) else None
        if found is None:
            return None
        step, target = found
        while (source := step.source) is not None and step.before is not None:
            del self._new[source.node_class][step.stream.constraints[INGEST]][step.stream]
            if target.name not in step.stream.holders:
                self.note(step.stream, target)
            self._state.move(step.stream, source, target, Cause.DEMAND)
            step, target = step.before, source
        return target

    def _search(self, stream: StreamState) -> tuple[_Step, StreamerState] | None:
        """Searches breadth first. Returns the last step of a path, and the streamer with the free slot."""
        ranking, budget = self._state.ranking, self._budget
        followed: set[Constraints] = set()
        seen, steps = {stream}, deque([_Step(stream)])
        if self._represents_its_group(stream):
            followed.add(stream.constraints[INGEST])
        while steps:
            step = steps.popleft()
            for other, source in self._displaceable(step, followed):
                if other in seen:
                    continue
                seen.add(other)
                onward = _Step(other, source, step)
                target = ranking.winner_or_promotion(other, INGEST)
                if target is not None and not onward.passes(target):
                    return onward, target
                steps.append(onward)
                if self._represents_its_group(other):
                    followed.add(other.constraints[INGEST])
        if self._budget == budget or not self._budget:
            self._exhausted |= followed
        return None

    def _displaceable(self, step: _Step, followed: set[Constraints]) -> Iterator[tuple[StreamState, StreamerState]]:
        """Yields the new ingests whose slot the step's stream could take, lowest priority first."""
        stream = step.stream
        for node_class in self._state.ranking.candidates(stream.constraints[INGEST]).pools:
            for constraints, ingests in self._new.get(node_class, {}).items():
                if constraints in followed or constraints in self._exhausted:
                    continue
                for other, source in reversed(ingests.items()):
                    if self._may_swap(step, other, source):
                        yield other, source
                        if constraints in followed:
                            break
                    elif not self._spend_budget():
                        break

    @staticmethod
    def _may_swap(step: _Step, other: StreamState, source: StreamerState) -> bool:
        stream = step.stream
        return (
            other.holders.get(source.name) is INGEST  # relief may have moved it since
            and source.name not in stream.holders
            and source.refuses(stream.ingest_kbps - other.ingest_kbps, stream.constraints[INGEST].writes, slots=0)
            is None
            and not step.passes(source)
        )

    def _represents_its_group(self, stream: StreamState) -> bool:
        """Tells whether all streams with these constraints lack a place, given that this one does."""
        no_free_slot = self._state.ranking.candidates(stream.constraints[INGEST]).max_free_kbps == -inf
        return (no_free_slot and not any(map(stream.wanted, PROMOTED_FROM[INGEST]))) or not self._spend_budget()

    def _spend_budget(self) -> bool:
        """Spends one unit of the budget for inexact search, and tells whether any is left."""
        self._budget = max(self._budget - 1, 0)
        return self._budget > 0

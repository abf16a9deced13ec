"""Orders the searches of one pass of pre-emption, and bounds their work.

If an ingest finds no room, none does that has its constraints, as much traffic and no higher priority. So the searches
that fail are as many as the kinds of waiting ingest, however many wait.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Final

from headend.model.layout import Move
from headend.model.stream import Preemption
from headend.placement.planner.queries.room.chains import Chain
from headend.placement.planner.queries.room.moves import MOST_STEPS, MoveSearch
from headend.placement.planner.queries.room.scope import Scope, may_be_promoted
from headend.placement.planner.queries.room.stops import StopSearch
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints, most_constrained_first
from headend.placement.planner.state.planner_state import State

# The waiting ingests share this many steps of inexact search, and each gets at least a few.
_STEPS_PER_PASS: Final = 100_000
_LEAST_STEPS: Final = 10
# Once failed searches have spent this many, the rest get the least.
_FAILED_STEPS_PER_PASS: Final = 10_000


class Pass:
    """Finds chains for waiting ingests, a priority at a time from the highest."""

    def __init__(self, scope: Scope) -> None:
        self.level = inf  # the last priority tried
        self.succeeded = False
        self._scope = scope
        self._budget = min(max(_STEPS_PER_PASS // scope.waiting, _LEAST_STEPS), MOST_STEPS)
        self._failed_steps = 0
        # The least kbit/s that found no room: by the most moves allowed and whether stopping was, then by constraints.
        self._failed: defaultdict[tuple[float, bool], dict[Constraints, int]] = defaultdict(dict)

    def chains(self, streams: Iterable[StreamState], may_stop: bool = True) -> Iterator[Chain]:
        """Yields chains for streams of one priority, the shortest first. Make each before asking for the next."""
        by_constraints: defaultdict[Constraints, list[StreamState]] = defaultdict(list)
        for stream in sorted(streams, key=lambda stream: (stream.ingest_kbps, stream.name)):
            by_constraints[stream.constraints[INGEST]].append(stream)
        groups = sorted(by_constraints.items(), key=lambda item: most_constrained_first(item[0]))
        rounds = [(0, False)] * (self._scope.new_roles is not None) + [(1, False), (inf, False)]
        for most_moves, stops in rounds + [(inf, True)] * may_stop:
            for constraints, group in groups:
                yield from self._try(group, constraints, most_moves, stops)

    def _try(
        self, streams: list[StreamState], constraints: Constraints, most_moves: float, stops: bool
    ) -> Iterator[Chain]:
        scope, failed = self._scope, self._failed[most_moves, stops]
        blocked = scope.state.waiting.blocked[INGEST]
        failed_kbps = failed.get(constraints, inf)
        for stream in streams:
            exhausted = self._failed_steps >= _FAILED_STEPS_PER_PASS
            # A stream's other roles open some streamers to it, so it is tried for itself while the budget lasts.
            if stream.ingest_kbps >= failed_kbps and (exhausted or not may_be_promoted(stream)):
                continue
            asks = stream.settings.preemption is Preemption.STOP if stops else scope.may_have_room(stream)
            if not asks or stream.name not in blocked:
                continue
            budget = _LEAST_STEPS if exhausted else self._budget
            search = MoveSearch(scope, stream, budget, most_moves, {} if most_moves == 1 else failed)
            chain = search.run() or (StopSearch(scope, search.displaced, budget).run() if stops else None)
            if chain is not None:
                self.succeeded = True
                scope.start = host.name if (host := chain.links[0].target) else ""
                yield chain
                continue
            self._failed_steps += search.steps + _LEAST_STEPS
            # Where only slots count, the roles that it displaced have no way out either.
            for each, kbps in search.least_kbps.items():
                if each == constraints or not (most_moves == 1 or scope.is_limited(each)):
                    failed[each] = min(kbps if scope.is_limited(each) else 0, failed.get(each, kbps))
            failed_kbps = failed.get(constraints, stream.ingest_kbps if exhausted else inf)


def moves_that_would_place(state: State, stream: StreamState) -> list[Move] | None:
    """Returns the moves by which `preemption: move` would place the stream's waiting ingest.

    None if its ingest does not wait, if the stream asks for pre-emption already, or if moves would not place it.
    """
    if stream.name not in state.waiting.blocked[INGEST] or stream.settings.preemption is not Preemption.NONE:
        return None
    members = state.ranking.candidates(stream.constraints[INGEST]).members
    if all(streamer.closed_reason for streamer in members.values()):
        return None  # which spares building the index
    chain = next(Pass(Scope(state, [stream])).chains([stream], may_stop=False), None)
    if chain is None:
        return None
    return [Move(each.name, role, old.name, new.name) for each, role, old, new in chain.links if old and new]

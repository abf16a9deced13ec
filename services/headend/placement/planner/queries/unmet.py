"""Says why demands are unmet, by counting every streamer under its reason. Worked out when asked, never kept."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from math import inf
from typing import Final

from headend.model.layout import Reason, Role, UnmetDemand
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import Constraints, fit_failure
from headend.placement.planner.rules.load import refusal
from headend.placement.planner.rules.remnants import remnants_of
from headend.placement.planner.state.fleet import Fleet
from headend.placement.planner.state.layout import ROLE_ORDER
from headend.placement.planner.state.planner_state import State

_REASONS: Final = tuple(Reason)


class ReasonCounts:
    """Counts the fleet's reasons for refusing one set of constraints.

    Only the network limit and the stream's own holders differ between streams, so one count serves them all.
    """

    def __init__(self, fleet: Fleet, constraints: Constraints) -> None:
        self._fleet, self._constraints = fleet, constraints
        reasons: Counter[Reason | None] = Counter()
        self._rooms: list[float] = []  # of the streamers that get as far as the network check
        others = fleet.class_counts.copy()
        for node_class in fleet.likely_pools(constraints):
            pool = fleet.pools[node_class]
            others[node_class.bare()] -= len(pool)
            if reason := fit_failure(constraints, node_class):
                reasons[reason] += len(pool)
                continue
            for streamer in pool.values():
                if reason := streamer.closed_to(constraints.writes) or streamer.refuses(-inf, writes=False):
                    reasons[reason] += 1
                else:
                    self._rooms.append(streamer.kbps_room)
        for node_class, count in others.items():
            reasons[fit_failure(constraints, node_class)] += count
        self._rooms.sort()
        self._reasons = {reason: reasons[reason] for reason in Reason if reasons[reason]}

    def reasons(self, stream: StreamState, role: Role) -> dict[Reason, int]:
        """Returns how many streamers refuse this unmet demand for each reason."""
        if not self._rooms and not stream.holders:
            return self._reasons.copy()
        constraints, kbps = self._constraints, stream.cost(role)[0]
        counts: dict[Reason | None, int] = dict(self._reasons.items())
        counts[Reason.NETWORK_LIMIT] = narrow = bisect_left(self._rooms, kbps)
        # The demand is unmet, so whoever passes the network check fails the last one, or holds the stream already.
        counts[Reason.DVR_LIMIT] = len(self._rooms) - narrow
        for name in stream.holders:
            streamer = self._fleet.streamers[name]
            counts[
                fit_failure(constraints, streamer.node_class)
                or streamer.closed_to(constraints.writes)
                or streamer.refuses(kbps, writes=False)
                or Reason.DVR_LIMIT
            ] -= 1
            reason = refusal(stream, role, streamer)
            counts[reason] = counts.get(reason, 0) + 1
        return {reason: counts[reason] for reason in _REASONS if counts.get(reason)}


def unmet_demands(state: State, names: Iterable[str]) -> list[UnmetDemand]:
    """Returns the unmet demands of these streams and orphans, sorted by stream, role and streamer."""
    demands: list[UnmetDemand] = []
    by_constraints: dict[Constraints, list[tuple[StreamState, Role]]] = {}
    for name in set(names):
        for role, blocked in state.waiting.blocked.items():
            if stream := blocked.get(name):
                by_constraints.setdefault(stream.constraints[role], []).append((stream, role))
        if name in state.unmet_remnants:
            for streamer, remnant in remnants_of(state, name):
                if remnant.unmet:
                    demands.append(UnmetDemand(name, remnant.unmet[0], 1, {remnant.unmet[1]: 1}, streamer))
    for constraints, group in by_constraints.items():
        counts = ReasonCounts(state.fleet, constraints)
        for stream, role in group:
            demands.append(UnmetDemand(stream.name, role, state.missing(stream, role), counts.reasons(stream, role)))
    demands.sort(key=lambda demand: (demand.stream, ROLE_ORDER[demand.role], demand.streamer))
    return demands

"""The work that takes room as soon as there is any: unmet demands, and roles that relief or a drain would move."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from headend.model.layout import Role
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import Constraints, fit_failure
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.state.planner_state import State

Claim = tuple[str, Role, bool]  # the stream, its role, and whether it needs spare CPU


def claims_of(state: State) -> list[Claim]:
    """Lists the unmet demands, and the roles on streamers that are draining or overloaded."""
    claims = [(name, role, False) for role, blocked in state.waiting.blocked.items() for name in blocked]
    for streamer in state.streamers.values():
        if streamer.online and streamer.settings.draining:
            claims += ((name, role, False) for name, role in streamer.held.items())
        elif (
            streamer.online
            and min(streamer.kbps_room, streamer.cpu_room) < 0
            and streamer.name not in state.relief_exempt
        ):
            claims += ((name, role, True) for name, role in streamer.held.items() if name not in state.pinned)
    return claims


class Claims:
    """Groups pending work by its constraints, so that a rebalance can tell who would take the room that it frees."""

    def __init__(self, claims: Iterable[Claim], stream_named: Callable[[str], StreamState]) -> None:
        self._by_constraints: defaultdict[Constraints, list[tuple[StreamState, Role, bool]]] = defaultdict(list)
        for name, role, needs_cpu in claims:
            stream = stream_named(name)
            self._by_constraints[stream.constraints[role]].append((stream, role, needs_cpu))

    def met_by(self, streamer: StreamerState) -> set[tuple[str, Role]]:
        """Returns the streams and roles that the streamer could take now."""
        return {
            (stream.name, role)
            for constraints, claims in self._by_constraints.items()
            if fit_failure(constraints, streamer.node_class) is None
            for stream, role, needs_cpu in claims
            if refusal(stream, role, streamer) is None and not (needs_cpu and stream.cost(role)[1] > streamer.cpu_room)
        }

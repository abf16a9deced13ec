"""Every streamer's verdict on one role of a stream, by the same checks and the same ranking that decide."""

from copy import copy
from typing import Final, NamedTuple

from headend.model.layout import Reason, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.rules.demands import CPU_UNITS_PER_PERCENT, EDGE, STANDBY, StreamState
from headend.placement.planner.rules.fit import fit_failure
from headend.placement.planner.rules.load import StreamerState, promotion_overloads, refusal
from headend.placement.planner.rules.ranking import overfills, rank, roles_in_zone
from headend.placement.planner.rules.zones import zone_counts
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State

_NEAREST_MISS_FIRST: Final = {reason: -place for place, reason in enumerate(Reason)}


class Verdict(NamedTuple):
    """Says whether one streamer holds a role, why it may not take it, or else where it ranks."""

    streamer: StreamerState
    holds: bool
    reason: Reason | None
    rank: int = 0  # from 1, among those that pass
    # Why one that passes ranks low:
    overfills: bool = False  # its predicted fill, with the role, passes its limit
    roles_in_zone: int = 0  # how many roles its zone holds from which this one keeps apart


def verdicts(state: State, stream: StreamState, role: Role) -> list[Verdict]:
    """Judges every streamer for a counted or edge role: holders first, then by rank, then the nearest miss."""
    found = _counted(state, stream, role) if role in COUNTED_ROLES else _edges(state, stream)
    found.sort(key=lambda v: (not v.holds, v.reason is not None, v.rank, _missed_by(v), v.streamer.name))
    return found


def projection(
    streamer: StreamerState, stream: StreamState | None = None, role: Role | None = None
) -> tuple[float, float]:
    """Returns the projected kbit/s and CPU percent. With a stream, as they would be if it held that role."""
    kbps, cpu = streamer.unmeasured_kbps, streamer.unmeasured_cpu
    if stream is not None and role is not None and role in COUNTED_ROLES:
        held = stream.holders.get(streamer.name)
        more, less = stream.cost(role), stream.cost(held) if held else (0, 0)
        kbps, cpu = kbps + more[0] - less[0], cpu + more[1] - less[1]
    status = streamer.status
    return max(status.network_kbps + kbps, 0), max(status.cpu_percent + cpu / CPU_UNITS_PER_PERCENT, 0)


def _missed_by(verdict: Verdict) -> int:
    return _NEAREST_MISS_FIRST[verdict.reason] if verdict.reason else 0


def _counted(state: State, stream: StreamState, role: Role) -> list[Verdict]:
    """Judges a counted role. A holder is ranked without the role, or its own cost would count against it."""
    unplaced = copy(stream)
    unplaced.holders = {name: held for name, held in stream.holders.items() if held is not role}
    found, passing, zones = [], [], zone_counts(stream, role, state.streamers)
    for name, streamer in state.streamers.items():
        if holds := stream.holders.get(name) is role:
            unwritten = Reason.CANNOT_WRITE if streamer.cannot_write and stream.constraints[role].writes else None
            reason, candidate = streamer.connection_reason or unwritten, _without(streamer, stream, role)
        else:
            reason, candidate = refusal(stream, role, streamer), streamer
        if reason:
            found.append(Verdict(streamer, holds, reason))
            continue
        others = zone_counts(stream, role, state.streamers, leaving=name) if holds else zones
        penalties = overfills(unplaced, role, candidate), roles_in_zone(unplaced, role, candidate, others)
        order = _turn(unplaced, streamer), rank(unplaced, role, candidate, others)
        passing.append((order, Verdict(streamer, holds, None, 0, *penalties)))
    passing.sort(key=lambda entry: entry[0])
    return found + [verdict._replace(rank=place) for place, (_, verdict) in enumerate(passing, 1)]


def _turn(stream: StreamState, streamer: StreamerState) -> int:
    """Returns when a streamer that passes is chosen, as in `RankingIndex.winner_or_promotion`. The lowest is first."""
    if (held := stream.holders.get(streamer.name)) is STANDBY:
        return 2 if promotion_overloads(stream, streamer) else 0
    return 3 if held else 1


def _without(streamer: StreamerState, stream: StreamState, role: Role) -> StreamerState:
    """Returns a copy of the streamer that does not hold the role."""
    lighter = copy(streamer)
    lighter.held = {name: held for name, held in streamer.held.items() if name != stream.name}
    kbps, cpu = stream.cost(role)
    lighter.shift(-kbps, -cpu)
    lighter.shift_fill(-stream.fill(role))
    return lighter


def _edges(state: State, stream: StreamState) -> list[Verdict]:
    roles = state.layout.derived_of.get(stream.name, NO_ROLES)
    return [
        Verdict(streamer, roles.get(name) is EDGE, fit_failure(stream.constraints[EDGE], streamer.node_class))
        for name, streamer in state.streamers.items()
    ]

"""What becomes of an archive on a streamer that holds no counted role of its stream."""

from collections.abc import Iterator
from typing import NamedTuple

from headend.model import bounds
from headend.model.layout import Reason, Role
from headend.model.streamer import Kind
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import labels_fit
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State


class Remnant(NamedTuple):
    role: Role | None
    unmet: tuple[Role, Reason] | None = None


def remnants_of(state: State, name: str) -> Iterator[tuple[str, Remnant]]:
    """By streamer. The name may be an orphan's."""
    counted, derived = state.layout.counted_of.get(name, NO_ROLES), state.layout.derived_of.get(name, NO_ROLES)
    holders, room = state.fleet.archives.of(name), bounds.MAX_REMNANTS
    # Past the limit, the last by name wait their turn with their archives untouched.
    for holder in sorted(holders) if len(holders) > room else holders:
        if holder not in counted:
            remnant = _remnant(state.streams.get(name), state.streamers[holder], derived.get(holder))
            room -= remnant.role is not None
            yield holder, remnant if room >= 0 else Remnant(None, remnant.unmet)


def _remnant(stream: StreamState | None, streamer: StreamerState, held: Role | None) -> Remnant:
    in_use = due = False
    if stream is not None and stream.settings.dvr is not None and not stream.settings.disabled:
        need, traits = stream.needs.copy, streamer.traits
        in_use, due = True, need.namespace == traits.namespace and labels_fit(need.labels, traits.labels)
    if streamer.frozen:
        if held is Role.DVR_PARTS and in_use:
            return Remnant(held)
        if held is Role.DVR_CLEANUP:
            return Remnant(held, (Role.DVR_PARTS, Reason.SIGNAL_LOST) if due else None)
    if reason := _out_of_reach(streamer):
        return Remnant(None, (Role.DVR_CLEANUP, reason))
    if due and streamer.settings.private_url:
        return Remnant(Role.DVR_PARTS)
    return Remnant(Role.DVR_CLEANUP, (Role.DVR_PARTS, Reason.NO_ADDRESS) if due else None)


def _out_of_reach(streamer: StreamerState) -> Reason | None:
    if streamer.traits.kind is Kind.EDGE:
        return Reason.NODE_ROLE
    if not streamer.traits.approved:
        return Reason.NOT_APPROVED
    if not streamer.traits.archive:
        return Reason.NO_ARCHIVE
    return streamer.absence

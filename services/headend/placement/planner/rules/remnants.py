"""What becomes of an archive on a streamer that holds no counted role of its stream."""

from collections.abc import Iterator
from typing import NamedTuple

from headend.model import bounds
from headend.model.labels import labels_fit
from headend.model.layout import Reason, Role
from headend.model.streamer import Kind, is_addressable
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State


class Remnant(NamedTuple):
    """Says what one archive gets: a role or none, and the demand that stays unmet, with its reason."""

    role: Role | None
    unmet: tuple[Role, Reason] | None = None


def remnants_of(state: State, name: str) -> Iterator[tuple[str, Remnant]]:
    """Yields each streamer that has a remnant of the stream or orphan, with what the remnant gets."""
    counted, derived = state.layout.counted_of.get(name, NO_ROLES), state.layout.derived_of.get(name, NO_ROLES)
    holders, room = state.fleet.archives.of(name), bounds.MAX_REMNANTS
    # Past the limit, the last by name wait, with their archives untouched.
    for holder in sorted(holders) if len(holders) > room else holders:
        if holder not in counted:
            remnant = _remnant(state.streams.get(name), state.streamers[holder], derived.get(holder))
            room -= remnant.role is not None
            yield holder, remnant if room >= 0 else Remnant(None, remnant.unmet)


def _remnant(stream: StreamState | None, streamer: StreamerState, held: Role | None) -> Remnant:
    """Decides one remnant. `held` is the remnant role that the streamer has now, which a frozen one may keep."""
    in_use = due = False
    if stream is not None and stream.settings.dvr is not None and not stream.settings.disabled:
        constraints, node_class = stream.constraints[Role.DVR_BACKUP], streamer.node_class
        in_use, due = (
            True,
            constraints.namespace == node_class.namespace and labels_fit(constraints.labels, node_class.labels),
        )
    if streamer.frozen:
        if held is Role.DVR_PARTS and in_use:
            return Remnant(held)
        if held is Role.DVR_CLEANUP:
            return Remnant(held, (Role.DVR_PARTS, Reason.SIGNAL_LOST) if due else None)
    if reason := _remnant_refusal(streamer):
        return Remnant(None, (Role.DVR_CLEANUP, reason))
    if due and is_addressable(streamer.settings, streamer.status):
        return Remnant(Role.DVR_PARTS)
    return Remnant(Role.DVR_CLEANUP, (Role.DVR_PARTS, Reason.NO_ADDRESS) if due else None)


def _remnant_refusal(streamer: StreamerState) -> Reason | None:
    """Returns why the streamer can take no remnant role, or None if it can."""
    if streamer.node_class.kind is Kind.EDGE:
        return Reason.NODE_ROLE
    if not streamer.node_class.approved:
        return Reason.NOT_APPROVED
    if not streamer.node_class.archive:
        return Reason.NO_ARCHIVE
    return streamer.connection_reason

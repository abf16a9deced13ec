"""Ends a run: derives the edge and remnant roles of every touched stream, and says what changed and why."""

from collections.abc import Mapping
from typing import Final

from headend.model.layout import Action, Cause, Change, Role
from headend.model.roles import PROMOTABLE_ROLES
from headend.placement.planner.rules.demands import EDGE
from headend.placement.planner.rules.remnants import remnants_of
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State

_ADD: Final = Action.ADD
_REMOVE: Final = Action.REMOVE
_DEMAND: Final = Cause.DEMAND


def collect_changes(state: State) -> list[Change]:
    """Returns the run's changes by stream. Removals come before additions, so they can be applied in order."""
    layout, changes = state.layout, list[Change]()
    may_derive = state.edge_namespaces or state.fleet.archives or state.unmet_remnants
    for name in sorted(layout.before):
        before, after = layout.before[name], layout.counted_of.get(name, NO_ROLES)
        derived_before = layout.derived_of.get(name, NO_ROLES)
        derived_after = derived_roles(state, name) if may_derive else NO_ROLES
        removed: list[Change] = []
        added: list[Change] = []
        if not before:
            for streamer in sorted(after):
                added.append(Change(_ADD, name, streamer, after[streamer], _DEMAND))
        elif before != after:
            _counted_changes(state, name, before, after, removed, added)
        if derived_before != derived_after:
            _derived_changes(state, name, derived_before, derived_after, removed, added)
            layout.set_derived(name, derived_after)
        if name in layout.surplus:
            _drop_surplus(state, name, removed, added)
        changes += removed
        changes += added
        if name not in state.streams:
            layout.counted_of.pop(name, None)
    layout.before, layout.ended_by = {}, {}
    return changes


def derived_roles(state: State, name: str) -> Mapping[str, Role]:
    """Returns the stream's edge and remnant roles, and records whether it has an unmet remnant."""
    roles: dict[str, Role] = {}
    stream = state.streams.get(name)
    if stream is not None and stream.settings.namespace in state.edge_namespaces and stream.has_ingest():
        roles = dict.fromkeys(state.ranking.candidates(stream.constraints[EDGE]).members, EDGE)
    state.unmet_remnants.discard(name)
    if state.fleet.archives.of(name):
        for streamer, remnant in remnants_of(state, name):
            if remnant.role:
                roles[streamer] = remnant.role
            if remnant.unmet:
                state.unmet_remnants.add(name)
    return roles


def _counted_changes(
    state: State,
    name: str,
    before: Mapping[str, Role],
    after: Mapping[str, Role],
    removed: list[Change],
    added: list[Change],
) -> None:
    """Appends the changes of counted roles. An addition takes the cause of the removal that it replaces."""
    causes: dict[Role, list[Cause]] = {}  # of the removals that no addition has been paired with yet
    for streamer in sorted(before):
        if after.get(streamer) is not (role := before[streamer]):
            cause = state.layout.ended_by[name, streamer]
            removed.append(Change(_REMOVE, name, streamer, role, cause))
            causes.setdefault(role, []).append(cause)
    for streamer in sorted(after):
        if (held := before.get(streamer)) is not (role := after[streamer]):
            if held in PROMOTABLE_ROLES and state.layout.ended_by[name, streamer] is Cause.PROMOTION:
                cause = Cause.PROMOTION
            else:
                cause = causes[role].pop(0) if causes.get(role) else _DEMAND
            added.append(Change(_ADD, name, streamer, role, _DEMAND if cause is Cause.NO_DEMAND else cause))


def _derived_changes(
    state: State,
    name: str,
    before: Mapping[str, Role],
    after: Mapping[str, Role],
    removed: list[Change],
    added: list[Change],
) -> None:
    remnant = Cause.REMNANT if name in state.streams else Cause.ORPHAN
    for streamer, role in sorted(before.items() - after.items()):
        replaced = role is not EDGE and streamer in after and after[streamer] is not EDGE
        cause = remnant if replaced else _why_ended(state, name, streamer, role)
        removed.append(Change(_REMOVE, name, streamer, role, cause))
    for streamer, role in sorted(after.items() - before.items()):
        added.append(Change(_ADD, name, streamer, role, _DEMAND if role is EDGE else remnant))


def _why_ended(state: State, name: str, streamer_name: str, role: Role) -> Cause:
    """Returns the cause for which an edge or remnant role ended."""
    stream, streamer = state.streams.get(name), state.streamers.get(streamer_name)
    if streamer is None:
        return Cause.STREAMER_REMOVED
    if role is EDGE:
        return Cause.STREAM_REMOVED if stream is None else Cause.NO_FIT if stream.has_ingest() else Cause.NO_DEMAND
    if name not in streamer.status.archives:
        return Cause.ARCHIVE_GONE
    if streamer.offline:
        return Cause.STREAMER_OFFLINE
    return Cause.NO_DEMAND if streamer.frozen or name in streamer.held else Cause.NO_FIT


def _drop_surplus(state: State, name: str, removed: list[Change], added: list[Change]) -> None:
    """Ends the extra roles that the previous layout gave one streamer, unless this run assigned them."""
    for _, streamer, role in state.layout.surplus.pop(name):
        if regained := [change for change in added if (change.streamer, change.role) == (streamer, role)]:
            added.remove(regained[0])
        else:
            removed.append(Change(_REMOVE, name, streamer, role, Cause.NO_DEMAND))

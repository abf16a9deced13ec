"""Ends a run: derives the edge and remnant roles of every touched stream, and says what changed and why."""

from collections.abc import Mapping
from typing import Final

from headend.model.layout import Action, Cause, Change, Role
from headend.model.roles import PROMOTABLE_ROLES
from headend.placement.planner.plan_changes import Gains, PlanChanges
from headend.placement.planner.rules.demands import EDGE
from headend.placement.planner.rules.remnants import remnants_of
from headend.placement.planner.state.layout import NO_ROLES, DerivedRoles
from headend.placement.planner.state.planner_state import State

_ADD: Final = Action.ADD
_REMOVE: Final = Action.REMOVE
_DEMAND: Final = Cause.DEMAND
_NO_KEY: Final = frozenset[tuple[str, Role]]()


def collect_changes(state: State) -> PlanChanges:
    """Returns the run's changes by stream. Removals come before additions, so they can be applied in order."""
    layout, changes = state.layout, PlanChanges()
    counted_of, derived_of, touched = layout.counted_of, layout.derived_of, layout.before
    derives = bool(state.edge_namespaces or state.fleet.archives or state.unmet_remnants or derived_of)
    shared: dict[Gains, Gains] = {}
    new_edges = _NewEdges()
    for name in sorted(touched):
        before, after = touched[name], counted_of.get(name, NO_ROLES)
        gains: Gains | None
        if before:
            gains = () if before == after else None
        else:
            gains = tuple(after.items() if len(after) < 2 else sorted(after.items()))
        derived_before = derived_of.get(name) if derives else None
        if derives and (derived := derived_roles(state, name)) != (derived_before or NO_ROLES):
            layout.set_derived(name, derived)
            edges = new_edges.between(derived_before, derived_of.get(name))
            gains = None if gains is None or edges is None else gains + edges
        if gains is None or name in layout.surplus:
            if listed := _listed_changes(state, name, derived_before or NO_ROLES):
                changes.put(name, listed)
        elif gains:
            changes.entries[name] = shared.setdefault(gains, gains)
        if not after and name not in state.streams:
            counted_of.pop(name, None)
    layout.before, layout.ended_by = {}, {}
    return changes


class _NewEdges:
    """Compares each two sets of derived roles once, since many streams go from the one to the other."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, object], Gains | None] = {}

    def between(self, before: DerivedRoles | None, after: DerivedRoles | None) -> Gains | None:
        """Returns the edge roles that were gained, or None if anything else changed."""
        old, new = pair = before.key if before else _NO_KEY, after.key if after else _NO_KEY
        if pair not in self._known:
            gains = tuple(sorted(new - old))
            self._known[pair] = gains if old <= new and all(role is EDGE for _, role in gains) else None
        return self._known[pair]


def _listed_changes(state: State, name: str, derived_before: Mapping[str, Role]) -> list[Change]:
    layout, removed, added = state.layout, list[Change](), list[Change]()
    _counted_changes(state, name, layout.before[name], layout.counted_of.get(name, NO_ROLES), removed, added)
    if (derived_after := layout.derived_of.get(name, NO_ROLES)) != derived_before:
        _derived_changes(state, name, derived_before, derived_after, removed, added)
    if name in layout.surplus:
        _drop_surplus(state, name, removed, added)
    return removed + added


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

"""Works out all that follows from a change, and keeps it apart from what would happen without the change.

Drains that are under way go on, and relief that is on hold comes later, whatever is changed. While either is pending,
the cluster is also planned without the change, and the moves that both plans make are not put down to it.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from headend.model.layout import Action, Cause, Change, UnmetDemand
from headend.model.roles import COUNTED_ROLES
from headend.placement.api.advice import Scope, weaknesses, worsened
from headend.placement.api.preview.impact import availabilities, impact_warnings
from headend.placement.api.preview.proposal import Proposal
from headend.placement.api.preview.sandbox import Sandbox
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.draining import drain_of
from headend.v1.explanation_pb2 import Warning as WarningMessage


@dataclass(slots=True)
class Forecast:
    """What follows from a change. `PreviewChangeResponse` describes each field."""

    changes: list[Change]
    warnings: list[WarningMessage]
    unmet: list[UnmetDemand]
    ongoing_changes: list[Change]
    advice: list[WarningMessage]
    later_changes: list[Change] = field(default_factory=list)
    later_time: float | None = None
    staying_roles: list[UnmetDemand] = field(default_factory=list)
    staying_archives: list[str] = field(default_factory=list)


def forecast(sandbox: Sandbox, proposal: Proposal) -> Forecast:
    """Plan the proposal, and compare the cluster before and after it."""
    planner, running, real = sandbox.start(), sandbox.draining - proposal.own_drains, sandbox.real_state
    state, scope = planner.state, None
    if real is None:
        before, weak = availabilities(state), weaknesses(state)
    planned = sandbox.apply(planner, proposal)
    unchanged = sandbox.start() if running or sandbox.has_holds else None
    drained = sandbox.apply(unchanged, Proposal()) if unchanged else []
    if real is not None:
        scope = _touched(real, proposal.streams, [*planned, *drained], sandbox.renamed)
        before, weak = availabilities(real, scope.streams), weaknesses(real, scope)
    leaving_anyway = {(each.stream, each.streamer) for each in drained if _drains(each, running)}
    later_anyway: set[Change] = set()
    if unchanged:
        weak = weaknesses(unchanged.state, scope)
        before |= availabilities(unchanged.state, (name for name, _ in leaving_anyway))
        later_anyway = {change for _, changes in sandbox.end_holds(unchanged) for change in changes}

    changes, ongoing = _split(planned, leaving_anyway)
    after = availabilities(state, scope.streams if scope else None)
    warnings = list(impact_warnings(before, after, state, changes, sandbox.renamed))
    result = Forecast(changes, warnings, list(planner.unmet()), ongoing, worsened(weak, state, scope))
    for name in sorted(proposal.own_drains):
        streamer = state.streamers[name]
        stuck = drain_of(state, streamer, len(streamer.held)).examples
        result.staying_roles += [UnmetDemand(r.stream, r.role, r.missing, r.reasons, name) for r in stuck]
        result.staying_archives += streamer.status.archives
    result.staying_archives = sorted(set(result.staying_archives))
    for time, later in sandbox.end_holds(planner):
        own = {each.stream for each in later if each.action is Action.REMOVE and each not in later_anyway}
        if own:
            result.later_changes += [each for each in later if each.stream in own]
            result.later_time = time
    return result


def _touched(before: State, edited: Iterable[str], changes: list[Change], renamed: Mapping[str, str]) -> Scope:
    """Return all whose availability or advice may differ after edits of streams alone."""
    streams = {*edited, *(renamed.get(each.stream, each.stream) for each in changes), *(c.stream for c in changes)}
    holders = (holder for name in edited if (stream := before.streams.get(name)) for holder in stream.holders)
    return Scope(streams, {*holders, *(each.streamer for each in changes if each.role in COUNTED_ROLES)})


def _drains(change: Change, streamers: Set[str]) -> bool:
    return change.cause is Cause.DRAIN and change.action is Action.REMOVE and change.streamer in streamers


def _split(changes: list[Change], leaving_anyway: Set[tuple[str, str]]) -> tuple[list[Change], list[Change]]:
    """Return the edit's own changes, and those of the running drains: their moves and the remnants that they leave."""
    sources = {streamer for _, streamer in leaving_anyway}
    moves = {(each.stream, each.streamer) for each in changes if _drains(each, sources)} & leaving_anyway
    moved = {stream for stream, _ in moves}
    own: list[Change] = []
    ongoing: list[Change] = []
    for each in changes:
        drained = each.stream in moved and each.cause in (Cause.DRAIN, Cause.PROMOTION, Cause.REMNANT)
        (ongoing if drained else own).append(each)
    return own, ongoing

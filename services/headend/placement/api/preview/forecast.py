"""Works out all that follows from a change, and keeps it apart from what would happen without the change.

Drains that are under way go on, and relief that is on hold comes later, whatever is changed. While either is pending,
the cluster is also planned without the change, and the moves that both plans make are not put down to it.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field

from headend.model.layout import Action, Cause, Change, UnmetDemand
from headend.model.stream import Stream
from headend.placement.api.advice import weaknesses, worsened
from headend.placement.api.preview.impact import availabilities, impact_warnings
from headend.placement.api.preview.sandbox import PlannerSandbox
from headend.placement.planner.steps.draining import drain_of
from headend.placement.scheduler.inputs import Machine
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


def forecast(
    sandbox: PlannerSandbox,
    streams: Mapping[str, Stream],
    machines: Mapping[str, Machine],
    lost: Iterable[str],
    own_drains: Set[str],
) -> Forecast:
    """Plan the cluster with these streams and machines. The drains of `own_drains` count as part of the change."""
    planner, running = sandbox.start(), sandbox.draining - own_drains
    before, weak = availabilities(planner.state), weaknesses(planner.state)
    leaving_anyway: set[tuple[str, str]] = set()
    later_anyway: set[Change] = set()
    if running or sandbox.has_holds:
        unchanged = sandbox.start()
        drained = sandbox.apply(unchanged, sandbox.streams, sandbox.machines, ())
        leaving_anyway = {(each.stream, each.streamer) for each in drained if _drains(each, running)}
        weak = weaknesses(unchanged.state)
        after_drains = availabilities(unchanged.state)
        before |= {name: after_drains[name] for name, _ in leaving_anyway}
        later_anyway = {change for _, changes in sandbox.end_holds(unchanged) for change in changes}

    changes, ongoing = _split(sandbox.apply(planner, streams, machines, lost), leaving_anyway)
    state = planner.state
    warnings = list(impact_warnings(before, state, changes, sandbox.renamed))
    result = Forecast(changes, warnings, list(planner.unmet()), ongoing, worsened(weak, state))
    for name in sorted(own_drains):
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

"""Counts the machines like a given one that must be added for the fleet to survive its losses.

The count is doubled until every loss either does no harm or leaves an added machine idle. The planner leaves no demand
unmet that some streamer could take, so a stream that fails beside an idle machine is helped by no number of them. A
search then finds the fewest machines that do as well.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Final

from headend.model.layout import Reason, Role
from headend.model.streamer import Status
from headend.placement.planner.capacity.baseline import Baseline, Machine
from headend.placement.planner.capacity.losses import Loss, LossTrials, Outage
from headend.placement.planner.capacity.search import last_true
from headend.placement.planner.rules.load import refusal

MAX_ADDED: Final = 1_024


@dataclass(frozen=True, slots=True)
class Unhelped:
    """Describes a loss that no number of the machines makes harmless, by the first stream that it fails."""

    loss: Loss
    stream: str
    role: Role
    reason: Reason | None  # why an idle one turns the role down, or None if all stand in the zone that is lost


@dataclass(frozen=True, slots=True)
class Additions:
    """Says how many machines to add. `Additions` in the API describes each field."""

    count: int = 0
    zones: Mapping[str, int] = field(default_factory=dict)
    unhelped: Sequence[Unhelped] = ()
    over_limit: bool = False


class AdditionSearch:
    """Plans the cluster with copies of one machine. They stand in `zones`, or else where its equals do."""

    def __init__(self, baseline: Baseline, name: str, zones: Sequence[str], every_role: bool) -> None:
        self._baseline, self._every_role = baseline, every_role
        self._machines, self._zones = _copies(baseline, name, zones)

    def needed(self, losses: Sequence[Loss], of_zones: bool) -> Additions:
        """Returns the fewest copies that do all that copies can. `losses` are the fleet's with none, worst first."""
        suspects = [loss.outage for loss in losses if loss.failing]
        if not suspects:
            return Additions()
        count = 1
        while (unhelped := self._unhelped(count, suspects, of_zones)) is None:
            if count >= MAX_ADDED:
                return Additions(count, over_limit=True)
            count *= 2
        allowed = {each.loss.outage: len(each.loss.failing) for each in unhelped}

        def too_few(number: int) -> bool:
            trials, outages = self._start(number, suspects, of_zones)
            for outage in outages:
                if len(trials.loss(outage).failing) > allowed.get(outage, 0):
                    suspects.insert(0, outage)
                    return True
            return False

        # Half as many may have done as well, and only have left none idle to show it.
        count = 1 + last_true(too_few, -1 if unhelped else count // 2, count)
        zones = Counter(streamer.zone for streamer, _ in self._machines[:count] if streamer.zone)
        if unhelped:  # fewer machines start fewer of the waiting streams, so a loss may cost less than it did
            trials, outages = self._start(count, [], of_zones)
            by_outage = {each.loss.outage: each for each in unhelped}
            left = (replace(by_outage[each], loss=trials.loss(each)) for each in outages if each in by_outage)
            unhelped = sorted((x for x in left if x.loss.failing), key=lambda x: x.loss.severity(), reverse=True)
        return Additions(count, dict(sorted(zones.items())), unhelped)

    def _start(self, count: int, suspects: list[Outage], of_zones: bool) -> tuple[LossTrials, list[Outage]]:
        """Returns the fleet with so many copies, and its outages. The suspects lead, so that too few fail at once."""
        trials = LossTrials(self._baseline, self._every_role, self._machines[:count])
        outages = dict.fromkeys(trials.outages(of_zones))
        return trials, list(dict.fromkeys(each for each in suspects if each in outages) | outages)

    def _unhelped(self, count: int, suspects: list[Outage], of_zones: bool) -> list[Unhelped] | None:
        """Returns the losses that still fail with so many copies, or None if more copies might help with one."""
        trials, outages = self._start(count, suspects, of_zones)
        found = []
        for outage in outages:
            with trials.during(outage) as (loss, planner):
                if not loss.failing:
                    continue
                state = planner.state
                added = (state.streamers[streamer.name] for streamer, _ in self._machines[:count])
                idle = next((each for each in added if each.online and not each.held), None)
                if idle is None and not (outage.zone and self._zones == {outage.zone}):
                    suspects.insert(0, outage)
                    return None
                name = loss.failing[0]
                role = trials.lacked_role(name, loss)
                reason = refusal(state.streams[name], role, idle) if idle else None
                found.append(Unhelped(loss, name, role, reason))
        return found


def _copies(baseline: Baseline, name: str, zones: Sequence[str]) -> tuple[list[Machine], set[str]]:
    """Returns new, idle copies of a machine, each in the zone that has the fewest of its equals, and those zones."""
    original = baseline.state.streamers[name]
    settings, status = original.settings, original.status
    equals = Counter(
        each.settings.zone
        for each in baseline.state.streamers.values()
        if (each.settings.namespace, each.settings.kind, each.node_class.labels)
        == (settings.namespace, settings.kind, original.node_class.labels)
    )
    choices = set(zones) or ({zone for zone in equals if zone} if settings.zone else {""})
    pattern = replace(settings, approved=True, cordoned=False, draining=False)
    idle = Status(gpus=status.gpus, archive_disks=status.archive_disks, archive_gb=status.archive_gb)
    machines = []
    for number in range(1, MAX_ADDED + 1):
        zone = min(choices, key=lambda each: (equals[each], each))
        equals[zone] += 1
        machines.append((replace(pattern, name=f"{name}+{number}", zone=zone), idle))
    return machines, choices

"""Counts the machines like a given one that must be added for the fleet to survive its losses.

The count is doubled until every loss either does no harm or leaves an added machine idle. The planner leaves no demand
unmet that some streamer could take, so a stream that fails beside an idle machine is helped by no number of them. A
search then finds the fewest machines that do as well.

A machine is no help against the loss of its own zone. The copies first even out the zones, and then keep away from the
zones whose loss costs most, if fewer are enough that way.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from math import ceil
from typing import Final

from headend.model.layout import Reason, Role
from headend.model.streamer import Status
from headend.placement.planner.capacity.baseline import Baseline, Machine
from headend.placement.planner.capacity.losses import Loss, LossTrials, Outage
from headend.placement.planner.capacity.search import last_true
from headend.placement.planner.rules.load import StreamerState, refusal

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
        self._original = baseline.state.streamers[name]
        self._equals = _equals_by_zone(baseline, self._original)
        self._zones = set(zones) or ({zone for zone in self._equals if zone} if self._original.zone else {""})
        self._machines = self._copies(MAX_ADDED, {})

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

        def too_few(machines: Sequence[Machine], number: int) -> bool:
            trials, outages = self._start(machines[:number], suspects, of_zones)
            for outage in outages:
                if len(trials.loss(outage).failing) > allowed.get(outage, 0):
                    suspects.insert(0, outage)
                    return True
            return False

        # Half as many may have done as well, and only have left none idle to show it.
        count = 1 + last_true(partial(too_few, self._machines), -1 if unhelped else count // 2, count)
        added = self._machines[:count]
        if of_zones and count > 1 and len(self._zones) > 1 and not unhelped:
            aimed = self._copies(count - 1, _needs(losses, added))
            if not too_few(aimed, count - 1):
                count = 1 + last_true(partial(too_few, aimed), 0, count - 1)
                added = aimed[:count]
        zones = Counter(streamer.zone for streamer, _ in added if streamer.zone)
        if unhelped:  # fewer machines start fewer of the waiting streams, so a loss may cost less than it did
            trials, outages = self._start(added, [], of_zones)
            by_outage = {each.loss.outage: each for each in unhelped}
            left = (replace(by_outage[each], loss=trials.loss(each)) for each in outages if each in by_outage)
            unhelped = sorted((x for x in left if x.loss.failing), key=lambda x: x.loss.severity(), reverse=True)
        return Additions(count, dict(sorted(zones.items())), unhelped)

    def _start(
        self, added: Sequence[Machine], suspects: list[Outage], of_zones: bool
    ) -> tuple[LossTrials, list[Outage]]:
        """Returns the fleet with these copies, and its outages. The suspects lead, so that too few fail at once."""
        trials = LossTrials(self._baseline, self._every_role, added)
        outages = dict.fromkeys(trials.outages(of_zones))
        return trials, list(dict.fromkeys(each for each in suspects if each in outages) | outages)

    def _unhelped(self, count: int, suspects: list[Outage], of_zones: bool) -> list[Unhelped] | None:
        """Returns the losses that still fail with so many copies, or None if more copies might help with one."""
        trials, outages = self._start(self._machines[:count], suspects, of_zones)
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

    def _copies(self, count: int, needs: Mapping[str, int]) -> list[Machine]:
        """Returns new, idle copies, each in the zone that has the fewest of its equals.

        With `needs`, it first goes where it keeps the total lowest: a zone's need, plus the copies lost with that zone.
        """
        settings, status = self._original.settings, self._original.status
        pattern = replace(settings, approved=True, cordoned=False, draining=False)
        idle = Status(gpus=status.gpus, archive_disks=status.archive_disks, archive_gb=status.archive_gb)
        added: Counter[str] = Counter()

        def rank(zone: str) -> tuple[int, int, str]:
            return needs.get(zone, 0) + added[zone] if needs else 0, self._equals[zone] + added[zone], zone

        machines = []
        for number in range(1, count + 1):
            zone = min(self._zones, key=rank)
            added[zone] += 1
            machines.append((replace(pattern, name=f"{settings.name}+{number}", zone=zone), idle))
        return machines


def _equals_by_zone(baseline: Baseline, original: StreamerState) -> Counter[str]:
    """Counts the machines that have the original's namespace, kind and labels."""
    sort = original.settings.namespace, original.settings.kind, original.node_class.labels
    return Counter(
        each.settings.zone
        for each in baseline.state.streamers.values()
        if (each.settings.namespace, each.settings.kind, each.node_class.labels) == sort
    )


def _needs(losses: Sequence[Loss], enough: Sequence[Machine]) -> dict[str, int]:
    """Estimates how many copies must stand outside each zone, from the streams that its loss fails.

    `enough` are copies with which no loss fails, so those outside a zone bound how many a failing stream takes.
    """
    failing = [(loss.outage.zone, len(loss.failing)) for loss in losses if loss.failing]
    inside = Counter(streamer.zone for streamer, _ in enough if streamer.zone)
    per_stream = min(Fraction(len(enough) - inside[zone], streams) for zone, streams in failing)
    return {zone: ceil(streams * per_stream) for zone, streams in failing}

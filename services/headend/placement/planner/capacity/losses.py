"""Takes each machine, and each zone, offline in turn, and says which streams are the worse for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from headend.model.layout import Action, Cause, Change, Role, UnmetDemand
from headend.model.roles import COUNTED_ROLES
from headend.model.streamer import Connection
from headend.placement.planner.capacity.baseline import Baseline, Machine, missing_roles
from headend.placement.planner.planner import Planner
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.load import cause_to_leave
from headend.placement.planner.state.planner_state import State


class Outage(NamedTuple):
    """Names what is lost at once: a zone, or else one streamer."""

    zone: str = ""
    streamer: str = ""


@dataclass(frozen=True, slots=True)
class Loss:
    """Lists the streams that an outage makes worse off, each under the worst that happens to it."""

    outage: Outage
    off_air: Sequence[str]
    unrecorded: Sequence[str]
    short_of_roles: Sequence[str]
    failing: Sequence[str]  # those of them for which the fleet does not count as surviving

    def severity(self) -> tuple[int, int, int]:
        return len(self.off_air), len(self.unrecorded), len(self.short_of_roles)


class LossTrials:
    """Tries outages on one planner and takes each back, so that a trial costs only as much as it moves.

    With `every_role`, a stream that merely lacks a role, such as its standby, also counts as failing.
    """

    def __init__(self, baseline: Baseline, every_role: bool, added: Sequence[Machine] = ()) -> None:
        self._baseline, self._every_role, self._added = baseline, every_role, added
        self._planner = baseline.planned(machines=added)[0]
        state = self._planner.state
        self._missing = missing_roles(state)
        waiting = [state.streams[name] for name in {name for name, _ in self._missing}]
        self.off_air = {stream.name for stream in waiting if state.off_air(stream)}
        self.unrecorded = {stream.name for stream in waiting if _unrecorded(state, stream)}
        self.waiting = {stream.name for stream in waiting}
        self._members: dict[Outage, list[str]] = {}
        for name, streamer in sorted(state.streamers.items()):
            if streamer.settings.approved and not streamer.offline:
                self._members[Outage(streamer=name)] = [name]
                if zone := streamer.settings.zone:
                    self._members.setdefault(Outage(zone=zone), []).append(name)

    def outages(self, of_zones: bool) -> list[Outage]:
        """Returns every streamer that can be lost, or every zone. A streamer with no zone is a zone of its own."""
        streamers = self._planner.state.streamers
        if of_zones:
            return [each for each in self._members if each.zone or not streamers[each.streamer].settings.zone]
        return [each for each in self._members if each.streamer]

    def loss(self, outage: Outage) -> Loss:
        with self.during(outage) as (loss, _):
            return loss

    def first_unmet(self, outage: Outage) -> UnmetDemand:
        """Returns the demand that the outage leaves unmet for the stream that it hits worst. It must hit one."""
        with self.during(outage) as (loss, planner):
            name = [*loss.off_air, *loss.unrecorded, *loss.short_of_roles][0]
            role = self.lacked_role(name, loss)
            return next(demand for demand in planner.unmet([name]) if demand.role is role)

    def lacked_role(self, name: str, loss: Loss) -> Role:
        """Returns the role for want of which a stream is listed in the loss. Call it during that outage."""
        state = self._planner.state
        stream = state.streams[name]
        lacked = [role for role in COUNTED_ROLES if state.missing(stream, role)]
        unrecorded = name in loss.unrecorded
        return min(
            lacked,
            key=lambda role: (
                unrecorded and not stream.writes(role),
                state.missing(stream, role) <= self._missing.get((name, role), 0),
            ),
        )

    @contextmanager
    def during(self, outage: Outage) -> Iterator[tuple[Loss, Planner]]:
        """Plans the outage, yields its harm and the planner in that state, and then restores the planner."""
        planner = self._planner
        state = planner.state
        lost = [state.streamers[name] for name in self._members[outage]]
        machines = [(each.settings, replace(each.status, running=each.running)) for each in lost]
        affected = {name for each in lost for name in each.held}
        for settings, status in machines:
            planner.put_streamer(settings, replace(status, connection=Connection.OFFLINE))
        changes = _counted(planner.plan())
        affected.update(change.stream for change in changes)
        yield self._harm(outage, affected), planner
        self._take_back(changes, machines)

    def _harm(self, outage: Outage, affected: set[str]) -> Loss:
        state = self._planner.state
        off_air, unrecorded, short = list[str](), list[str](), list[str]()
        waiting = set().union(*(blocked.keys() & affected for blocked in state.waiting.blocked.values()))
        for name in sorted(waiting - self.off_air):
            stream = state.streams[name]
            if state.off_air(stream):
                off_air.append(name)
            elif _unrecorded(state, stream) and name not in self.unrecorded:
                unrecorded.append(name)
            elif any(state.missing(stream, role) > self._missing.get((name, role), 0) for role in COUNTED_ROLES):
                short.append(name)
        return Loss(outage, off_air, unrecorded, short, [*off_air, *unrecorded, *(short if self._every_role else ())])

    def _take_back(self, changes: list[Change], machines: list[Machine]) -> None:
        planner = self._planner
        state = planner.state
        for action, stream, holder, role, _ in reversed(changes):
            if action is Action.ADD:
                state.release(stream, holder, Cause.NO_DEMAND)
            else:
                state.hold(state.streams[stream], role, state.streamers[holder])
        for stream in sorted({change.stream for change in changes}):
            state.reopen(state.streams[stream])
        for machine in machines:
            planner.put_streamer(*machine)
        undone = _counted(planner.plan())
        # A search on a budget may find in this run what it missed in an earlier one, and so leave another layout.
        if {change[1:4] for change in undone} != {change[1:4] for change in changes}:
            self._planner = self._baseline.planned(machines=self._added)[0]


def _counted(changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.role in COUNTED_ROLES]


def _unrecorded(state: State, stream: StreamState) -> bool:
    """Tells whether a stream records and nothing writes its archive, not even an ingest in place of a recorder."""
    if stream.settings.dvr is None:
        return False
    for name, role in stream.holders.items():
        streamer = state.streamers[name]
        stands_in = role is INGEST and streamer.node_class.archive and not streamer.cannot_write
        if (stream.writes(role) or stands_in) and not cause_to_leave(stream, role, streamer):
            return False
    return True

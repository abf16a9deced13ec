"""Decides each stream's state. The API, the commands, the console and the metrics all show what `assess` gives. Pure.

The state starts from the settings and the layout, and a report counts only for a role that an online streamer holds.
So a stream that was deleted, disabled or moved is never live on the word of a machine that has fallen behind.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from headend.model import bounds
from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.model.streamer import Connection
from headend.placement.planner import Planner
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.reports import Report
from headend.v1 import health_pb2 as pb
from headend.v1.layout_pb2 import ROLE_INGEST, StreamLayout
from headend.v1.streamer_pb2 import StreamStatus

_ORDER = {role: place for place, role in enumerate(Role)}
_DVR_RECORD, _DVR_BACKUP = Role.DVR_RECORD, Role.DVR_BACKUP
# How a holder does, in a likeness. One that is awaited has not applied the role, and in time that becomes a failure.
_LIVE, _NO_VIDEO, _AWAITED, _OVERDUE = object(), object(), object(), object()

# Its first member is the name of the ingest's streamer if that has no video, and otherwise "".
Likeness = tuple[object, ...]
# What bears on all of a streamer's roles, its reports, and the machine if they should include each counted role.
_Standing = tuple[object, Mapping[str, Report], Machine | None]


class Failure(NamedTuple):
    """A role that does not work."""

    streamer: str
    role: Role
    error: str


class Health(NamedTuple):
    """How one stream is doing."""

    state: pb.HealthState.ValueType
    detail: str = ""
    ingest: str = ""
    entry: StreamStatus | None = None  # the ingest's while it has video, or else the standby's
    failures: tuple[Failure, ...] = ()
    warners: tuple[tuple[str, Role, StreamStatus], ...] = ()  # the holders that give warnings


class Standby(NamedTuple):
    """Whether a stream's standby could stand in for its `ingest`."""

    stream: str
    state: pb.StandbyState.ValueType
    streamer: str
    detail: str
    ingest: str

    @property
    def ready(self) -> bool:
        return self.state == pb.STANDBY_STATE_READY


def _without_recorder(ingest: Machine | None) -> str:
    if ingest and ingest.status.archive_disks:
        return "no DVR streamer can take it, so its ingest records it meanwhile"
    return "cannot record: no DVR streamer can take it"


def _holds_twice(stream: StreamState) -> bool:
    """Tell whether two streamers hold a role other than a backup, so that the order of their names matters."""
    roles = [role for role in stream.holders.values() if role is not _DVR_BACKUP]
    return len(set(roles)) < len(roles)


class Reported:
    """What the online streamers report, by stream. Each part is worked out once for one set of machines."""

    def __init__(self, machines: Mapping[str, Machine]) -> None:
        self.machines = machines
        self.indexed = False  # every report is

    @cached_property
    def complaints(self) -> Mapping[str, list[str]]:
        """The streamers that give an error or a warning."""
        found: dict[str, list[str]] = {}
        for streamer, machine in self.machines.items():
            for stream in machine.reports.troubled if machine.reports and machine.online else ():
                found.setdefault(stream, []).append(streamer)
        self.indexed = True
        return found

    @cached_property
    def viewers(self) -> Counter[str]:
        viewers: Counter[str] = Counter()
        for machine in self.machines.values():
            if machine.reports and machine.online and (watched := machine.reports.viewers):
                viewers.update(watched)
        return viewers


class Assessor:
    """Assesses streams by the reports of one moment. The planner may change between two calls."""

    def __init__(self, planner: Planner, layouts: Mapping[str, bytes], reported: Reported, now: float) -> None:
        self._planner, self._layouts, self._machines, self._now = planner, layouts, reported.machines, now
        self._complaining = reported.complaints
        self._standings: dict[str, _Standing] = {}

    def likeness(self, stream: StreamState) -> Likeness | None:
        """Return a value that is equal for streams which are assessed alike, or None for one that is like no other.

        It holds all that `assess`, `standby` and `condition_of` read, but for the names of the streamers after the
        first member. So their answers may be shared if they name no other. It is several times quicker than they are.
        """
        name, settings = stream.name, stream.settings
        if name in self._complaining:
            return None
        dvr, layout, blocked = settings.dvr, None, self._planner.state.waiting.blocked
        copies = dvr and (dvr.backups, stream.wanted(_DVR_RECORD))
        parts: list[object] = ["", settings.disabled, stream.ingests, settings.standby, copies]
        for role in stream.possible_roles:
            parts.append(name in blocked[role])
        for streamer, role in stream.holders.items():
            standing, reports, machine = self._standings.get(streamer) or self._standing(streamer)
            if (report := reports.get(name)) is not None and report.role is not role:
                return None
            if report is not None and report.live:
                parts += role, standing, _LIVE
                continue
            layout = layout or self._layout(name)
            if layout.handovers or (machine is not None and machine.config_error):
                return None
            if role is INGEST:
                parts[0] = streamer
            if report is not None or machine is None:
                parts += role, standing, _NO_VIDEO
            else:
                parts += role, standing, _OVERDUE if self._is_overdue(layout, streamer, machine) else _AWAITED
        if len(stream.holders) > 1 and _holds_twice(stream):
            return None
        return tuple(parts)

    def _standing(self, streamer: str) -> _Standing:
        machine = self._machines.get(streamer)
        reports = machine.reports if machine and machine.online else None
        facts = machine and (machine.status.connection, reports is None, bool(machine.status.archive_disks))
        expected = machine if machine and machine.online and (machine.config_error or reports) else None
        found = self._standings[streamer] = facts, reports.by_stream if reports else {}, expected
        return found

    def follows_holders(self, stream: StreamState) -> bool:
        """Tell whether its health stays as it is until the stream, its layout or a holder of a counted role changes."""
        name, holders = stream.name, stream.holders
        if any(streamer not in holders for streamer in self._complaining.get(name, ())):
            return False
        if all(self._has_video(name, *holder) for holder in holders.items()):
            return True
        return not self._layout(name).handovers and not any(
            self._standing(holder[0])[2] and not (self._report(name, *holder) or self._error(name, *holder))
            for holder in holders.items()
        )

    def ingest_entry(self, stream: StreamState) -> StreamStatus | None:
        """Return `Health.entry` of a stream that has a likeness, and whose ingest has video."""
        for streamer, role in stream.holders.items():
            if role is INGEST and (reports := self._machines[streamer].reports):
                return reports.entry(reports.by_stream[stream.name])
        return None

    def assess(self, name: str) -> Health | None:
        """Return the stream's health, or None if there is no such stream."""
        stream = self._planner.state.streams.get(name)
        if stream is None:
            return None
        if stream.settings.disabled:
            return Health(pb.HEALTH_STATE_DISABLED, "it is disabled")
        if not stream.ingests:
            return Health(pb.HEALTH_STATE_IDLE, "it has no source")
        if not stream.has_ingest():
            return Health(pb.HEALTH_STATE_OFF_AIR, "no streamer can take it")
        holders = self._holders(stream)
        ingest = holders[0][0]
        standing_in = self._standing_in(name, holders) if stream.settings.standby else None
        machine = self._machines.get(ingest)
        if machine and machine.status.connection is Connection.OFFLINE and not standing_in:
            return Health(pb.HEALTH_STATE_OFF_AIR, f"{ingest} is offline, and no other streamer can take it", ingest)

        failures = tuple(Failure(*holder, error) for holder in holders if (error := self._error(name, *holder)))
        if name in self._planner.state.waiting.blocked[Role.DVR_RECORD]:
            failures += (Failure("", Role.DVR_RECORD, _without_recorder(machine)),)
        state, detail = self._state(stream, holders[1:] if standing_in else holders, failures)
        if standing_in:
            detail = f"{standing_in[0]} stands in for {ingest}" + (f"; {detail}" if detail else "")
        feeding = standing_in or (ingest, INGEST)
        entry = self._entry(name, *feeding) if self._has_video(name, *feeding) else None
        warners = tuple(self._warners(name, holders)) if name in self._complaining else ()
        return Health(state, detail, ingest, entry, failures, warners)

    def _standing_in(self, name: str, holders: list[tuple[str, Role]]) -> tuple[str, Role] | None:
        """Return the standby, if it has video while the ingest has none."""
        if self._has_video(name, *holders[0]):
            return None
        return next((h for h in holders if h[1] is Role.STANDBY and self._has_video(name, *h)), None)

    def standby(self, name: str) -> Standby | None:
        """Return whether the stream's standby is ready, or None if it calls for none."""
        stream = self._planner.state.streams.get(name)
        if stream is None or not (stream.settings.standby and stream.ingests):
            return None
        holders = {role: streamer for streamer, role in self._holders(stream)}
        streamer, ingest = holders.get(Role.STANDBY, ""), holders.get(INGEST, "")
        if not streamer:
            detail = "no streamer can take it" if ingest else "it is placed once the stream has an ingest"
            return Standby(name, pb.STANDBY_STATE_UNPLACED, "", detail, ingest)
        state, detail = self._standby_state(name, streamer)
        return Standby(name, state, streamer, detail, ingest)

    def _standby_state(self, name: str, streamer: str) -> tuple[pb.StandbyState.ValueType, str]:
        machine = self._machines.get(streamer)
        if machine and machine.status.connection is Connection.OFFLINE:
            return pb.STANDBY_STATE_OFFLINE, f"{streamer} is offline"
        if machine is None or not machine.online:
            return pb.STANDBY_STATE_OFFLINE, f"the signal of {streamer} is lost"
        if error := self._error(name, streamer, Role.STANDBY):
            return pb.STANDBY_STATE_FAILING, f"it fails on {streamer}: {error}"
        if machine.reports is None:
            return pb.STANDBY_STATE_STARTING, f"{streamer} does not say what it runs"
        if (report := self._report(name, streamer, Role.STANDBY)) is None:
            return pb.STANDBY_STATE_STARTING, f"{streamer} has not applied it yet"
        if not report.live:
            return pb.STANDBY_STATE_STARTING, f"{streamer} has no video yet"
        return pb.STANDBY_STATE_READY, ""

    def _holders(self, stream: StreamState) -> list[tuple[str, Role]]:
        """Return the counted roles, ingest first, and the other roles that complain.

        While a role is handed over and has no video on its new streamer, the old streamer that has stands for it.
        """
        name, roles = stream.name, dict(stream.holders)
        if not all(self._has_video(name, *holder) for holder in roles.items()):
            for move in self._layout(name).handovers:
                old, new = move.from_streamer, move.to_streamer
                role = INGEST if move.role == ROLE_INGEST else roles.get(new)
                if role and self._has_video(name, old, role) and not self._has_video(name, new, role):
                    roles.pop(new, None)
                    roles[old] = role
        if complaining := self._complaining.get(name):
            layout = self._planner.layout_of(name)
            # A cleanup looks after old recordings, and says nothing of how the stream is doing.
            others = {streamer: layout[streamer] for streamer in complaining if streamer in layout}
            roles = {s: role for s, role in others.items() if role not in (*COUNTED_ROLES, Role.DVR_CLEANUP)} | roles
        return sorted(roles.items(), key=lambda holder: (_ORDER[holder[1]], holder[0]))

    def _state(
        self, stream: StreamState, holders: list[tuple[str, Role]], failures: tuple[Failure, ...]
    ) -> tuple[pb.HealthState.ValueType, str]:
        if failures:
            streamer, role, error = failures[0]
            return pb.HEALTH_STATE_FAILING, f"{role} on {streamer}: {error}" if streamer else error
        # A backup or a standby is a spare: the stream is live without it, and its lack is an unmet demand.
        for streamer, role in holders:
            if role is INGEST or role is Role.DVR_RECORD:
                machine, report = self._machines.get(streamer), self._report(stream.name, streamer, role)
                if machine is None or not machine.online:
                    return pb.HEALTH_STATE_UNKNOWN, f"the signal of {streamer} is lost"
                if machine.reports is None:
                    return pb.HEALTH_STATE_UNKNOWN, f"{streamer} does not say what it runs"
                if report is None:
                    return pb.HEALTH_STATE_STARTING, f"{streamer} has not applied it yet"
                if not report.live:
                    return pb.HEALTH_STATE_STARTING, f"{streamer} has no video yet"
        return pb.HEALTH_STATE_LIVE, ""

    def _error(self, name: str, streamer: str, role: Role) -> str:
        """Return what is wrong with a role: its streamer's own words, or that the streamer does not apply it."""
        if report := self._report(name, streamer, role):
            return report.error
        machine = self._machines.get(streamer)
        if machine is None or not machine.online or role not in COUNTED_ROLES:
            return ""
        if machine.config_error:
            return f"the config is not applied: {machine.config_error}"
        if machine.reports and self._is_overdue(self._layout(name), streamer, machine):
            return "the config is not applied: look at the agent's log, and at the free space of its --data folder"
        return ""

    def _is_overdue(self, layout: StreamLayout, streamer: str, machine: Machine) -> bool:
        """Tell whether a role that the machine leaves out of its reports should have been in them by now."""
        if not (machine.reports and machine.reports.complete):
            return False
        latest = self._now - bounds.MAX_APPLY_SECONDS
        for each in layout.assignments:
            if each.streamer == streamer and each.assign_time.seconds >= latest:
                return False
        return machine.connection_change_time < latest

    def _warners(self, name: str, holders: list[tuple[str, Role]]) -> Iterator[tuple[str, Role, StreamStatus]]:
        for streamer, role in holders:
            if (entry := self._entry(name, streamer, role)) and entry.warnings:
                yield streamer, role, entry

    def _has_video(self, name: str, streamer: str, role: Role) -> bool:
        report = self._report(name, streamer, role)
        return report is not None and report.has_video

    def _entry(self, name: str, streamer: str, role: Role) -> StreamStatus | None:
        report = self._report(name, streamer, role)
        return reports.entry(report) if report and (reports := self._machines[streamer].reports) else None

    def _report(self, name: str, streamer: str, role: Role) -> Report | None:
        machine = self._machines.get(streamer)
        report = machine.reports.by_stream.get(name) if machine and machine.online and machine.reports else None
        # A promoted standby serves the stream before it has applied its new role.
        promoted = report and role is INGEST and report.role is Role.STANDBY and report.has_video
        return report if report and (report.role is role or promoted) else None

    def _layout(self, name: str) -> StreamLayout:
        return StreamLayout.FromString(self._layouts.get(name, b""))

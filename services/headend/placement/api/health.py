"""Decides each stream's state. The API, the commands, the console and the metrics all show what `assess` gives. Pure.

The state starts from the settings and the layout, and a report counts only for a role that an online streamer holds.
So a stream that was deleted, disabled or moved is never live on the word of a machine that has fallen behind.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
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


def viewers_by_stream(machines: Mapping[str, Machine]) -> Counter[str]:
    """Add up the viewers that the online streamers report."""
    viewers: Counter[str] = Counter()
    for machine in machines.values():
        if machine.online and machine.reports:
            viewers.update(machine.reports.viewers)
    return viewers


class Assessor:
    """Assesses streams by the reports of one moment. The planner may change between two calls."""

    def __init__(
        self, planner: Planner, layouts: Mapping[str, bytes], machines: Mapping[str, Machine], now: float
    ) -> None:
        self._planner, self._layouts, self._machines, self._now = planner, layouts, machines, now
        self._complaining: defaultdict[str, list[str]] = defaultdict(list)  # the streamers, by stream
        for streamer, machine in machines.items():
            for stream in machine.reports.troubled if machine.online and machine.reports else ():
                self._complaining[stream].append(streamer)

    def suspects(self) -> Iterator[list[str]]:
        """Yield lists among which are all streams with a failure or a warning, without assessing every stream."""
        yield [*self._complaining, *self._planner.state.waiting.blocked[Role.DVR_RECORD]]
        for name, streamer in list(self._planner.state.streamers.items()):
            if (machine := self._machines.get(name)) and machine.online:
                applied = machine.reports.roles if machine.reports else {}
                if machine.reports or machine.config_error:
                    yield [stream for stream, role in streamer.held.items() if applied.get(stream) is not role]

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
        if machine.reports and machine.reports.complete:
            assigned = (
                each.assign_time.seconds for each in self._layout(name).assignments if each.streamer == streamer
            )
            if self._now - max(machine.connection_change_time, *assigned, 0) > bounds.MAX_APPLY_SECONDS:
                return "the config is not applied: look at the agent's log, and at the free space of its --data folder"
        return ""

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

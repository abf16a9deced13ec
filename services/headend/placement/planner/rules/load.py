"""Projects a streamer's load, and decides whether it may take one more counted role."""

from collections.abc import Mapping
from functools import lru_cache
from math import inf
from typing import Final, NamedTuple

from headend.model.labels import parse_labels
from headend.model.layout import Cause, Reason, Role
from headend.model.roles import PROMOTED_FROM
from headend.model.streamer import Connection, Kind, Status, Streamer
from headend.placement.planner.rules.demands import CPU_UNITS_PER_PERCENT, INGEST, STANDBY, StreamState
from headend.placement.planner.rules.fit import NodeClass, fit_failure

_ROUNDING: Final = 1e-6
# What the traffic of a streamer with no network limit is a share of.
_NOMINAL_KBPS: Final = 1_000_000
_KBIT_PER_GB: Final = 8_000_000


class Room(NamedTuple):
    """Describes the costliest role that a streamer would take: kbit/s, kbit/s if the role writes, and CPU units."""

    kbps: float
    writing_kbps: float
    cpu: float

    def kbps_for(self, writes: bool) -> float:
        return self.writing_kbps if writes else self.kbps


NO_ROOM: Final = Room(-inf, -inf, -inf)

_labels: Final = lru_cache(maxsize=1024)(parse_labels)  # streamers share them, and equal objects compare at once


def node_class_of(settings: Streamer, status: Status) -> NodeClass:
    abilities = status.gpus > 0, status.archive_disks > 0, status.knows_standby
    return NodeClass(settings.namespace, settings.kind, settings.approved, _labels(settings.labels), *abilities)


class StreamerState:
    """Holds a streamer's settings and status, its projected load and its predicted fill.

    Measurements lag behind decisions, so the projection is the measured load, plus the cost of the roles held, less the
    cost of the roles that ran during the measurement. `held` maps each stream to its counted role. It is the layout's
    own map, and not a copy.
    """

    def __init__(self, settings: Streamer, status: Status, held: dict[str, Role]) -> None:
        self.name = settings.name
        self.held = held
        self.flapping = False
        self.running: Mapping[str, Role] = {}
        # The cost of `held` less the cost of `running`: what the measurement does not show yet.
        self.unmeasured_kbps = 0
        self.unmeasured_cpu = 0
        self.fill_kbit = 0  # bitrate times retention, over the roles that write
        self.update(settings, status)

    def update(self, settings: Streamer, status: Status) -> None:
        limits, connection = settings.limits, status.connection
        self.settings = settings
        self.status = status
        self.zone = settings.zone
        self.node_class = node_class_of(settings, status)
        self.online = connection is Connection.ONLINE
        self.offline = connection is Connection.OFFLINE
        self.frozen = connection is Connection.SIGNAL_LOST and settings.approved and settings.kind is not Kind.EDGE
        self.connection_reason = None if self.online else Reason.OFFLINE if self.offline else Reason.SIGNAL_LOST
        self.closed_reason = self.connection_reason or (
            Reason.CORDONED if settings.cordoned or settings.draining else None
        )
        self.slots = inf if limits.streams is None else limits.streams
        self.cannot_write = status.archive_failing
        self.archive_full = status.dvr_percent >= limits.dvr_percent or self.cannot_write
        # A streamer that does not report the size of its disks has no prediction, and is never taken for full.
        self.archive_kbit = status.archive_gb * _KBIT_PER_GB or inf
        self.fill_limit_kbit = self.archive_kbit * ((limits.dvr_percent + _ROUNDING) / 100)
        self._kbps_limit = inf if limits.network_kbps is None else limits.network_kbps + _ROUNDING
        self._kbps_scale = _NOMINAL_KBPS if limits.network_kbps is None else max(limits.network_kbps, 1)
        self._measured_cpu_room = (limits.cpu_percent + _ROUNDING - status.cpu_percent) * CPU_UNITS_PER_PERCENT
        self.shift(0, 0)
        self.shift_fill(0)

    def shift(self, kbps: int, cpu: int) -> None:
        """Adds a cost to the projected load. A negative cost lowers it."""
        self.unmeasured_kbps += kbps
        self.unmeasured_cpu += cpu
        network = self.status.network_kbps + self.unmeasured_kbps
        cpu_percent = self.status.cpu_percent + self.unmeasured_cpu / CPU_UNITS_PER_PERCENT
        self.kbps_room: float = self._kbps_limit - network
        self.cpu_room: float = self._measured_cpu_room - self.unmeasured_cpu
        self.load: float = cpu_percent / 100 + network / self._kbps_scale

    def shift_fill(self, kbit: int) -> None:
        """Adds to the predicted fill. A negative size lowers it."""
        self.fill_kbit += kbit
        self.fill_room: float = self.fill_limit_kbit - self.fill_kbit
        self.archive_load: float = max(self.status.dvr_percent / 100, self.fill_kbit / self.archive_kbit)

    def weight(self, kbps: int, cpu: int) -> float:
        """Returns what a role of this cost adds to `load`."""
        return cpu / CPU_UNITS_PER_PERCENT / 100 + kbps / self._kbps_scale

    def room(self) -> Room:
        if self.closed_reason or len(self.held) >= self.slots:
            return NO_ROOM
        return Room(self.kbps_room, -inf if self.archive_full else self.kbps_room, self.cpu_room)

    def closed_to(self, writes: bool) -> Reason | None:
        """Returns why the streamer takes no new role, however small, that does or does not write."""
        return self.closed_reason or (Reason.CANNOT_WRITE if writes and self.cannot_write else None)

    def refuses(self, kbps: float, writes: bool, slots: int = 1) -> Reason | None:
        """Returns why the streamer takes no new work of this size, even work that fits, or None if it does."""
        if self.closed_reason:
            return self.closed_reason
        if writes and self.cannot_write:
            return Reason.CANNOT_WRITE
        if len(self.held) + slots > self.slots:
            return Reason.STREAM_LIMIT
        if kbps > self.kbps_room:
            return Reason.NETWORK_LIMIT
        if writes and self.archive_full:
            return Reason.DVR_LIMIT
        return None


def cause_to_leave(stream: StreamState, role: Role, streamer: StreamerState) -> Cause | None:
    """Returns why a role that the streamer holds does not fill its demand, and so moves as soon as there is a place."""
    if streamer.offline:
        return Cause.STREAMER_OFFLINE
    if streamer.cannot_write and streamer.online and stream.constraints[role].writes:
        return Cause.CANNOT_WRITE
    return None


def refusal(stream: StreamState, role: Role, streamer: StreamerState) -> Reason | None:
    """Returns why the streamer cannot take this counted role now, by promotion or otherwise, or None if it can."""
    constraints = stream.constraints[role]
    if reason := fit_failure(constraints, streamer.node_class):
        return reason
    held, kbps = stream.holders.get(streamer.name), stream.cost(role)[0]
    if held is None:
        return streamer.refuses(kbps, constraints.writes)
    if held is STANDBY and role is INGEST:
        return _standby_refusal(streamer, constraints.writes)
    if reason := streamer.closed_to(constraints.writes):
        return reason
    if held in PROMOTED_FROM[role]:
        return streamer.refuses(kbps - stream.cost(held)[0], writes=False, slots=0)
    return Reason.ALREADY_ASSIGNED


def _standby_refusal(streamer: StreamerState, writes: bool) -> Reason | None:
    """Returns why a standby that fits cannot become the ingest. It runs already, so it is not new work."""
    if streamer.connection_reason:
        return streamer.connection_reason
    if writes and streamer.cannot_write:
        return Reason.CANNOT_WRITE
    return Reason.STREAM_LIMIT if len(streamer.held) > streamer.slots else None


def promotion_overloads(stream: StreamState, standby: StreamerState) -> bool:
    """Tells whether the traffic that the ingest has beyond the standby's would pass the streamer's network limit."""
    return stream.ingest_kbps - stream.cost(STANDBY)[0] > max(standby.kbps_room, 0)

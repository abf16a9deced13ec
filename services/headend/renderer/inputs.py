"""Reduces a streamer, and a stream's layout, to the few values on which configs and locations depend."""

from collections.abc import Collection
from functools import cached_property, lru_cache
from sys import intern
from typing import NamedTuple

from headend.model import streamer as model
from headend.model.stream import PUSH_NEEDS_CONVERSION
from headend.model.unreadable import LostDisk
from headend.renderer.addresses import PeerAddress, PublicAddress, ViewAddress, addresses_of
from headend.v1.layout_pb2 import (
    ROLE_DVR_BACKUP,
    ROLE_DVR_CLEANUP,
    ROLE_DVR_RECORD,
    ROLE_EDGE,
    ROLE_INGEST,
    ROLE_STANDBY,
    Role,
    StreamLayout,
)
from headend.v1.streamer_pb2 import (
    CONNECTION_ONLINE,
    KIND_DVR,
    KIND_EDGE,
    STREAM_STATE_FAILING,
    STREAM_STATE_LIVE,
    Streamer,
    StreamerStatus,
    StreamStatus,
)
from headend.wire.health import has_video, is_complete
from headend.wire.streamers import status_from_proto, streamer_from_proto
from headend.wire.unreadable import lost_disks

_NO_NAMES: frozenset[str] = frozenset()
_DEFAULTS = model.Streamer("")


class MachineSettings(NamedTuple):
    """Holds the settings of a machine that entries depend on. A change renders again all but its edge roles."""

    address: PeerAddress = PeerAddress()
    namespace: str = ""
    cleanup_approve_nanos: int = 0
    create_nanos: int = 0
    draining: bool = False
    dvr_percent: float = 0.0  # its limit
    has_disks: bool = False
    hls_url: str = ""  # for peers
    knows_standby: bool = False


class ViewerLoad(NamedTuple):
    """Holds what a machine last reported of the load by which viewers are spread."""

    viewers: int = 0
    network_kbps: float = 0.0
    cpu_percent: float = 0.0


class StreamReports(NamedTuple):
    """Holds what a machine reports of its streams, each serialized."""

    given: bool
    by_name: dict[str, bytes]

    def of(self, name: str) -> StreamStatus | None:
        return StreamStatus.FromString(entry) if (entry := self.by_name.get(name)) else None


class Details:
    """Holds what only some calls need to know of a machine. It is kept serialized, since most are replaced unread."""

    def __init__(self, streamer: Streamer | None = None) -> None:
        self._serialized = streamer.SerializeToString() if streamer else b""

    @cached_property
    def streamer(self) -> model.Streamer:
        return streamer_from_proto(Streamer.FromString(self._serialized))

    @cached_property
    def status(self) -> model.Status:
        """The status without its lists."""
        status = Streamer.FromString(self._serialized).status
        return status_from_proto(
            StreamerStatus(connection=status.connection, hardware=status.hardware, endpoints=status.endpoints)
        )

    @cached_property
    def reports(self) -> StreamReports:
        status = Streamer.FromString(self._serialized).status
        entries = {intern(entry.name): entry.SerializeToString() for entry in status.streams.entries}
        return StreamReports(status.HasField("streams"), entries)


class Machine(NamedTuple):
    """Holds what the renderer knows of one streamer."""

    settings: MachineSettings = MachineSettings()
    dvr_namespace: str | None = None  # set for an approved DVR streamer
    archives: frozenset[str] = frozenset()
    recording: frozenset[str] = frozenset()  # the streams that it is known to write, as a recorder or a backup
    # No config depends on the rest.
    public: PublicAddress = PublicAddress()
    online: bool = False
    failing: frozenset[str] = frozenset()  # for an edge alone
    # The streams that it is known to serve to viewers. None if it may serve others that it is assigned too.
    applied: frozenset[str] | None = None
    converting: frozenset[str] = frozenset()  # the streams that it remuxes, or would if they were pushed to `NAME/_in`
    takes_archives: bool = False  # it is open to new work, and has room on an archive disk
    view: ViewAddress = ViewAddress()
    load: ViewerLoad = ViewerLoad()
    lost_disks: tuple[LostDisk, ...] = ()  # what they hold is not among `archives` for long
    details: Details = Details()

    @property
    def streamer(self) -> model.Streamer:
        return self.details.streamer

    @property
    def labels(self) -> tuple[str, ...]:
        return self.details.streamer.labels

    @property
    def status(self) -> model.Status:
        return self.details.status

    @property
    def reports(self) -> StreamReports:
        return self.details.reports

    def may_hold(self, name: str) -> bool:
        """Tells whether it reports an archive of that name, or cannot read a disk on which there may be one."""
        return name in self.archives or any(disk.may_hold(name) for disk in self.lost_disks)


UNKNOWN_MACHINE = Machine()


class Holder(NamedTuple):
    """Names a streamer and the role, other than edge, that it runs for a stream."""

    streamer: str
    role: Role.ValueType
    assign_nanos: int  # for a cleanup alone; 0 when unknown


class Layout(NamedTuple):
    """Holds the roles to run for one stream. A streamer that is handing one over keeps it, in place of any other.

    Edges are kept apart, because they all get the same entry and no other entry mentions them.
    """

    holders: tuple[Holder, ...] = ()
    edges: tuple[str, ...] = ()
    ingest: str = ""  # the holder from which the others pull
    leaving: tuple[str, ...] = ()  # the holders that are handing over
    standby: str = ""  # the holder to which they turn when that falls silent

    def has_holders_of(self, other: "Layout") -> bool:
        """Tells whether the two give every role the same entry, though perhaps to other edges."""
        return self.holders == other.holders and self.ingest == other.ingest and self.standby == other.standby


EMPTY_LAYOUT = Layout()


def machine_of(streamer: Streamer) -> Machine:
    status, limits, kind = streamer.status, streamer.limits, streamer.kind
    hardware, load, entries = status.hardware, status.load, status.streams.entries[:]  # each access makes a wrapper
    peer, hls_url, public, view = addresses_of(streamer)
    approved = streamer.approved if streamer.HasField("approved") else _DEFAULTS.approved
    limit = limits.dvr_percent if limits.HasField("dvr_percent") else _DEFAULTS.limits.dvr_percent
    archives, online = _names(status.archives.names[:]), status.connection == CONNECTION_ONLINE
    complete = status.HasField("streams") and is_complete(status.streams)
    failing = [entry for entry in entries if entry.state == STREAM_STATE_FAILING] if kind == KIND_EDGE else ()
    is_open = approved and kind != KIND_EDGE and not (streamer.cordoned or streamer.draining)
    writable = bool(hardware.archive_disks) and not hardware.archive_failing
    return Machine(
        MachineSettings(
            peer,
            streamer.namespace,
            streamer.cleanup_approve_time.ToNanoseconds() if streamer.HasField("cleanup_approve_time") else 0,
            streamer.create_time.ToNanoseconds(),
            streamer.draining,
            limit,
            hardware.archive_disks > 0,
            hls_url,
            hardware.knows_standby,
        ),
        streamer.namespace if approved and kind == KIND_DVR else None,
        archives,
        _recording(entries, archives, complete) if online else _NO_NAMES,
        public,
        online,
        _names([entry.name for entry in failing if not has_video(entry)]),
        _applied(entries, kind == KIND_EDGE, complete, bool(status.config_error)),
        _names([entry.name for entry in entries if _needs_conversion(entry)]),
        is_open and writable and load.dvr_percent < limit,
        view,
        ViewerLoad(status.viewers, load.network_kbps, load.cpu_percent),
        lost_disks(hardware) if hardware.disk_problems else (),
        Details(streamer),
    )


def _names(names: Collection[str]) -> frozenset[str]:
    """Returns the names as a set that shares their text. The empty set is shared too, since most sets are empty."""
    return frozenset(map(intern, names)) if names else _NO_NAMES


def _recording(entries: list[StreamStatus], archives: frozenset[str], complete: bool) -> frozenset[str]:
    """Returns the streams that an online machine writes as a recorder or a backup.

    Where its reports leave streams out, having their archives is the best evidence that there is.
    """
    names = {entry.name for entry in entries if _writes_copy(entry)}
    if not complete:
        names |= archives - {entry.name for entry in entries}
    return _names(names)


def _writes_copy(entry: StreamStatus) -> bool:
    """An agent that reports no `media` calls a pull live before its first keyframe, and has a bitrate 5 s later."""
    if entry.role not in (ROLE_DVR_RECORD, ROLE_DVR_BACKUP) or entry.state != STREAM_STATE_LIVE:
        return False
    return entry.HasField("media") or entry.bitrate_kbps > 0 or not entry.ingest


def _needs_conversion(entry: StreamStatus) -> bool:
    return entry.processing.remuxed or any(warning.code == PUSH_NEEDS_CONVERSION for warning in entry.warnings)


def _applied(entries: list[StreamStatus], edge: bool, complete: bool, config_fails: bool) -> frozenset[str] | None:
    """An edge leaves out the streams that nobody watches, so its list is relied on only while its config fails."""
    if not config_fails and (edge or not complete):
        return None
    roles = (ROLE_EDGE,) if edge else (ROLE_INGEST, ROLE_STANDBY)
    return _names([entry.name for entry in entries if entry.role in roles])


def layout_of(message: StreamLayout) -> Layout:
    holders, edges, ingest, standby = [], [], "", ""
    for assignment in message.assignments[:]:
        role = assignment.role
        if role == ROLE_EDGE:
            edges.append(assignment.streamer)
            continue
        since = assignment.assign_time.ToNanoseconds() if role == ROLE_DVR_CLEANUP else 0
        holders.append(holder := _shared_holder(assignment.streamer, role, since))
        if role == ROLE_INGEST:
            ingest = ingest or holder.streamer
        elif role == ROLE_STANDBY:
            standby = standby or holder.streamer
    for holder in holders if edges else ():
        while holder.streamer in edges:  # placement gives a streamer one role, and a config has room for one
            edges.remove(holder.streamer)
    layout = Layout(tuple(holders), _shared_edges(*edges) if edges else (), ingest, (), standby)
    return _handing_over(layout, message) if message.handovers else layout


@lru_cache(maxsize=32_768)
def _shared_holder(streamer: str, role: Role.ValueType, assign_nanos: int) -> Holder:
    """Returns a cached holder, so that a streamer's role takes no memory in each of its streams."""
    return Holder(intern(streamer), role, assign_nanos)


@lru_cache(maxsize=1_024)
def _shared_edges(*edges: str) -> tuple[str, ...]:
    return tuple(map(intern, dict.fromkeys(edges)))


def _handing_over(assigned: Layout, message: StreamLayout) -> Layout:
    """Returns the assigned layout with the old side of each handover added.

    Once a handover turns, its old side is neither `ingest` nor `standby`, which is what tells the others to leave it.
    """
    leaving = {handover.from_streamer: handover.role for handover in message.handovers}
    holders = [holder for holder in assigned.holders if holder.streamer not in leaving]
    holders += [Holder(streamer, role, 0) for streamer, role in leaving.items()]

    def relied_on(role: Role.ValueType, otherwise: str) -> str:
        return next((m.from_streamer for m in message.handovers if m.role == role and not m.turning), otherwise)

    return Layout(
        tuple(sorted(holders)),
        tuple(edge for edge in assigned.edges if edge not in leaving),
        relied_on(ROLE_INGEST, assigned.ingest),
        tuple(leaving),
        relied_on(ROLE_STANDBY, "" if assigned.standby in leaving else assigned.standby),
    )

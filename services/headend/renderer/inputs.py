"""Reduces a streamer, and a stream's layout, to the few values on which configs and locations depend."""

from collections.abc import Iterable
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
    StreamStatuses,
)
from headend.wire.health import has_video, is_complete
from headend.wire.streamers import status_from_proto, streamer_from_proto
from headend.wire.unreadable import lost_disks

_NO_NAMES: frozenset[str] = frozenset()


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


class StreamReports:
    """Holds what a machine reports of its streams. It is kept serialized, since most lists are replaced unread."""

    def __init__(self, statuses: StreamStatuses | None = None) -> None:
        self.given = statuses is not None
        self._serialized = statuses.SerializeToString() if statuses else b""

    def of(self, name: str) -> StreamStatus | None:
        return StreamStatus.FromString(entry) if (entry := self._by_name.get(name)) else None

    @cached_property
    def _by_name(self) -> dict[str, bytes]:
        entries, self._serialized = StreamStatuses.FromString(self._serialized).entries, b""
        return {intern(entry.name): entry.SerializeToString() for entry in entries}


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
    labels: tuple[str, ...] = ()
    takes_archives: bool = False  # it is open to new work, and has room on an archive disk
    # To say why it serves no archive. The status lacks the lists.
    streamer: model.Streamer = model.Streamer("")
    status: model.Status = model.Status()
    view: ViewAddress = ViewAddress()
    load: ViewerLoad = ViewerLoad()
    reports: StreamReports = StreamReports()
    lost_disks: tuple[LostDisk, ...] = ()  # what they hold is not among `archives` for long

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


EMPTY_LAYOUT = Layout()


def machine_of(streamer: Streamer) -> Machine:
    status = streamer.status
    hardware, load = status.hardware, status.load  # each access would make a new wrapper
    settings, (peer, hls_url, public, view) = streamer_from_proto(streamer), addresses_of(streamer)
    approved, limit = settings.approved, settings.limits.dvr_percent
    served = status.streams.entries if streamer.kind == KIND_EDGE else ()
    is_open = approved and streamer.kind != KIND_EDGE and not (streamer.cordoned or streamer.draining)
    writable = bool(hardware.archive_disks) and not hardware.archive_failing
    return Machine(
        MachineSettings(
            peer,
            streamer.namespace,
            streamer.cleanup_approve_time.ToNanoseconds(),
            streamer.create_time.ToNanoseconds(),
            draining=streamer.draining,
            dvr_percent=limit,
            has_disks=hardware.archive_disks > 0,
            hls_url=hls_url,
            knows_standby=hardware.knows_standby,
        ),
        streamer.namespace if approved and streamer.kind == KIND_DVR else None,
        _names(status.archives.names),
        _recording(status),
        public,
        status.connection == CONNECTION_ONLINE,
        _names(entry.name for entry in served if entry.state == STREAM_STATE_FAILING and not has_video(entry)),
        _applied(streamer),
        _names(entry.name for entry in status.streams.entries if _needs_conversion(entry)),
        streamer=settings,
        status=status_from_proto(
            StreamerStatus(connection=status.connection, hardware=hardware, endpoints=status.endpoints)
        ),
        labels=settings.labels,
        view=view,
        load=ViewerLoad(status.viewers, load.network_kbps, load.cpu_percent),
        reports=StreamReports(status.streams if status.HasField("streams") else None),
        takes_archives=is_open and writable and load.dvr_percent < limit,
        lost_disks=lost_disks(hardware),
    )


def _names(names: Iterable[str]) -> frozenset[str]:
    """Returns the names as a set that shares their text. The empty set is shared too, since most sets are empty."""
    return frozenset(map(intern, names)) or _NO_NAMES


def _recording(status: StreamerStatus) -> frozenset[str]:
    """Returns the streams that a machine writes as a recorder or a backup.

    Where its reports leave streams out, having their archives is the best evidence that there is.
    """
    if status.connection != CONNECTION_ONLINE:
        return _NO_NAMES
    entries = status.streams.entries
    names = {entry.name for entry in entries if _writes_copy(entry)}
    if not (status.HasField("streams") and is_complete(status.streams)):
        names |= set(status.archives.names) - {entry.name for entry in entries}
    return _names(names)


def _writes_copy(entry: StreamStatus) -> bool:
    """An agent that reports no `media` calls a pull live before its first keyframe, and has a bitrate 5 s later."""
    if entry.role not in (ROLE_DVR_RECORD, ROLE_DVR_BACKUP) or entry.state != STREAM_STATE_LIVE:
        return False
    return entry.HasField("media") or entry.bitrate_kbps > 0 or not entry.ingest


def _needs_conversion(entry: StreamStatus) -> bool:
    return entry.processing.remuxed or any(warning.code == PUSH_NEEDS_CONVERSION for warning in entry.warnings)


def _applied(streamer: Streamer) -> frozenset[str] | None:
    """An edge leaves out the streams that nobody watches, so its list is relied on only while its config fails."""
    status, edge = streamer.status, streamer.kind == KIND_EDGE
    if not status.config_error and (edge or not status.HasField("streams") or not is_complete(status.streams)):
        return None
    roles = (ROLE_EDGE,) if edge else (ROLE_INGEST, ROLE_STANDBY)
    return _names(entry.name for entry in status.streams.entries if entry.role in roles)


def layout_of(message: StreamLayout) -> Layout:
    holders, edges = [], []
    for assignment in message.assignments[:]:
        role = assignment.role
        if role == ROLE_EDGE:
            edges.append(assignment.streamer)
        else:
            since = assignment.assign_time.ToNanoseconds() if role == ROLE_DVR_CLEANUP else 0
            holders.append((assignment.streamer, role, since))
    layout = _shared(tuple(holders), tuple(edges))
    return _handing_over(layout, message) if message.handovers else layout


@lru_cache(maxsize=8192)
def _shared(holders: tuple[tuple[str, Role.ValueType, int], ...], edges: tuple[str, ...]) -> Layout:
    """Returns a cached layout. Most streams lie on the same machines as some other, and then cost no memory here."""
    return Layout(
        tuple(Holder(intern(name), role, since) for name, role, since in holders),
        tuple(map(intern, edges)),
        next((name for name, role, _ in holders if role == ROLE_INGEST), ""),
        standby=next((name for name, role, _ in holders if role == ROLE_STANDBY), ""),
    )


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

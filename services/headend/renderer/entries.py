"""What each role of one stream is told.

An entry is a serialized `StreamConfig`, framed as an element of `streams`, so a response is a concatenation of entries.
The settings may be ahead of the layout. A role that they no longer support then gets no entry, which stops it and
deletes nothing.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache

from headend.model.roles import COPY_ROLES, REMNANT_ROLES
from headend.model.stream import PUBLISH_SOURCE, Dvr
from headend.renderer.inputs import UNKNOWN_MACHINE, Holder, Layout, Machine, MachineSettings
from headend.renderer.keys import Keys, Purpose
from headend.v1.events_pb2 import StreamRecord
from headend.v1.layout_pb2 import ROLE_DVR_CLEANUP, ROLE_DVR_PARTS, ROLE_EDGE, ROLE_INGEST, ROLE_STANDBY
from headend.v1.renderer_pb2 import Peer, Retention, StreamConfig, WatchConfigResponse
from headend.v1.stream_pb2 import WHEN_FULL_OVERWRITE, Stream
from headend.wire.layout import ROLE_TO_PROTO

_COPIES = frozenset(ROLE_TO_PROTO[role] for role in COPY_ROLES)
_REMNANTS = frozenset(ROLE_TO_PROTO[role] for role in REMNANT_ROLES)
_PEER = Purpose.PEER  # looking it up on the enum shows in a large render


@dataclass(slots=True)
class RenderContext:
    """Holds what an entry depends on besides its own stream."""

    archive_grace: timedelta
    keys: Keys = field(default_factory=Keys)
    machines: dict[str, Machine] = field(default_factory=dict)
    dvr_namespaces: Collection[str] = ()
    restore_nanos: int = 0  # when the database was found restored, until every cleanup has been approved


def render(name: str, record: StreamRecord | None, layout: Layout, context: RenderContext) -> dict[str, bytes]:
    """Returns each streamer's entry for one stream. `record` is None when the topic holds none."""
    if record is None or record.HasField("delete_time"):
        return _orphaned(name, record, layout, context)
    stream, machines = record.stream, context.machines
    records, sources = stream.HasField("dvr"), stream.sources[:]
    viewer_key = context.keys.play_token(stream)
    # Without the cluster's secret nothing could guard a private stream, so it does not run.
    ingest = layout.ingest if sources and (viewer_key or not stream.private) else ""
    wants_standby = stream.standby
    standby = layout.standby if wants_standby and runs_standby(layout.standby, stream, context) else ""
    serving = archive_peers(stream, layout, context) if records else {}
    # The ingest has its key whether or not anybody pulls, so that a puller coming or going does not disturb it.
    peer_key = context.keys.of(_PEER, name) if ingest else ""

    entries = {}
    for streamer, role, _ in layout.holders:
        frame = WatchConfigResponse()
        config = frame.streams.add()
        config.name, config.role = name, role  # faster than keyword arguments
        takes_source = role == ROLE_INGEST or (role == ROLE_STANDBY and runs_standby(streamer, stream, context))
        if takes_source and ingest:
            config.sources.extend(sources)
            if stream.HasField("transcode"):
                config.transcode.CopyFrom(stream.transcode)
                for first in stream.transcode.renditions[:1]:  # all that an agent without renditions encodes
                    config.transcode.height, config.transcode.video_kbps = first.height, first.video_kbps
            if stream.HasField("source_options"):
                config.source_options.CopyFrom(stream.source_options)
            if PUBLISH_SOURCE in sources:
                config.publish_key = context.keys.publish_key(stream)
                config.other_publish_keys.extend(context.keys.other_publish_keys(stream))
            if viewer_key:
                config.play_token = viewer_key
            if role == ROLE_STANDBY:
                config.ingest.CopyFrom(_peer(ingest, machines))
                config.record_when_standing_in = records and _writes(streamer, stream, layout, context)
            elif records:
                config.record = _writes(streamer, stream, layout, context)
            config.peer_key = peer_key
        elif role in _COPIES and ingest:
            config.ingest.CopyFrom(_peer(ingest, machines))
            config.record, config.peer_key = records, peer_key
            if standby:
                config.standby.CopyFrom(_peer(standby, machines))
        elif role not in _REMNANTS:
            continue
        if wants_standby and role not in _REMNANTS:
            config.standby_wanted = True
        machine = machines.get(streamer, UNKNOWN_MACHINE)
        holds_archive = not takes_source or streamer in serving or name in machine.archives
        if holds_archive and _may_delete(machine.settings, context):
            _retain(config.retention, record, machine.settings, context.archive_grace)
        if serving and role != ROLE_DVR_CLEANUP:
            if streamer in serving:
                context.keys.serve_archive(config)
            if others := [peer for other, peer in serving.items() if other != streamer]:
                config.archive_peers.extend(others)
        if (serving and config.serve_archive) or (takes_source and (viewer_key or serving)):
            config.link_keys.extend(context.keys.link_keys)
        if machine.settings.draining:
            _offer_remnant(config, context)
        elif records and config.record and stream.dvr.backups and not stands_in(role, stream, context):
            config.healing.max_disk_percent = machine.settings.dvr_percent
        entries[streamer] = frame.SerializeToString()

    if layout.edges and ingest:
        frame = WatchConfigResponse()
        config = frame.streams.add()
        config.name, config.role, config.on_demand = name, ROLE_EDGE, True
        config.play_token, config.peer_key = viewer_key, peer_key
        if viewer_key or serving:  # otherwise there is nothing that a link would open
            config.link_keys.extend(context.keys.link_keys)
        _name_to_edge(config.ingest, ingest, stream, machines)
        if standby:
            _name_to_edge(config.standby, standby, stream, machines)
        if wants_standby:
            config.standby_wanted = True
        if serving:
            config.archive_peers.extend(serving.values())
            config.archive_key = context.keys.of(Purpose.ARCHIVE, name)
        entries.update(dict.fromkeys(layout.edges, frame.SerializeToString()))
    return entries


def render_unreadable(name: str, layout: Layout) -> dict[str, bytes]:
    """Returns the entries of a stream whose record cannot be read.

    Placement treats its archives as orphans. They get no deadline, so that nothing is deleted.
    """
    entry = _framed(StreamConfig(name=name, role=ROLE_DVR_CLEANUP))
    return {holder.streamer: entry for holder in _cleanups(layout)}


def runs_standby(streamer: str, stream: Stream, context: RenderContext) -> bool:
    """Tells whether a holder of the standby role is told to run it.

    The layout may be behind an edit, or behind the report of an agent that was downgraded.
    """
    return stream.standby and context.machines.get(streamer, UNKNOWN_MACHINE).settings.knows_standby


def archive_peers(stream: Stream, layout: Layout, context: RenderContext) -> dict[str, Peer]:
    """Returns the machines from which the stream's timeline is read. There are none unless it records.

    A standby that may write is among them beforehand, since it may stand in while the control plane is down.
    """
    peers = {}
    runs = bool(layout.ingest and stream.sources)
    for streamer, role, _ in layout.holders if stream.HasField("dvr") else ():
        machine = context.machines.get(streamer, UNKNOWN_MACHINE)
        if role == ROLE_INGEST or (role == ROLE_STANDBY and runs_standby(streamer, stream, context)):
            serves = runs and (stream.name in machine.archives or _writes(streamer, stream, layout, context))
        else:
            serves = role == ROLE_DVR_PARTS or (runs and role in _COPIES)
        if serves:
            peers[streamer] = _shared_peer(streamer, *machine.settings.address)
    return peers


def stands_in(role: int, stream: Stream, context: RenderContext) -> bool:
    """Tells whether a role writes only while no recorder does, as whenever the source is down. It keeps no copy."""
    return role == ROLE_INGEST and stream.namespace in context.dvr_namespaces


def _writes(ingest: str, stream: Stream, layout: Layout, context: RenderContext) -> bool:
    """Tells whether the ingest writes the archive itself, or a standby in its place, for a stream that records.

    Where there are DVR streamers, it does so until a recorder or a backup reports that it writes, so the two overlap.
    """
    if stream.namespace not in context.dvr_namespaces:
        return True
    machines = context.machines
    return machines.get(ingest, UNKNOWN_MACHINE).settings.has_disks and not any(
        role in _COPIES and stream.name in machines.get(streamer, UNKNOWN_MACHINE).recording
        for streamer, role, _ in layout.holders
    )


def _orphaned(name: str, record: StreamRecord | None, layout: Layout, context: RenderContext) -> dict[str, bytes]:
    """Returns the cleanup entries of a stream that is deleted or unknown, with the time to delete its archive."""
    deleted = record.delete_time.ToNanoseconds() if record else 0
    entries = {}
    for holder in _cleanups(layout):
        config = StreamConfig(name=name, role=ROLE_DVR_CLEANUP)
        settings = context.machines.get(holder.streamer, UNKNOWN_MACHINE).settings
        if (since := max(deleted, holder.assign_nanos)) and _may_delete(settings, context):
            _set_deadline(config.retention, since, settings, context.archive_grace)
            config.retention.unaccounted = record is None and settings.cleanup_approve_nanos <= since
        if settings.draining:
            _offer_remnant(config, context)
        entries[holder.streamer] = _framed(config)
    return entries


def _offer_remnant(config: StreamConfig, context: RenderContext) -> None:
    """Has a draining streamer serve even an archive that is in no timeline, so that others can take it over."""
    if config.role in _REMNANTS:
        context.keys.serve_archive(config)


def _may_delete(settings: MachineSettings, context: RenderContext) -> bool:
    """Tells whether the machine may delete recordings. After a restore, that waits for an operator's approval.

    A restored database may remember a shorter retention, or not know a stream at all.
    """
    return not context.restore_nanos or settings.cleanup_approve_nanos > context.restore_nanos


def _retain(retention: Retention, record: StreamRecord, settings: MachineSettings, grace: timedelta) -> None:
    """Sets the maximum age of a stream that records, or the time to delete the archive of one that has stopped."""
    if record.stream.HasField("dvr"):
        max_age = record.stream.dvr.retention
        if max_age.seconds > 0 or max_age.nanos > 0:
            retention.max_age.CopyFrom(max_age)
        else:  # never 0, which would delete everything
            retention.max_age.FromTimedelta(Dvr().retention)
        for earlier in record.earlier_retentions:  # a shortened retention waits until inventory ends its grace period
            if earlier.retention.ToMicroseconds() > retention.max_age.ToMicroseconds():
                retention.max_age.CopyFrom(earlier.retention)
        if record.stream.dvr.when_full == WHEN_FULL_OVERWRITE:
            retention.overwrite, retention.priority = True, record.stream.priority
    elif record.HasField("recording_stop_time"):
        _set_deadline(retention, record.recording_stop_time.ToNanoseconds(), settings, grace)


def _set_deadline(retention: Retention, since_nanos: int, settings: MachineSettings, grace: timedelta) -> None:
    # A grace period must not run out during the hold after a restore, or while the restore had dropped the machine.
    since_nanos = max(since_nanos, settings.cleanup_approve_nanos, settings.create_nanos)
    deadline = retention.delete_time
    deadline.seconds, deadline.nanos = divmod(since_nanos + grace // timedelta(microseconds=1) * 1_000, 10**9)


def _cleanups(layout: Layout) -> list[Holder]:
    return [holder for holder in layout.holders if holder.role == ROLE_DVR_CLEANUP]


def _peer(streamer: str, machines: Mapping[str, Machine]) -> Peer:
    url, rtsp_url, _ = machines.get(streamer, UNKNOWN_MACHINE).settings.address
    return _shared_peer(streamer, url, rtsp_url, "")


def _name_to_edge(peer: Peer, streamer: str, stream: Stream, machines: Mapping[str, Machine]) -> None:
    settings = machines.get(streamer, UNKNOWN_MACHINE).settings
    peer.CopyFrom(_shared_peer(streamer, *settings.address))
    if stream.HasField("transcode") and stream.transcode.renditions:
        peer.hls_url = settings.hls_url


@lru_cache(maxsize=8192)
def _shared_peer(streamer: str, url: str, rtsp_url: str, archive_url: str) -> Peer:
    """Returns a cached message. Copy it, and never change it."""
    return Peer(streamer=streamer, url=url, rtsp_url=rtsp_url, archive_url=archive_url)


def _framed(config: StreamConfig) -> bytes:
    """Serializes a config as one element of a response's `streams`."""
    return WatchConfigResponse(streams=[config]).SerializeToString()

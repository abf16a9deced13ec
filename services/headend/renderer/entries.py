"""What each role of one stream is told.

An entry is a serialized `StreamConfig`, framed as an element of `streams`, so a response is a concatenation of entries.
The settings may be ahead of the layout. A role that they no longer support then gets no entry, which stops it and
deletes nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache

from google.protobuf.duration_pb2 import Duration

from headend.model.roles import COPY_ROLES, REMNANT_ROLES
from headend.model.stream import PUBLISH_SOURCE, Dvr
from headend.renderer import fields
from headend.renderer.inputs import UNKNOWN_MACHINE, Holder, Layout, Machine, MachineSettings
from headend.renderer.keys import Keys, Purpose
from headend.v1.events_pb2 import StreamRecord
from headend.v1.keys_pb2 import StreamKeyVersions
from headend.v1.layout_pb2 import ROLE_DVR_CLEANUP, ROLE_DVR_PARTS, ROLE_EDGE, ROLE_INGEST, ROLE_STANDBY
from headend.v1.renderer_pb2 import Healing, Peer, Retention, StreamConfig, WatchConfigResponse
from headend.v1.stream_pb2 import WHEN_FULL_OVERWRITE, Stream, Transcode
from headend.wire.layout import ROLE_TO_PROTO

_COPIES = frozenset(ROLE_TO_PROTO[role] for role in COPY_ROLES)
_REMNANTS = frozenset(ROLE_TO_PROTO[role] for role in REMNANT_ROLES)
_PEER, _ARCHIVE = Purpose.PEER, Purpose.ARCHIVE  # looking them up on the enum shows in a large render

EDGES = "/edges"  # stands for all of a stream's edges, which get the same entry. No streamer can have this name.


@dataclass(slots=True)
class RenderContext:
    """Holds what an entry depends on besides its own stream."""

    archive_grace: timedelta
    keys: Keys = field(default_factory=Keys)
    machines: dict[str, Machine] = field(default_factory=dict)
    dvr_namespaces: Collection[str] = ()
    restore_nanos: int = 0  # when the database was found restored, until every cleanup has been approved


def render(
    name: str,
    record: StreamRecord | None,
    layout: Layout,
    context: RenderContext,
    holders: Sequence[Holder] | None = None,
    for_edges: bool = False,
) -> dict[str, bytes]:
    """Returns the entries of one stream for `holders`, by default all, and perhaps that for `EDGES`.

    `record` is None when the topic holds none. The fields are serialized one by one, and joined in the order of their
    numbers. A variable that holds one is empty if the field is absent.
    """
    holders = layout.holders if holders is None else holders
    if record is None or record.HasField("delete_time"):
        return _orphaned(name, record, holders, context)
    stream, machines, keys, versions = record.stream, context.machines, context.keys, record.key_versions
    text, urls, records, wants_standby = name.encode(), stream.sources[:], stream.HasField("dvr"), stream.standby
    named, viewer_key = fields.NAME[len(text)] + text, b""
    if stream.play_token or stream.private:
        viewer_key = fields.PLAY_TOKEN.of(stream.play_token.encode() or keys.derive(Purpose.PLAY, text, versions.first))
        if not viewer_key:  # without the cluster's secret nothing could guard a private stream, so it does not run
            urls = []
    feed = layout.ingest if urls else ""
    spare = layout.standby if wants_standby and runs_standby(layout.standby, stream, context) else ""
    serving = _serving(stream, layout, context) if records else {}
    archive_keys = _archive_keys(text, versions, keys) if serving else None
    ageing = _ageing(record) if records else b""
    # The ingest has its key whether or not anybody pulls, so that a puller coming or going does not disturb it.
    key = keys.derive(_PEER, text, versions.first) if feed else b""
    pulling_key = fields.PEER_KEY[len(key)] + key

    entries = {}
    for streamer, role, _ in holders:
        # `head` grows by the fields up to `record`, `tokens` has those from `play_token`, `tail` those from `standby`.
        head, tokens, source_options, tail, other_publish_keys = named, b"", b"", b"", b""
        takes_source = role == ROLE_INGEST or (role == ROLE_STANDBY and runs_standby(streamer, stream, context))
        writes = False
        if takes_source and feed:
            head, tokens = head + fields.ROLES[role], viewer_key
            for url in urls:
                head += fields.SOURCE.of(url.encode())
            if stream.HasField("transcode"):
                head += _transcode(stream.transcode)
            if stream.HasField("source_options"):
                source_options = fields.SOURCE_OPTIONS.of(stream.source_options.SerializeToString())
            if PUBLISH_SOURCE in urls:
                own = stream.publish_key.encode()
                key, *others = [own] if own else keys.accepted(Purpose.PUBLISH, text, versions)
                tokens += fields.PUBLISH_KEY.of(key)
                other_publish_keys = fields.OTHER_PUBLISH_KEY.of_all(others)
            tokens += pulling_key
            writes = records and _writes(streamer, stream, layout, context)
            if wants_standby:
                tail = fields.STANDBY_WANTED
            if role == ROLE_STANDBY:
                head += _peer(feed, machines).ingest
                tail, writes = tail + fields.RECORD_WHEN_STANDING_IN * writes, False
        elif role in _COPIES and feed:
            head, tokens, writes = head + fields.ROLES[role] + _peer(feed, machines).ingest, pulling_key, records
            if wants_standby:
                tail = (_peer(spare, machines).standby if spare else b"") + fields.STANDBY_WANTED
        elif role in _REMNANTS:
            head += fields.ROLES[role]
        else:
            continue

        machine = machines.get(streamer, UNKNOWN_MACHINE)
        archive = archive_key = healing = other_archive_keys = b""
        takes_links = takes_source and bool(viewer_key or serving)
        if serving or not takes_source or name in machine.archives:  # or else there is no archive to describe
            settings, serves = machine.settings, streamer in serving
            if (serves or not takes_source or name in machine.archives) and _may_delete(settings, context):
                archive = ageing or _deadline(record, settings, context.archive_grace)
            if role == ROLE_DVR_CLEANUP:
                serves = False
            else:
                for other, peer in serving.items():
                    if other != streamer:
                        archive += peer.archive_peer
            if serves or _offers_remnant(role, settings):
                archive += fields.SERVE_ARCHIVE
                archive_key, other_archive_keys = archive_keys or _archive_keys(text, versions, keys)
                takes_links |= serves
            if writes and not settings.draining and stream.dvr.backups and not stands_in(role, stream, context):
                healing = _healing(settings.dvr_percent)
        entry = b"".join(
            (
                head,
                fields.RECORD if writes else b"",
                archive,  # `retention`, `archive_peers` and `serve_archive`
                tokens,
                archive_key,
                source_options,
                healing,
                _link_keys(keys.link_keys) if takes_links else b"",
                tail,
                other_archive_keys,
                other_publish_keys,
            )
        )
        entries[streamer] = fields.ENTRY[len(entry)] + entry

    if for_edges and feed:
        with_hls = stream.HasField("transcode") and bool(stream.transcode.renditions)
        entry = named + fields.ROLES[ROLE_EDGE] + _peer(feed, machines).ingest_of_edge[with_hls] + fields.ON_DEMAND
        for peer in serving.values():
            entry += peer.archive_peer
        entry += viewer_key + pulling_key + (archive_keys[0] if archive_keys else b"")
        if viewer_key or serving:  # otherwise there is nothing that a link would open
            entry += _link_keys(keys.link_keys)
        if wants_standby:
            entry += (_peer(spare, machines).standby_of_edge[with_hls] if spare else b"") + fields.STANDBY_WANTED
        entries[EDGES] = fields.ENTRY[len(entry)] + entry
    return entries


def render_unreadable(name: str, holders: Sequence[Holder]) -> dict[str, bytes]:
    """Returns the entries of a stream whose record cannot be read.

    Placement treats its archives as orphans. They get no deadline, so that nothing is deleted.
    """
    entry = _framed(StreamConfig(name=name, role=ROLE_DVR_CLEANUP))
    return {holder.streamer: entry for holder in _cleanups(holders)}


def runs_standby(streamer: str, stream: Stream, context: RenderContext) -> bool:
    """Tells whether a holder of the standby role is told to run it.

    The layout may be behind an edit, or behind the report of an agent that was downgraded.
    """
    return stream.standby and context.machines.get(streamer, UNKNOWN_MACHINE).settings.knows_standby


def archive_peers(stream: Stream, layout: Layout, context: RenderContext) -> dict[str, Peer]:
    """Returns the machines from which the stream's timeline is read. There are none unless it records."""
    serving = _serving(stream, layout, context) if stream.HasField("dvr") else {}
    return {streamer: Peer.FromString(peer.message) for streamer, peer in serving.items()}


def _serving(stream: Stream, layout: Layout, context: RenderContext) -> dict[str, fields.PeerFields]:
    """Returns the machines from which the timeline of a stream that records is read.

    A standby that may write is among them beforehand, since it may stand in while the control plane is down.
    """
    peers = {}
    runs = bool(layout.ingest and stream.sources)
    for streamer, role, _ in layout.holders:
        machine = context.machines.get(streamer, UNKNOWN_MACHINE)
        if role == ROLE_INGEST or (role == ROLE_STANDBY and runs_standby(streamer, stream, context)):
            serves = runs and (stream.name in machine.archives or _writes(streamer, stream, layout, context))
        else:
            serves = role == ROLE_DVR_PARTS or (runs and role in _COPIES)
        if serves:
            peers[streamer] = fields.peer_fields(streamer, machine.settings.address, machine.settings.hls_url)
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
    machines, name = context.machines, stream.name
    if not machines.get(ingest, UNKNOWN_MACHINE).settings.has_disks:
        return False
    for streamer, role, _ in layout.holders:
        if role in _COPIES and name in machines.get(streamer, UNKNOWN_MACHINE).recording:
            return False
    return True


def _orphaned(
    name: str, record: StreamRecord | None, holders: Sequence[Holder], context: RenderContext
) -> dict[str, bytes]:
    """Returns the cleanup entries of a stream that is deleted or unknown, with the time to delete its archive."""
    deleted = record.delete_time.ToNanoseconds() if record else 0
    entries = {}
    for holder in _cleanups(holders):
        config = StreamConfig(name=name, role=ROLE_DVR_CLEANUP)
        settings = context.machines.get(holder.streamer, UNKNOWN_MACHINE).settings
        if (since := max(deleted, holder.assign_nanos)) and _may_delete(settings, context):
            _set_deadline(config.retention, since, settings, context.archive_grace)
            config.retention.unaccounted = record is None and settings.cleanup_approve_nanos <= since
        if _offers_remnant(holder.role, settings):
            context.keys.serve_archive(config)
        entries[holder.streamer] = _framed(config)
    return entries


def _offers_remnant(role: int, settings: MachineSettings) -> bool:
    """A draining streamer serves even an archive that is in no timeline, so that others can take it over."""
    return settings.draining and role in _REMNANTS


def _may_delete(settings: MachineSettings, context: RenderContext) -> bool:
    """Tells whether the machine may delete recordings. After a restore, that waits for an operator's approval.

    A restored database may remember a shorter retention, or not know a stream at all.
    """
    return not context.restore_nanos or settings.cleanup_approve_nanos > context.restore_nanos


def _ageing(record: StreamRecord) -> bytes:
    """Returns the retention of a stream that records."""
    dvr = record.stream.dvr
    max_age = dvr.retention
    if max_age.seconds <= 0 and max_age.nanos <= 0:  # never 0, which would delete everything
        max_age = Duration()
        max_age.FromTimedelta(Dvr().retention)
    for earlier in record.earlier_retentions[:]:  # a shortened retention waits until inventory ends its grace period
        if earlier.retention.ToMicroseconds() > max_age.ToMicroseconds():
            max_age = earlier.retention
    overwrite = dvr.when_full == WHEN_FULL_OVERWRITE
    return _max_age(max_age.seconds, max_age.nanos, overwrite, record.stream.priority if overwrite else 0)


@lru_cache(maxsize=1_024)
def _max_age(seconds: int, nanos: int, overwrite: bool, priority: int) -> bytes:
    retention = Retention(max_age=Duration(seconds=seconds, nanos=nanos), overwrite=overwrite, priority=priority)
    return fields.RETENTION.of(retention.SerializeToString())


def _deadline(record: StreamRecord, settings: MachineSettings, grace: timedelta) -> bytes:
    """Returns the retention of a stream that does not record: the time to delete its archive, if that is known."""
    if not record.HasField("recording_stop_time"):
        return b""
    _set_deadline(retention := Retention(), record.recording_stop_time.ToNanoseconds(), settings, grace)
    return fields.RETENTION.of(retention.SerializeToString())


def _set_deadline(retention: Retention, since_nanos: int, settings: MachineSettings, grace: timedelta) -> None:
    # A grace period must not run out during the hold after a restore, or while the restore had dropped the machine.
    since_nanos = max(since_nanos, settings.cleanup_approve_nanos, settings.create_nanos)
    deadline = retention.delete_time
    deadline.seconds, deadline.nanos = divmod(since_nanos + grace // timedelta(microseconds=1) * 1_000, 10**9)


def _cleanups(holders: Sequence[Holder]) -> list[Holder]:
    return [holder for holder in holders if holder.role == ROLE_DVR_CLEANUP]


def _transcode(wanted: Transcode) -> bytes:
    transcode = Transcode()
    transcode.CopyFrom(wanted)
    for first in wanted.renditions[:1]:  # all that an agent without renditions encodes
        transcode.height, transcode.video_kbps = first.height, first.video_kbps
    return fields.TRANSCODE.of(transcode.SerializeToString())


@lru_cache(maxsize=128)
def _healing(max_disk_percent: float) -> bytes:
    return fields.HEALING.of(Healing(max_disk_percent=max_disk_percent).SerializeToString())


@lru_cache(maxsize=1)
def _link_keys(keys: tuple[bytes, ...]) -> bytes:
    return fields.LINK_KEY.of_all(keys)


def _archive_keys(name: bytes, versions: StreamKeyVersions, keys: Keys) -> tuple[bytes, bytes]:
    """Returns the fields `archive_key` and `other_archive_keys`."""
    key, *others = keys.accepted(_ARCHIVE, name, versions)
    return fields.ARCHIVE_KEY.of(key), fields.OTHER_ARCHIVE_KEY.of_all(others) if others else b""


def _peer(streamer: str, machines: Mapping[str, Machine]) -> fields.PeerFields:
    settings = machines.get(streamer, UNKNOWN_MACHINE).settings
    return fields.peer_fields(streamer, settings.address, settings.hls_url)


def _framed(config: StreamConfig) -> bytes:
    """Serializes a config as one element of a response's `streams`."""
    return WatchConfigResponse(streams=[config]).SerializeToString()

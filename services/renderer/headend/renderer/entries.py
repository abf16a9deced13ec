"""What each role of one stream is told.

An entry is a serialized `StreamConfig`, framed as an element of `streams`, so a response is a concatenation of entries.
The settings may be ahead of the layout. A role that they no longer support then gets no entry, which stops it and
deletes nothing.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from headend.model.stream import Dvr
from headend.renderer.facts import UNLISTED, Holder, Layout, Machine
from headend.v1.events_pb2 import StreamRecord
from headend.v1.layout_pb2 import (
    ROLE_DVR_BACKUP,
    ROLE_DVR_CLEANUP,
    ROLE_DVR_PARTS,
    ROLE_DVR_RECORD,
    ROLE_EDGE,
    ROLE_INGEST,
)
from headend.v1.renderer_pb2 import Peer, Retention, StreamConfig, WatchConfigResponse

_RECORDERS = (ROLE_DVR_RECORD, ROLE_DVR_BACKUP)


@dataclass(slots=True)
class Surroundings:
    """What an entry depends on besides its own stream."""

    archive_grace: timedelta
    machines: dict[str, Machine] = field(default_factory=dict)
    dvr_namespaces: Collection[str] = ()
    # From a start with the settings ahead until placement catches up: a DVR streamer may have no recording yet.
    unplanned: bool = False


def render(name: str, record: StreamRecord | None, layout: Layout, around: Surroundings) -> dict[str, bytes]:
    """Each streamer's entry for one stream. `record` is None when the topic holds none."""
    if record is None or record.HasField("delete_time"):
        return _orphaned(name, record, layout, around.archive_grace)
    stream, machines = record.stream, around.machines
    records, sources = stream.HasField("dvr"), stream.sources[:]
    ingest = layout.ingest if sources else ""
    holds = name in machines.get(ingest, UNLISTED).archives
    writes = records and (
        stream.namespace not in around.dvr_namespaces
        or (around.unplanned and holds and all(holder.role != ROLE_DVR_RECORD for holder in layout.holders))
    )
    serving = _serving(layout, ingest, writes or holds, machines) if records else {}

    entries = {}
    for streamer, role, _ in layout.holders:
        frame = WatchConfigResponse()
        config = frame.streams.add()
        config.name, config.role = name, role  # faster than keyword arguments
        if streamer == ingest:
            config.sources.extend(sources)
            if stream.HasField("transcode"):
                config.transcode.CopyFrom(stream.transcode)
            config.play_token = stream.play_token
            config.record = writes
        elif role in _RECORDERS and ingest:
            config.ingest.CopyFrom(_peer(ingest, machines))
            config.record = records
        elif role not in (ROLE_DVR_PARTS, ROLE_DVR_CLEANUP):
            continue
        if role != ROLE_INGEST or writes or holds:
            _retain(config.retention, record, around.archive_grace)
        if serving and role != ROLE_DVR_CLEANUP:
            config.serve_archive = streamer in serving
            config.archive_peers.extend(peer for other, peer in serving.items() if other != streamer)
        entries[streamer] = frame.SerializeToString()

    if layout.edges and ingest:
        edge = StreamConfig(
            name=name,
            role=ROLE_EDGE,
            ingest=_peer(ingest, machines),
            on_demand=True,
            archive_peers=serving.values(),
            play_token=stream.play_token,
        )
        entries.update(dict.fromkeys(layout.edges, _framed(edge)))
    return entries


def render_unreadable(name: str, layout: Layout) -> dict[str, bytes]:
    """Placement takes the archives of a stream that it cannot read for orphans. They are kept, with no deadline."""
    entry = _framed(StreamConfig(name=name, role=ROLE_DVR_CLEANUP))
    return {holder.streamer: entry for holder in _cleanups(layout)}


def _orphaned(name: str, record: StreamRecord | None, layout: Layout, grace: timedelta) -> dict[str, bytes]:
    deleted = record.delete_time.ToNanoseconds() if record else 0
    entries = {}
    for holder in _cleanups(layout):
        config = StreamConfig(name=name, role=ROLE_DVR_CLEANUP)
        if since := max(deleted, holder.assign_nanos):
            _set_deadline(config.retention, since, grace)
        entries[holder.streamer] = _framed(config)
    return entries


def _serving(layout: Layout, ingest: str, ingest_serves: bool, machines: Mapping[str, Machine]) -> dict[str, Peer]:
    """The machines from which the timeline of a stream that records is read."""
    return {
        streamer: _peer(streamer, machines)
        for streamer, role, _ in layout.holders
        if role == ROLE_DVR_PARTS or (role in _RECORDERS and ingest) or (streamer == ingest and ingest_serves)
    }


def _retain(retention: Retention, record: StreamRecord, grace: timedelta) -> None:
    if record.stream.HasField("dvr"):
        max_age = record.stream.dvr.retention
        if max_age.seconds > 0 or max_age.nanos > 0:
            retention.max_age.CopyFrom(max_age)
        else:  # never 0, which would delete everything
            retention.max_age.FromTimedelta(Dvr().retention)
    elif record.HasField("recording_stop_time"):
        _set_deadline(retention, record.recording_stop_time.ToNanoseconds(), grace)


def _set_deadline(retention: Retention, since_nanos: int, grace: timedelta) -> None:
    deadline = retention.delete_time
    deadline.seconds, deadline.nanos = divmod(since_nanos + grace // timedelta(microseconds=1) * 1_000, 10**9)


def _cleanups(layout: Layout) -> list[Holder]:
    return [holder for holder in layout.holders if holder.role == ROLE_DVR_CLEANUP]


def _peer(streamer: str, machines: Mapping[str, Machine]) -> Peer:
    return Peer(streamer=streamer, url=machines.get(streamer, UNLISTED).url)


def _framed(config: StreamConfig) -> bytes:
    return WatchConfigResponse(streams=[config]).SerializeToString()

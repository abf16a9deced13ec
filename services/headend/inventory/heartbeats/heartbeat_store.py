"""The transactions behind liveness: storing reports and heartbeats, and finding the streamers that are overdue."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import grpc
from sqlalchemy import Connection as Sql
from sqlalchemy import bindparam, func, select

from headend.audit.records import new_record
from headend.inventory.heartbeats.cached_streamer import CachedStreamer
from headend.inventory.heartbeats.duplicate_detection import Admission, admit
from headend.inventory.heartbeats.liveness import LastReport, Timeouts
from headend.inventory.heartbeats.status import LISTS, has_lists, is_significant, merge_reports, next_status
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.restores import detect_restore
from headend.inventory.storage.store import AnyRow, Write
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.tables import STREAMER
from headend.model.streamer import Connection
from headend.rpc.refusal import RefusalError, exhausted, unavailable
from headend.v1.audit_pb2 import Actor
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.streamer_pb2 import Streamer, StreamerStatus
from headend.wire.streamers import CONNECTION_TO_PROTO

MAX_UNAPPROVED = 10_000

_Listed = TypeVar("_Listed", StreamerStatus, ReportStatusRequest)

_columns = STREAMER.c
_CONNECTIONS = {connection.value: connection for connection in Connection}
_REPORT_TIME = func.coalesce(_columns.report_time, 0.0)
_IS_PUNCTUAL = (_columns.connection == Connection.ONLINE.value) & (bindparam("due") < _REPORT_TIME)
COUNT_PUNCTUAL = select(func.count()).where(_IS_PUNCTUAL, _columns.approved)
SELECT_OVERDUE = select(_columns.name, _columns.connection, _REPORT_TIME, _columns.approved).where(
    ~_IS_PUNCTUAL, _columns.connection != Connection.OFFLINE.value
)
SELECT_REVISIONS = select(_columns.name, _columns.record_revision)
SELECT_NAMED = select(STREAMER).where(_columns.name.in_(bindparam("names", expanding=True)))
_HEARTBEAT = ("name", "report_time", "latest", "record_revision")  # column1 to column4
# Another replica may have stored a later report, or other lists: `latest` must go on naming the lists that are stored.
UPDATE_HEARTBEATS = """
    UPDATE inventory_streamer
    SET report_time = column2, latest = CASE WHEN record_revision = column4 THEN column3 ELSE latest END
    FROM {given} WHERE name = column1 AND (report_time IS NULL OR report_time < column2)
"""


class ReceivedReport(NamedTuple):
    """A report and the time at which it arrived."""

    time: float
    report: ReportStatusRequest


def store_reports(
    write: Write, reports: Sequence[ReceivedReport], timeouts: Timeouts
) -> list[CachedStreamer | RefusalError]:
    """Store reports that may be significant, in order. Return for each its new cache entry, or why it was refused."""
    names = dict.fromkeys(heard.report.streamer for heard in reports if _is_ours(write, heard.report))
    rows = {row.name: row for row in write.rows(STREAMER, names)}
    approved = [heard.report for heard in reports if (row := rows.get(heard.report.streamer)) and row.approved]
    detect_restore(write, (report.config_revision for report in approved if _is_ours(write, report)))
    if newcomers := [name for name in names if name not in rows]:
        waiting = write.sql.execute(select(func.count()).where(~_columns.approved)).scalar_one()
        admitted = newcomers[: max(0, MAX_UNAPPROVED - waiting)]
        STREAMERS.put(write, [STREAMERS.draft(Streamer(name=name, approved=False)) for name in admitted])
        rows |= {row.name: row for row in write.rows(STREAMER, admitted)}
        for name in admitted:
            write.audit(new_record(Actor(name=name, role="streamer"), "streamer.announce"), [], [name])

    entries = {name: _StreamerUpdate(row) for name, row in rows.items()}
    outcomes: list[CachedStreamer | RefusalError] = []
    for heard in reports:
        if not _is_ours(write, heard.report):
            message = f"this streamer belongs to the cluster {heard.report.cluster_id}, not {write.cluster.cluster_id}"
            outcomes.append(RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message))
        elif entry := entries.get(heard.report.streamer):
            outcomes.append(entry.take(heard, write.now, timeouts))
        else:
            message = f"{MAX_UNAPPROVED:,} streamers already wait for approval: approve or delete some"
            outcomes.append(exhausted(message))
    significant = [entry for entry in entries.values() if entry.is_significant]
    for entry in significant:
        entry.known.record_revision, entry.known.published = write.revision, _without_lists(entry.status)
    write.update(STREAMER, {name: entry.heartbeat() for name, entry in entries.items()})
    STREAMERS.publish(write, [(entry.row, entry.status) for entry in significant])
    return outcomes


def _is_ours(write: Write, report: ReportStatusRequest) -> bool:
    return report.cluster_id in ("", write.cluster.cluster_id)


class _StreamerUpdate:
    """Merges the reports of one transaction into one streamer's row."""

    def __init__(self, row: AnyRow) -> None:
        self.row, self.status = row, StreamerStatus.FromString(row.status)
        self.known = _cached(row, self.status)
        self.is_significant = False
        self._report_time: float | None = row.report_time

    def take(self, heard: ReceivedReport, now: float, timeouts: Timeouts) -> CachedStreamer | RefusalError:
        (time, report), known = heard, self.known
        if now - time >= timeouts.offline_after and time < self.status.connection_change_time.ToMilliseconds() / 1000:
            # It waited in a paused replica, and would bring a dead machine back online.
            return unavailable("this report waited too long to be stored")
        before = self.status.instance_id, self.status.rival.SerializeToString()
        admission = admit(self.status, report.instance_id, time, timeouts)
        self.is_significant |= before != (self.status.instance_id, self.status.rival.SerializeToString())
        if admission is Admission.DUPLICATE:
            message = f"another process already reports as {report.streamer!r}: stop one, or give it its own name"
            return RefusalError(grpc.StatusCode.ALREADY_EXISTS, message)
        self._report_time = max(time, self._report_time or 0)
        if admission is Admission.UNCONFIRMED:
            return known
        lists_version = report.lists_version if has_lists(report) else known.latest.lists_version
        known.latest = _without_lists(merge_reports(known.latest, report))
        known.latest.lists_version = lists_version
        if is_significant(self.status, report, known.limits):
            self.is_significant, self.status = True, next_status(self.status, known.latest, report)
            # Placement takes a new time beside a load for a new measurement.
            if report.HasField("load") or not self.status.HasField("load"):
                self.status.report_time.CopyFrom(timestamp(time))
        return known

    def heartbeat(self) -> dict[str, object]:
        """Return the columns that every report updates, significant or not."""
        return {"report_time": self._report_time, "latest": self.known.latest.SerializeToString()}


def store_heartbeats(write: Write, heartbeats: Sequence[tuple[str, float, bytes, int]]) -> None:
    """Store heartbeats. Each is a name, its arrival time, its `latest`, and the `record_revision` that it builds on."""
    if heartbeats:
        write.execute_given(
            UPDATE_HEARTBEATS, STREAMER, dict(zip(_HEARTBEAT, zip(*heartbeats, strict=True), strict=True))
        )


def find_overdue(write: Write, due: float) -> tuple[list[LastReport], int]:
    """Return the streamers that may need a new connection state, and the number of approved ones that are on time.

    A streamer is on time if it is online and has reported after `due`. Offline streamers are in neither.
    """
    rows = write.sql.execute(SELECT_OVERDUE, {"due": due}).all()
    last_reports = [LastReport(name, _CONNECTIONS[state], time, approved) for name, state, time, approved in rows]
    return last_reports, write.sql.execute(COUNT_PUNCTUAL, {"due": due}).scalar_one() if last_reports else 0


def store_connections(write: Write, connections: Mapping[str, Connection]) -> None:
    """Store and publish the connection states that a sweep changed."""
    statuses = []
    for row in write.rows(STREAMER, connections):
        status = StreamerStatus.FromString(row.status)
        status.connection = CONNECTION_TO_PROTO[connections[row.name]]
        if connections[row.name] is not Connection.ONLINE:
            status.viewers = 0
        status.ClearField("silence_start_time")
        if connections[row.name] is Connection.SIGNAL_LOST and row.report_time is not None:
            status.silence_start_time.CopyFrom(timestamp(row.report_time))
        if connections[row.name] is Connection.OFFLINE:
            status.report_time.CopyFrom(timestamp(row.report_time))
        statuses.append((row, status))
    STREAMERS.publish(write, statuses)


def read_revisions(sql: Sql) -> dict[str, int]:
    """Return the `record_revision` of every streamer."""
    return {row[0]: row[1] for row in sql.execute(SELECT_REVISIONS).all()}


def read_cached(sql: Sql, names: Sequence[str]) -> list[CachedStreamer]:
    """Read fresh cache entries for those of these streamers that exist."""
    rows = sql.execute(SELECT_NAMED, {"names": names}).all()
    return [_cached(row, StreamerStatus.FromString(row.status)) for row in rows]


def _cached(row: AnyRow, published: StreamerStatus) -> CachedStreamer:
    limits, latest = Streamer.FromString(row.settings).limits, ReportStatusRequest.FromString(row.latest)
    return CachedStreamer(row.name, row.record_revision, row.approved, limits, _without_lists(published), latest)


def _without_lists(message: _Listed) -> _Listed:
    """Copy a message without its lists. One that merely had them cleared would keep their memory."""
    whole, small = type(message)(), type(message)()
    whole.CopyFrom(message)
    for name in LISTS:
        whole.ClearField(name)  # type: ignore[arg-type]
    small.CopyFrom(whole)
    return small

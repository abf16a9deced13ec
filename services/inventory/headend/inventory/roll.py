"""The transactions behind liveness: storing reports, and calling the roll to find who has fallen silent."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from sqlalchemy import bindparam, func, or_, select

from headend.inventory.liveness import Pulse
from headend.inventory.shelf import timestamp
from headend.inventory.status import CONNECTION_NUMBERS, LISTS, advanced, combined, has_lists, is_news
from headend.inventory.store import AnyRow, Write
from headend.inventory.streamers import STREAMERS
from headend.inventory.tables import STREAMER
from headend.model.streamer import Connection
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.streamer_pb2 import Limits, Streamer, StreamerStatus

MAX_UNAPPROVED = 10_000

_Listed = TypeVar("_Listed", StreamerStatus, ReportStatusRequest)

_columns = STREAMER.c
_CONNECTIONS = {connection.value: connection for connection in Connection}
_ROLL = select(_columns.name, _columns.connection, _columns.report_time, _columns.approved, _columns.record_revision)
# Another replica may have stored a later report.
_NOTE_HEARTBEAT = STREAMER.update().where(
    _columns.name == bindparam("key"), or_(_columns.report_time.is_(None), _columns.report_time < bindparam("heard"))
)


class Heard(NamedTuple):
    time: float
    report: ReportStatusRequest


@dataclass(slots=True)
class Known:
    """Enough of a streamer to tell, without the database, that a report is a mere heartbeat."""

    record_revision: int
    approved: bool
    limits: Limits
    published: StreamerStatus  # without its lists
    latest: ReportStatusRequest  # without its lists


def store_reports(write: Write, reports: Mapping[str, Heard]) -> dict[str, Known]:
    """Store reports that may be news. A streamer that is missing from the result was turned away."""
    rows = {row.name: row for row in write.rows(STREAMER, reports)}
    if strangers := [name for name in reports if name not in rows]:
        waiting = write.sql.execute(select(func.count()).where(~_columns.approved)).scalar_one()
        admitted = strangers[: max(0, MAX_UNAPPROVED - waiting)]
        STREAMERS.put(write, [STREAMERS.draft(Streamer(name=name, approved=False)) for name in admitted])
        rows |= {row.name: row for row in write.rows(STREAMER, admitted)}
    known, news, heartbeats = {}, [], {}
    for name, row in rows.items():
        time, report = reports[name]
        entry = known[name] = _known(row)
        status, lists_version = StreamerStatus.FromString(row.status), entry.latest.lists_version
        entry.latest = _without_lists(combined(entry.latest, report))
        entry.latest.lists_version = report.lists_version if has_lists(report) else lists_version
        if is_news(status, report, entry.limits):
            status = advanced(status, entry.latest, report)
            # Placement takes a new time beside a load for a new measurement.
            if report.HasField("load") or not status.HasField("load"):
                status.report_time.CopyFrom(timestamp(time))
            news.append((row, status))
            entry.record_revision, entry.published = write.revision, _without_lists(status)
        heartbeats[name] = {"report_time": max(time, row.report_time or 0), "latest": entry.latest.SerializeToString()}
    write.update(STREAMER, heartbeats)
    STREAMERS.publish(write, news)
    return known


def call_roll(
    write: Write,
    heartbeats: Mapping[str, tuple[float, bytes]],
    revisions: Mapping[str, int],
    judge: Callable[[Collection[Pulse]], Mapping[str, Connection]],
) -> dict[str, Known | None]:
    """Store heartbeats, then act on silence. Returns what differs from `revisions`, with None for the deleted."""
    if heartbeats:
        rows = [
            {"key": name, "heard": time, "report_time": time, "latest": latest}
            for name, (time, latest) in heartbeats.items()
        ]
        write.sql.execute(_NOTE_HEARTBEAT, rows)
    roll = write.sql.execute(_ROLL).all()
    verdicts = judge([Pulse(name, _CONNECTIONS[state], time or 0, approved) for name, state, time, approved, _ in roll])
    statuses = []
    for row in write.rows(STREAMER, verdicts):
        status = StreamerStatus.FromString(row.status)
        status.connection = CONNECTION_NUMBERS[verdicts[row.name]]
        if verdicts[row.name] is Connection.OFFLINE:
            status.report_time.CopyFrom(timestamp(row.report_time))
        statuses.append((row, status))
    STREAMERS.publish(write, statuses)

    current = {name: revision for name, _, _, _, revision in roll}
    stale = {name for name, revision in revisions.items() if current.get(name) != revision} | verdicts.keys()
    return dict.fromkeys(stale) | {row.name: _known(row) for row in write.rows(STREAMER, stale)}


def _known(row: AnyRow) -> Known:
    limits, published = Streamer.FromString(row.settings).limits, StreamerStatus.FromString(row.status)
    latest = ReportStatusRequest.FromString(row.latest)
    return Known(row.record_revision, row.approved, limits, _without_lists(published), latest)


def _without_lists(message: _Listed) -> _Listed:
    """A fresh message: one that merely had its lists cleared would keep their memory."""
    return type(message)(**{field.name: value for field, value in message.ListFields() if field.name not in LISTS})

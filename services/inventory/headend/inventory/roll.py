"""The transactions behind liveness: storing reports, and calling the roll to find who has fallen silent."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import grpc
from sqlalchemy import bindparam, case, func, or_, select

from headend.inventory.liveness import Pulse, Timeouts
from headend.inventory.restores import note_restore
from headend.inventory.rivals import Standing, admit, is_contested
from headend.inventory.shelf import timestamp
from headend.inventory.status import CONNECTION_NUMBERS, LISTS, advanced, combined, has_lists, is_news
from headend.inventory.store import AnyRow, Write
from headend.inventory.streamers import STREAMERS
from headend.inventory.tables import STREAMER
from headend.model.streamer import Connection
from headend.rpc.refusal import RefusalError
from headend.v1.inventory_pb2 import ReportStatusRequest
from headend.v1.streamer_pb2 import Limits, Streamer, StreamerStatus

MAX_UNAPPROVED = 10_000

_Listed = TypeVar("_Listed", StreamerStatus, ReportStatusRequest)

_columns = STREAMER.c
_CONNECTIONS = {connection.value: connection for connection in Connection}
_ROLL = select(_columns.name, _columns.connection, _columns.report_time, _columns.approved, _columns.record_revision)
# Another replica may have stored a later report, or other lists: `latest` must go on naming the lists that are stored.
_IS_AS_KNOWN = _columns.record_revision == bindparam("known_revision")
_NOTE_HEARTBEAT = (
    STREAMER.update()
    .where(_columns.name == bindparam("key"))
    .where(or_(_columns.report_time.is_(None), _columns.report_time < bindparam("heard")))
    .values(latest=case((_IS_AS_KNOWN, bindparam("known", type_=_columns.latest.type)), else_=_columns.latest))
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

    def is_from_holder(self, report: ReportStatusRequest) -> bool:
        return report.instance_id in ("", self.published.instance_id) and report.cluster_id in (
            "",
            self.latest.cluster_id,
        )

    def is_heartbeat(self, report: ReportStatusRequest) -> bool:
        return not (
            has_lists(report)
            or is_contested(self.published, report.instance_id)
            or report.cluster_id not in ("", self.latest.cluster_id)
            or is_news(self.published, report, self.limits)
        )


def store_reports(write: Write, reports: Sequence[Heard], timeouts: Timeouts) -> list[Known | RefusalError]:
    """Store reports that may be news, in order, and say for each what is now known or why it was refused."""
    names = dict.fromkeys(heard.report.streamer for heard in reports if _is_ours(write, heard.report))
    rows = {row.name: row for row in write.rows(STREAMER, names)}
    approved = [heard.report for heard in reports if (row := rows.get(heard.report.streamer)) and row.approved]
    seen = max((report.config_revision for report in approved if _is_ours(write, report)), default=0)
    if seen > write.cluster.revision:
        note_restore(write, seen)
    if strangers := [name for name in names if name not in rows]:
        waiting = write.sql.execute(select(func.count()).where(~_columns.approved)).scalar_one()
        admitted = strangers[: max(0, MAX_UNAPPROVED - waiting)]
        STREAMERS.put(write, [STREAMERS.draft(Streamer(name=name, approved=False)) for name in admitted])
        rows |= {row.name: row for row in write.rows(STREAMER, admitted)}

    entries = {name: _Entry(row) for name, row in rows.items()}
    outcomes: list[Known | RefusalError] = []
    for heard in reports:
        if not _is_ours(write, heard.report):
            message = f"this streamer belongs to the cluster {heard.report.cluster_id}, not {write.cluster.cluster_id}"
            outcomes.append(RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message))
        elif entry := entries.get(heard.report.streamer):
            outcomes.append(entry.take(heard, timeouts))
        else:
            message = f"{MAX_UNAPPROVED:,} streamers already wait for approval: approve or delete some"
            outcomes.append(RefusalError(grpc.StatusCode.RESOURCE_EXHAUSTED, message))
    news = [entry for entry in entries.values() if entry.is_news]
    for entry in news:
        entry.known.record_revision, entry.known.published = write.revision, _without_lists(entry.status)
    write.update(STREAMER, {name: entry.heartbeat() for name, entry in entries.items()})
    STREAMERS.publish(write, [(entry.row, entry.status) for entry in news])
    return outcomes


def _is_ours(write: Write, report: ReportStatusRequest) -> bool:
    return report.cluster_id in ("", write.cluster.cluster_id)


class _Entry:
    """One streamer's row while reports are laid over it."""

    def __init__(self, row: AnyRow) -> None:
        self.row, self.known = row, _known(row)
        self.status = StreamerStatus.FromString(row.status)
        self.is_news = False
        self._report_time: float | None = row.report_time

    def take(self, heard: Heard, timeouts: Timeouts) -> Known | RefusalError:
        (time, report), known = heard, self.known
        claims = self.status.instance_id, self.status.rival.SerializeToString()
        standing = admit(self.status, report.instance_id, time, timeouts)
        self.is_news |= claims != (self.status.instance_id, self.status.rival.SerializeToString())
        if standing is Standing.DUPLICATE:
            message = f"another process already reports as {report.streamer!r}: stop one, or give it its own name"
            return RefusalError(grpc.StatusCode.ALREADY_EXISTS, message)
        self._report_time = max(time, self._report_time or 0)
        if standing is Standing.ON_PROBATION:
            return known
        lists_version = report.lists_version if has_lists(report) else known.latest.lists_version
        known.latest = _without_lists(combined(known.latest, report))
        known.latest.lists_version = lists_version
        if is_news(self.status, report, known.limits):
            self.is_news, self.status = True, advanced(self.status, known.latest, report)
            # Placement takes a new time beside a load for a new measurement.
            if report.HasField("load") or not self.status.HasField("load"):
                self.status.report_time.CopyFrom(timestamp(time))
        return known

    def heartbeat(self) -> dict[str, object]:
        return {"report_time": self._report_time, "latest": self.known.latest.SerializeToString()}


def call_roll(
    write: Write,
    heartbeats: Mapping[str, tuple[float, bytes]],
    revisions: Mapping[str, int],
    judge: Callable[[Collection[Pulse]], Mapping[str, Connection]],
) -> dict[str, Known | None]:
    """Store heartbeats, then act on silence. Returns what differs from `revisions`, with None for the deleted."""
    if heartbeats:
        rows = [
            {"key": name, "heard": time, "report_time": time, "known": latest, "known_revision": revisions[name]}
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

"""Streamers in storage. An edit leaves the status alone, and a status leaves the settings and the etag alone."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType

from sqlalchemy import Connection, bindparam, select

from headend.events.topics import STREAMER_PREFIX
from headend.inventory.shelf import Draft, Shelf, label_column, stamped, timestamp
from headend.inventory.status import CONNECTION_NAMES, laid_over
from headend.inventory.store import AnyRow, Write
from headend.inventory.tables import STREAMER
from headend.model import bounds
from headend.model import streamer as model
from headend.model.names import valid_streamer_name
from headend.rpc.filters import TEXT
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.inventory_pb2 import ApplyCounts, ReportStatusRequest
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE, Streamer, StreamerStatus
from headend.wire.streamers import checked_streamer, streamer_to_proto

_NEVER_REPORTED = {
    "connection": model.Connection.OFFLINE.value,
    "status": StreamerStatus(connection=CONNECTION_OFFLINE).SerializeToString(),
    "report_time": None,
    "latest": b"",
}


class Streamers(Shelf[Streamer]):
    noun = "streamer"
    table = STREAMER
    most = bounds.MAX_STREAMERS
    filter_fields = MappingProxyType(
        {
            "name": None,
            "namespace": None,
            "labels": None,
            "kind": [kind.value for kind in model.Kind],
            "connection": [connection.value for connection in model.Connection],
            TEXT: None,
        }
    )

    def valid_name(self, name: str) -> str:
        return valid_streamer_name(name)

    def draft(self, given: Streamer) -> Draft:
        streamer = checked_streamer(given)
        columns = {
            "namespace": streamer.namespace,
            "labels": label_column(streamer.labels),
            "search": streamer.name.casefold(),
            "settings": streamer_to_proto(streamer).SerializeToString(),
            "kind": streamer.kind.value,
            "approved": streamer.approved,
        }
        return Draft(streamer.name, columns)

    def view(self, row: AnyRow) -> Streamer:
        streamer = Streamer.FromString(row.settings)
        status = laid_over(StreamerStatus.FromString(row.status), ReportStatusRequest.FromString(row.latest))
        streamer.status.CopyFrom(status)
        if row.report_time is not None:
            streamer.status.report_time.CopyFrom(timestamp(row.report_time))
        return stamped(streamer, row)

    def put(self, write: Write, drafts: Sequence[Draft]) -> ApplyCounts:
        before = {row.name: row for row in write.rows(STREAMER, [draft.name for draft in drafts])}
        edit = {"revision": write.revision, "record_revision": write.revision, "update_time": write.now}
        inserts, updates = [], {}
        for name, columns in drafts:
            old = before.get(name)
            if old is None:
                inserts.append({"name": name, "create_time": write.now, **columns, **edit, **_NEVER_REPORTED})
                write.records[STREAMER_PREFIX + name] = _record(columns["settings"], inserts[-1]["status"])
            elif old.settings != columns["settings"]:
                updates[name] = {**columns, **edit}
                write.records[STREAMER_PREFIX + name] = _record(columns["settings"], old.status)
        write.insert(STREAMER, inserts)
        write.update(STREAMER, updates)
        unchanged = len(drafts) - len(inserts) - len(updates)
        return ApplyCounts(created=len(inserts), replaced=len(updates), unchanged=unchanged)

    def publish(self, write: Write, statuses: Mapping[str, tuple[bytes, StreamerStatus]]) -> None:
        """Store new statuses, each given beside its streamer's stored settings."""
        rows = {}
        for name, (settings, status) in statuses.items():
            stored, connection = status.SerializeToString(), CONNECTION_NAMES[status.connection]
            rows[name] = {"status": stored, "connection": connection.value, "record_revision": write.revision}
            write.records[STREAMER_PREFIX + name] = _record(settings, stored)
        write.update(STREAMER, rows)

    def delete(self, write: Write, names: Collection[str]) -> None:
        if names:
            statement = STREAMER.delete().where(STREAMER.c.name == bindparam("key"))
            write.sql.execute(statement, [{"key": name} for name in names])
            write.records.update({STREAMER_PREFIX + name: None for name in names})

    def records(self, sql: Connection) -> Iterator[tuple[str, bytes]]:
        for row in sql.execute(select(STREAMER)):
            yield STREAMER_PREFIX + row.name, _record(row.settings, row.status)


def _record(settings: bytes, status: bytes) -> bytes:
    record = StreamerRecord()
    record.streamer.MergeFromString(settings)
    record.streamer.status.MergeFromString(status)
    return record.SerializeToString()


STREAMERS = Streamers()

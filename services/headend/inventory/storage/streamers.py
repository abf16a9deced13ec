"""Streamers in storage. An edit leaves the status alone, and a status leaves the settings and the etag alone."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from sqlalchemy import Connection, bindparam, select

from headend.events.topics import STREAMER_PREFIX
from headend.inventory.auth.tokens import waiting_streamers
from headend.inventory.heartbeats.status import merge_report
from headend.inventory.storage.repository import Draft, Repository, label_column, timestamp, with_metadata
from headend.inventory.storage.store import AnyRow, Write
from headend.inventory.storage.tables import STREAMER
from headend.model import bounds
from headend.model import streamer as model
from headend.model.names import valid_streamer_name
from headend.serving.filters import TEXT
from headend.v1.events_pb2 import StreamerRecord
from headend.v1.inventory_pb2 import ApplyCounts, ReportStatusRequest
from headend.v1.streamer_pb2 import CONNECTION_OFFLINE, Streamer, StreamerStatus
from headend.wire.kept import unstated
from headend.wire.streamers import CONNECTION_FROM_PROTO, checked_streamer, streamer_to_proto

_NEVER_REPORTED = {
    "connection": model.Connection.OFFLINE.value,
    "status": StreamerStatus(connection=CONNECTION_OFFLINE).SerializeToString(),
    "report_time": None,
    "latest": b"",
    "duplicated": False,
    "cleanup_approve_time": None,
}


class Streamers(Repository[Streamer]):
    """Stores streamers. A row holds both the operator's settings and the last published status."""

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
        return self.draft_update(given, given)._replace(kept=unstated(given))

    def draft_update(self, edited: Streamer, stored: Streamer) -> Draft:
        streamer = checked_streamer(edited)
        columns = {
            "namespace": streamer.namespace,
            "labels": label_column(streamer.labels),
            "kind": streamer.kind.value,
            "approved": streamer.approved,
        }
        return Draft(streamer.name, streamer_to_proto(streamer).SerializeToString(), streamer.name.casefold(), columns)

    def view(self, row: AnyRow) -> Streamer:
        streamer = _published(row._asdict())
        streamer.status.CopyFrom(merge_report(streamer.status, ReportStatusRequest.FromString(row.latest)))
        if row.report_time is not None:
            streamer.status.report_time.CopyFrom(timestamp(row.report_time))
        return with_metadata(streamer, row)

    def put(self, write: Write, drafts: Sequence[Draft]) -> ApplyCounts:
        # An apply that was written before a machine joined under one of its names is no approval of that machine.
        if waiting := waiting_streamers(write.sql):
            drafts = [self._unapproved(draft) if draft.name in waiting else draft for draft in drafts]
        before = {row.name: row for row in write.rows(STREAMER, [draft.name for draft in drafts])}
        edit = {"revision": write.revision, "update_time": write.now}
        new = {"create_time": write.now, "record_revision": write.revision, **_NEVER_REPORTED}
        inserts, changes = [], []
        for name, settings, search, others, kept in drafts:
            old, drafted = before.get(name), {**others, "settings": settings, "search": search}
            columns = _with_stored_zone(drafted, old) if old is not None and "zone" in kept else drafted
            if old is None:
                inserts.append({"name": name, **columns, **edit, **new})
                write.records[STREAMER_PREFIX + name] = _record(inserts[-1])
                write.edits.append((self.noun, name, None, columns["settings"]))
            elif old.settings != columns["settings"]:
                changes.append((old, {**columns, **edit}))
                write.edits.append((self.noun, name, old.settings, columns["settings"]))
        write.insert(STREAMER, inserts)
        _change(write, changes)
        write.edited |= bool(inserts or changes)
        unchanged = len(drafts) - len(inserts) - len(changes)
        return ApplyCounts(created=len(inserts), replaced=len(changes), unchanged=unchanged)

    def _unapproved(self, draft: Draft) -> Draft:
        streamer = Streamer.FromString(draft.settings)
        streamer.approved = False
        return self.draft(streamer)._replace(kept=draft.kept)

    def publish(self, write: Write, statuses: Iterable[tuple[AnyRow, StreamerStatus]]) -> None:
        """Store these statuses and add their records to the write."""
        changes = []
        for row, status in statuses:
            connection = CONNECTION_FROM_PROTO[status.connection].value
            if connection != row.connection:
                status.connection_change_time.CopyFrom(timestamp(write.now))
            columns = {"status": status.SerializeToString(), "connection": connection}
            changes.append((row, columns | {"duplicated": status.rival.duplicate}))
        _change(write, changes)

    def approve_cleanup(self, write: Write, rows: Iterable[AnyRow]) -> None:
        _change(write, [(row, {"cleanup_approve_time": write.now}) for row in rows])

    def delete(self, write: Write, names: Collection[str]) -> None:
        if names:
            write.edited = True
            write.edits += ((self.noun, row.name, row.settings, None) for row in write.rows(STREAMER, names))
            statement = STREAMER.delete().where(STREAMER.c.name == bindparam("key"))
            write.sql.execute(statement, [{"key": name} for name in names])
            write.records.update({STREAMER_PREFIX + name: None for name in names})

    def records(self, sql: Connection) -> Iterator[tuple[str, bytes]]:
        for row in sql.execute(select(STREAMER)):
            yield STREAMER_PREFIX + row.name, _record(row._asdict())


def _with_stored_zone(columns: Mapping[str, Any], stored: AnyRow) -> Mapping[str, Any]:
    streamer = Streamer.FromString(columns["settings"])
    if zone := Streamer.FromString(stored.settings).zone:
        streamer.zone = zone
    return {**columns, "settings": streamer.SerializeToString()}


def _change(write: Write, changes: Iterable[tuple[AnyRow, Mapping[str, Any]]]) -> None:
    updates = {}
    for row, columns in changes:
        updates[row.name] = {**columns, "record_revision": write.revision}
        write.records[STREAMER_PREFIX + row.name] = _record({**row._asdict(), **columns})
    write.update(STREAMER, updates)


def _published(columns: Mapping[str, Any]) -> Streamer:
    streamer = Streamer.FromString(columns["settings"])
    streamer.status.MergeFromString(columns["status"])
    streamer.create_time.CopyFrom(timestamp(columns["create_time"]))
    if columns["cleanup_approve_time"] is not None:
        streamer.cleanup_approve_time.CopyFrom(timestamp(columns["cleanup_approve_time"]))
    return streamer


def _record(columns: Mapping[str, Any]) -> bytes:
    return StreamerRecord(streamer=_published(columns)).SerializeToString()


STREAMERS = Streamers()

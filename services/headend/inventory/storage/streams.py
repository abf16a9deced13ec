"""Streams in storage, with the two times from which an archive's grace period counts."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from google.protobuf.wrappers_pb2 import BytesValue
from sqlalchemy import Connection, bindparam, select

from headend.events.topics import STREAM_PREFIX
from headend.inventory.storage import earlier_retentions
from headend.inventory.storage.comparing import Compared
from headend.inventory.storage.former_names import former_names, require_released
from headend.inventory.storage.key_versions import next_step_time
from headend.inventory.storage.repository import Draft, Repository, timestamp, with_metadata
from headend.inventory.storage.store import AnyRow, Write
from headend.inventory.storage.stream_drafts import RECORDS, WHEN_FULL, draft_of, search_column, take_draft
from headend.inventory.storage.tables import HOLD, STREAM
from headend.model import bounds
from headend.model.names import valid_stream_name
from headend.serving.filters import TEXT
from headend.sql.bulk import batches, many_rows
from headend.v1.events_pb2 import StreamRecord
from headend.v1.inventory_pb2 import ApplyCounts
from headend.v1.keys_pb2 import StreamKeyVersions
from headend.v1.stream_pb2 import Stream
from headend.wire.streams import checked_stream

REMEMBER_DELETES_SECONDS = 30 * 86_400

_LISTED = {"delete_time": None, "renamed_to": None}
_OWN_COLUMNS = ("name", "settings", "search", "namespace", "labels", "recording_stop_time")  # of a new row
SELECT_GRACE_OVER = select(STREAM).where(STREAM.c.shorten_time <= bindparam("due")).limit(5_000)


class Streams(Repository[Stream]):
    """Stores streams. A deleted stream keeps a row for 30 days, because its archive's grace period counts from then."""

    noun = "stream"
    table = STREAM
    most = bounds.MAX_STREAMS
    filter_fields = MappingProxyType({"name": None, "namespace": None, "labels": None, TEXT: None})
    listed = STREAM.c.delete_time.is_(None)

    def valid_name(self, name: str) -> str:
        return valid_stream_name(name)

    def draft(self, given: Stream) -> Draft:
        copy = Stream()
        copy.CopyFrom(given)
        return take_draft(copy)

    take_draft = staticmethod(take_draft)

    def draft_update(self, edited: Stream, stored: Stream) -> Draft:
        return draft_of(checked_stream(edited, stored.sources))

    def view(self, row: AnyRow) -> Stream:
        return with_metadata(Stream.FromString(row.settings), row)

    def put(self, write: Write, drafts: Sequence[Draft]) -> ApplyCounts:
        with many_rows(write.sql, len(drafts)):
            found = write.compare_streams([draft.name for draft in drafts], [draft.settings for draft in drafts])
            require_released(write.sql, list(write.rows(STREAM, found.former)))
            counts = ApplyCounts()
            for batch in batches(drafts):
                _put(write, batch, found, counts)
        counts.unchanged = len(drafts) - counts.created - counts.replaced
        write.edited |= counts.unchanged < len(drafts)
        return counts

    def delete(self, write: Write, names: Collection[str]) -> None:
        with many_rows(write.sql, len(names)):
            for batch in batches(list(names)):
                _delete(write, batch)
        write.edited |= bool(names)

    def rename(self, write: Write, row: AnyRow, new_name: str) -> None:
        """Move a stream's row to a name that is free, and leave its old name, and those before, pointing there."""
        sql, columns, stream = write.sql, STREAM.c, Stream.FromString(row.settings)
        stream.name = new_name
        settings, search = stream.SerializeToString(), search_column(new_name, stream.title)
        # The former names of a deleted stream that had the new name do not pass to this one.
        touched = [row.name, new_name, *former_names(sql, row.name), *former_names(sql, new_name)]
        target = next(write.rows(STREAM, [new_name]), None)
        is_undone = write.undone_revision and target and target.renamed_to == row.name
        keys = _keys(target) if target and is_undone else _new_keys(write)
        sql.execute(STREAM.update().where(columns.renamed_to == new_name).values(renamed_to=None))
        sql.execute(STREAM.delete().where(columns.name == new_name))
        edit = {"revision": write.revision, "update_time": write.now, **keys}
        write.insert(STREAM, [{**row._asdict(), **edit, "name": new_name, "settings": settings, "search": search}])
        emptied = {"settings": Stream(name=row.name).SerializeToString(), "recording_stop_time": None}
        write.update(STREAM, {row.name: {**emptied, "delete_time": write.now, **earlier_retentions.columns([])}})
        former = (columns.name == row.name) | (columns.renamed_to == row.name)
        sql.execute(STREAM.update().where(former).values(renamed_to=new_name))
        write.records.update((STREAM_PREFIX + each.name, _row_record(each)) for each in write.rows(STREAM, touched))
        write.edits.append(("stream", new_name, row.settings, settings))
        write.edited = True

    def records(self, sql: Connection) -> Iterator[tuple[str, bytes]]:
        for row in sql.execute(select(STREAM)):
            yield STREAM_PREFIX + row.name, _row_record(row)

    def end_retention_grace(self, write: Write, due: float, rows: Sequence[AnyRow] | None = None) -> None:
        """Let the retentions that were shortened at or before `due` take effect, in these rows or in all that have one.

        It is no edit, so the etags stay.
        """
        updates = {}
        for row in write.sql.execute(SELECT_GRACE_OVER, {"due": due}).all() if rows is None else rows:
            updates[row.name] = earlier = earlier_retentions.columns(earlier_retentions.after_expiry(row, due))
            write.records[STREAM_PREFIX + row.name] = _record(
                row.settings, row.recording_stop_time, row.delete_time, earlier["earlier_retentions"], row.key_versions
            )
        write.update(STREAM, updates)

    def set_key_versions(self, write: Write, changed: Sequence[tuple[AnyRow, StreamKeyVersions]]) -> None:
        """Store which keys are in use for each row. It is no edit, so the etags stay."""
        updates = {}
        for row, keys in changed:
            stored = StreamRecord(key_versions=keys).SerializeToString()
            updates[row.name] = {"key_versions": stored, "key_time": next_step_time(keys.archive, keys.publish)}
        write.update(STREAM, updates)
        write.records.update((STREAM_PREFIX + row.name, _row_record(row)) for row in write.rows(STREAM, updates))

    def forget_old_deletes(self, write: Write) -> None:
        """Drop the rows of streams that were deleted long ago, and of their former names.

        A stream that had a hold keeps them: they lead to its footage under former names, and account for its archive.
        """
        owner = STREAM.alias()
        owned = select(owner.c.name).where(owner.c.name == STREAM.c.renamed_to).exists()
        old = (STREAM.c.delete_time < write.now - REMEMBER_DELETES_SECONDS) & ~owned
        old &= STREAM.c.name.not_in(select(HOLD.c.stream))
        for name in write.sql.scalars(STREAM.delete().where(old).returning(STREAM.c.name)):
            write.records[STREAM_PREFIX + name] = None


def _put(write: Write, drafts: Sequence[Draft], found: Compared, counts: ApplyCounts) -> None:
    """Store one batch, and count the streams that it creates and replaces."""
    changed = [draft.name for draft in drafts if draft.name in found.other] if found.other else []
    before = {row.name: row for row in write.rows(STREAM, changed)}
    same, records, edits, now = found.same, write.records, write.edits, write.now
    new = {"revision": write.revision, "create_time": now, "update_time": now, **_new_keys(write)}
    endings = {stopped: _times(stopped, None) + new["key_versions"] for stopped in (RECORDS, now)}
    inserts, updates = [], {}
    for draft in drafts:
        name, settings, search, columns, _ = draft
        if name in same:
            continue
        if name not in before:
            stopped = RECORDS if columns["recording_stop_time"] is RECORDS else now
            inserts.append((name, settings, search, columns["namespace"], columns["labels"], stopped))
            records[STREAM_PREFIX + name] = _stream_field_start(len(settings)) + settings + endings[stopped]
            edits.append(("stream", name, None, settings))
        elif row := _replacement(write, before[name], draft, new):
            updates[name], old = row, before[name]
            records[STREAM_PREFIX + name] = _record(
                row["settings"], row["recording_stop_time"], None, row["earlier_retentions"], row["key_versions"]
            )
            edits.append(("stream", name, old.settings if old.delete_time is None else None, row["settings"]))
    if inserts:
        write.insert_columns(STREAM, dict(zip(_OWN_COLUMNS, zip(*inserts, strict=True), strict=True)), new)
    write.update(STREAM, updates)
    replaced = sum(before[name].delete_time is None for name in updates)
    counts.replaced += replaced
    counts.created += len(inserts) + len(updates) - replaced


def _replacement(write: Write, old: AnyRow, draft: Draft, new: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the columns of a row that gets the draft, or None if it stays. `new` has those of a new stream."""
    settings, stopped, is_listed = draft.settings, write.now, old.delete_time is None
    row = {**draft.columns, **new, **_LISTED, "search": draft.search}
    if is_listed:
        if draft.kept and old.settings != settings:
            settings = _with_kept(settings, old.settings, draft.kept)
        if old.settings == settings:
            return None
        row["create_time"], stopped = old.create_time, old.recording_stop_time or stopped
    if row["recording_stop_time"] is not RECORDS:
        row["recording_stop_time"] = stopped
    if is_listed or _is_undeleted(write, old):
        row |= _keys(old)
    row["settings"] = settings
    return row | earlier_retentions.columns(earlier_retentions.after_edit(old, settings, write.now))


def _delete(write: Write, names: Sequence[str]) -> None:
    rows, before = {}, {row.name: row for row in write.rows(STREAM, names)}
    write.edits += (("stream", name, row.settings, None) for name, row in before.items())
    for name in names:
        settings = Stream(name=name).SerializeToString()
        earlier = earlier_retentions.columns(earlier_retentions.after_edit(before.get(name), settings, write.now))
        rows[name] = {"settings": settings, "recording_stop_time": None, "delete_time": write.now} | earlier
        keys = before[name].key_versions if name in before else None
        write.records[STREAM_PREFIX + name] = _record(settings, None, write.now, earlier["earlier_retentions"], keys)
    write.update(STREAM, rows)


def _new_keys(write: Write) -> dict[str, Any]:
    """Return the columns of keys that no earlier stream of the same name has had."""
    record = StreamRecord(key_versions=StreamKeyVersions(first=write.revision))
    return {"key_versions": record.SerializeToString(), "key_time": None}


def _keys(row: AnyRow) -> dict[str, Any]:
    return {"key_versions": row.key_versions, "key_time": row.key_time}


def _is_undeleted(write: Write, deleted: AnyRow) -> bool:
    """Tell whether the write undoes this row's delete. Its encoder, which still has the key, must then work again."""
    return bool(write.undone_revision and deleted.revision < write.undone_revision and not deleted.renamed_to)


def _with_kept(settings: bytes, stored: bytes, kept: Sequence[str]) -> bytes:
    old = Stream.FromString(stored)
    when_full = WHEN_FULL in kept and old.dvr.when_full
    fields = {field.name: value for field, value in old.ListFields() if field.name in kept}
    if not (fields or when_full):
        return settings
    new = Stream.FromString(settings)
    if when_full:
        new.dvr.when_full = old.dvr.when_full
    new.MergeFrom(Stream(**fields))
    return new.SerializeToString()


def _row_record(row: AnyRow) -> bytes:
    record = _record(row.settings, row.recording_stop_time, row.delete_time, row.earlier_retentions, row.key_versions)
    return record + StreamRecord(renamed_to=row.renamed_to).SerializeToString() if row.renamed_to else record


def _record(
    settings: bytes,
    recording_stop_time: float | None,
    delete_time: float | None,
    earlier: bytes | None,
    keys: bytes | None,
) -> bytes:
    # Serialized messages that are laid end to end read as one.
    stream = _stream_field_start(len(settings)) + settings
    return stream + _times(recording_stop_time, delete_time) + (earlier or b"") + (keys or b"")


@functools.lru_cache(maxsize=1024)
def _stream_field_start(length: int) -> bytes:
    """Return what goes before serialized settings of this length in a StreamRecord, whose field 1 they are."""
    return BytesValue(value=bytes(length)).SerializeToString()[:-length]


@functools.lru_cache(maxsize=16)
def _times(recording_stop_time: float | None, delete_time: float | None) -> bytes:
    return StreamRecord(
        recording_stop_time=None if recording_stop_time is None else timestamp(recording_stop_time),
        delete_time=None if delete_time is None else timestamp(delete_time),
    ).SerializeToString()


STREAMS = Streams()

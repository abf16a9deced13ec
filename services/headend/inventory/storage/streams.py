"""Streams in storage, with the two times from which an archive's grace period counts."""

import functools
from collections.abc import Collection, Iterator, Sequence
from types import MappingProxyType
from typing import Any

from google.protobuf.wrappers_pb2 import BytesValue
from sqlalchemy import Connection, bindparam, select

from headend.events.topics import STREAM_PREFIX
from headend.inventory.storage import earlier_retentions
from headend.inventory.storage.former_names import former_names, require_released
from headend.inventory.storage.key_versions import next_step_time
from headend.inventory.storage.repository import Draft, Repository, label_column, timestamp, with_metadata
from headend.inventory.storage.store import AnyRow, Write
from headend.inventory.storage.tables import HOLD, STREAM
from headend.model import bounds
from headend.model import stream as model
from headend.model.names import valid_stream_name, valid_title
from headend.model.search_text import folded
from headend.model.urls import valid_new_source
from headend.serving.filters import TEXT
from headend.v1.events_pb2 import StreamRecord
from headend.v1.inventory_pb2 import ApplyCounts
from headend.v1.keys_pb2 import StreamKeyVersions
from headend.v1.stream_pb2 import Stream
from headend.wire.kept import unstated
from headend.wire.streams import checked_stream, stream_to_proto

REMEMBER_DELETES_SECONDS = 30 * 86_400

_RECORDS = None  # the `recording_stop_time` of a stream that records
_STOPS_NOW = 0.0
_LISTED = {"delete_time": None, "renamed_to": None}
_WHEN_FULL = "dvr.when_full"
_MOST_COMMON_BYTES = 512  # of settings that are worth caching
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
        try:
            return _draft_from_common(given)
        except ValueError:
            return _whole_draft(given)  # it lists every fault

    def draft_update(self, edited: Stream, stored: Stream) -> Draft:
        return Draft(edited.name, _columns(checked_stream(edited, stored.sources)))

    def view(self, row: AnyRow) -> Stream:
        return with_metadata(Stream.FromString(row.settings), row)

    def put(self, write: Write, drafts: Sequence[Draft]) -> ApplyCounts:
        before = {row.name: row for row in write.rows(STREAM, [draft.name for draft in drafts])}
        require_released(write.sql, [row for row in before.values() if row.renamed_to])
        edit = {"revision": write.revision, "create_time": write.now, "update_time": write.now}
        inserts, updates, replaced, new_keys = [], {}, 0, _new_keys(write)
        for name, columns, kept in drafts:
            old, row = before.get(name), {**columns, **edit}
            stopped, old_settings = write.now, None
            if old is not None and old.delete_time is None:
                if kept and old.settings != row["settings"]:
                    row["settings"] = _with_kept(row["settings"], old.settings, kept)
                if old.settings == row["settings"]:
                    continue
                replaced, old_settings = replaced + 1, old.settings
                row["create_time"], stopped = old.create_time, old.recording_stop_time or stopped
            if row["recording_stop_time"] is not _RECORDS:
                row["recording_stop_time"] = stopped
            if old is None:  # its other columns are null, and SQLite's driver is slow to bind a None
                row["name"], row["key_versions"] = name, new_keys["key_versions"]
                inserts.append(row)
            else:
                earlier = earlier_retentions.after_edit(old, row["settings"], write.now)
                keys = _keys(old) if old.delete_time is None or _is_undeleted(write, old) else new_keys
                row = updates[name] = row | _LISTED | earlier_retentions.columns(earlier) | keys
            write.records[STREAM_PREFIX + name] = _record(
                row["settings"], row["recording_stop_time"], None, row.get("earlier_retentions"), row["key_versions"]
            )
            write.edits.append(("stream", name, old_settings, row["settings"]))
        write.insert(STREAM, inserts)
        write.update(STREAM, updates)
        changed = len(inserts) + len(updates)
        write.edited |= bool(changed)
        return ApplyCounts(created=changed - replaced, replaced=replaced, unchanged=len(drafts) - changed)

    def delete(self, write: Write, names: Collection[str]) -> None:
        rows, before = {}, {row.name: row for row in write.rows(STREAM, names)}
        write.edits += (("stream", name, row.settings, None) for name, row in before.items())
        for name in names:
            settings = Stream(name=name).SerializeToString()
            earlier = earlier_retentions.columns(earlier_retentions.after_edit(before.get(name), settings, write.now))
            rows[name] = {"settings": settings, "recording_stop_time": None, "delete_time": write.now} | earlier
            keys = before[name].key_versions if name in before else None
            write.records[STREAM_PREFIX + name] = _record(
                settings, None, write.now, earlier["earlier_retentions"], keys
            )
        write.update(STREAM, rows)
        write.edited |= bool(names)

    def rename(self, write: Write, row: AnyRow, new_name: str) -> None:
        """Move a stream's row to a name that is free, and leave its old name, and those before, pointing there."""
        sql, columns, stream = write.sql, STREAM.c, Stream.FromString(row.settings)
        stream.name = new_name
        settings, search = stream.SerializeToString(), _search(new_name, stream.title)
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


def _new_keys(write: Write) -> dict[str, Any]:
    """Return the columns of keys that no earlier stream of the same name has had."""
    record = StreamRecord(key_versions=StreamKeyVersions(first=write.revision))
    return {"key_versions": record.SerializeToString(), "key_time": None}


def _keys(row: AnyRow) -> dict[str, Any]:
    return {"key_versions": row.key_versions, "key_time": row.key_time}


def _is_undeleted(write: Write, deleted: AnyRow) -> bool:
    """Tell whether the write undoes this row's delete. Its encoder, which still has the key, must then work again."""
    return bool(write.undone_revision and deleted.revision < write.undone_revision and not deleted.renamed_to)


def _whole_draft(given: Stream) -> Draft:
    kept = _kept(given.HasField("source_options"), given.HasField("channel"), given.HasField("private"))
    kept += unstated(given)
    if given.HasField("dvr") and not given.dvr.when_full:
        kept += (_WHEN_FULL,)
    return Draft(given.name, _columns(checked_stream(given)), kept)


def _draft_from_common(given: Stream) -> Draft:
    """Returns what `_whole_draft` does, in half the time if another stream had the same settings but for three.

    The streams of a large apply mostly differ only in name, title and sources, and no rule ties those to the rest.
    """
    name, title, sources = given.name, given.title, given.sources[:]
    rest = Stream()
    rest.CopyFrom(given)
    rest.name, rest.title = "any", ""
    rest.ClearField("sources")
    if len(common := rest.SerializeToString()) > _MOST_COMMON_BYTES or len(sources) > bounds.MAX_SOURCES:
        return _whole_draft(given)
    _, columns, kept = _common_draft(common)
    settings = Stream.FromString(columns["settings"])
    settings.name, settings.title = valid_stream_name(name), title and valid_title(title)
    settings.sources.extend([valid_new_source(source) for source in sources])
    return Draft(name, {**columns, "search": _search(name, title), "settings": settings.SerializeToString()}, kept)


@functools.lru_cache(maxsize=512)
def _common_draft(settings: bytes) -> Draft:
    return _whole_draft(Stream.FromString(settings))


def _columns(stream: model.Stream) -> dict[str, Any]:
    return {
        "namespace": stream.namespace,
        "labels": label_column(stream.labels),
        "search": _search(stream.name, stream.title),
        "settings": stream_to_proto(stream).SerializeToString(),
        "recording_stop_time": _RECORDS if stream.dvr else _STOPS_NOW,
    }


def _search(name: str, title: str) -> str:
    return folded(f"{name}\n{title}")


@functools.cache
def _kept(has_source_options: bool, has_channel: bool, has_private: bool) -> tuple[str, ...]:
    """Returns the fields that an apply leaves as they are.

    An older command reads streams and applies them whole, without the fields that it does not know. Clearing those
    would take a channel that needs its user agent off the air, or open a private stream to everyone.
    """
    given = {"source_options": has_source_options, "channel": has_channel, "private": has_private}
    return tuple(field for field, is_given in given.items() if not is_given)


def _with_kept(settings: bytes, stored: bytes, kept: Sequence[str]) -> bytes:
    old = Stream.FromString(stored)
    when_full = _WHEN_FULL in kept and old.dvr.when_full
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
    # Field 1 of a BytesValue is written like field 1 of a StreamRecord, and the settings need not be parsed for it.
    stream = BytesValue()
    stream.value = settings
    # Serialized messages that are laid end to end read as one.
    return stream.SerializeToString() + _times(recording_stop_time, delete_time) + (earlier or b"") + (keys or b"")


@functools.lru_cache(maxsize=16)
def _times(recording_stop_time: float | None, delete_time: float | None) -> bytes:
    return StreamRecord(
        recording_stop_time=None if recording_stop_time is None else timestamp(recording_stop_time),
        delete_time=None if delete_time is None else timestamp(delete_time),
    ).SerializeToString()


STREAMS = Streams()

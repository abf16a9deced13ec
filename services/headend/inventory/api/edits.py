"""Lists the remembered writes, and what each did to streams and streamers."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select, tuple_

from headend.inventory.api.reverting import differing
from headend.inventory.storage.audit_log import records_of_writes
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.tables import EDIT, WRITE
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import checked, invalid
from headend.serving import paging
from headend.v1 import edits_pb2 as api

_EXAMPLES = 3


def edit_message(noun: str, before: bytes | None, after: bytes | None) -> api.Edit:
    edit = api.Edit()
    old, new = getattr(edit, f"{noun}_before"), getattr(edit, f"{noun}_after")
    for message, settings in ((old, before), (new, after)):
        if settings is not None:
            message.MergeFromString(settings)
    if before is not None and after is not None:
        edit.fields.extend(differing(old, new))
    return edit


def list_edits(sql: Connection, request: api.ListEditsRequest) -> api.ListEditsResponse:
    size, columns = paging.page_size(request.page_size, default=100, most=1_000), EDIT.c
    order = columns.revision, columns.noun, columns.name
    wanted: list[Any] = [columns.revision == request.revision] if request.revision else []
    for noun, valid in (("stream", valid_stream_name), ("streamer", valid_streamer_name)):
        if name := getattr(request, noun):
            wanted += [columns.noun == noun, columns.present_name == checked(noun, name, valid)]
    query = f"{request.stream} {request.streamer} {request.revision}"
    if last := paging.key_after(request.page_token, query):
        revision, *names = last.split(" ")
        if len(names) != 2:
            raise invalid("page_token", "is not the next_page_token of this same query")
        wanted.append(tuple_(*order) > (_revision(revision), *names))
    joined = select(EDIT, WRITE.c.write_time, WRITE.c.undone_revision).join(WRITE, WRITE.c.revision == columns.revision)
    page, weight = api.ListEditsResponse(), 0
    with sql.execute(joined.where(*wanted).order_by(*order).limit(size + 1)) as rows:
        for row in rows:
            if len(page.edits) == size or weight > CHUNK_BYTES:
                page.next_page_token = paging.page_token(last, query)
                break
            edit = edit_message(row.noun, row.old_settings, row.new_settings)
            edit.revision, edit.undone_revision = row.revision, row.undone_revision or 0
            edit.edit_time.CopyFrom(timestamp(row.write_time))
            page.edits.append(edit)
            weight, last = weight + edit.ByteSize(), f"{row.revision} {row.noun} {row.name}"
    _add_actors(sql, page.edits)
    return page


def list_writes(sql: Connection, request: api.ListWritesRequest) -> api.ListWritesResponse:
    size, last = paging.page_size(request.page_size, default=100, most=1_000), paging.key_after(request.page_token, "")
    wanted = [WRITE.c.revision < _revision(last)] if last else []
    rows = sql.execute(select(WRITE).where(*wanted).order_by(WRITE.c.revision.desc()).limit(size + 1)).all()
    page = api.ListWritesResponse()
    names = select(EDIT.c.name).order_by(EDIT.c.noun, EDIT.c.name).limit(_EXAMPLES)
    for row in rows[:size]:
        page.writes.add(
            revision=row.revision,
            write_time=timestamp(row.write_time),
            created=row.created,
            changed=row.changed,
            deleted=row.deleted,
            examples=sql.scalars(names.where(EDIT.c.revision == row.revision)).all(),
            undone_revision=row.undone_revision,
        )
    if len(rows) > size:
        page.next_page_token = paging.page_token(str(rows[size - 1].revision), "")
    _add_actors(sql, page.writes)
    return page


def _add_actors(sql: Connection, listed: Sequence[api.Edit] | Sequence[api.WriteSummary]) -> None:
    records = records_of_writes(sql, {each.revision for each in listed})
    for each in listed:
        if record := records.get(each.revision):
            each.actor.CopyFrom(record.actor)


def _revision(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise invalid("page_token", "is not the next_page_token of this same query")
    return int(text)

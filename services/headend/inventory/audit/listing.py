"""Lists the audit log, newest first."""

from sqlalchemy import ColumnElement, Connection, or_, select, tuple_

from headend.audit.records import MAX_TEXT_LENGTH
from headend.inventory.storage.audit_log import concerning
from headend.inventory.storage.tables import AUDIT
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import checked, invalid
from headend.serving import paging
from headend.v1.audit_pb2 import AuditRecord, ListAuditRecordsRequest, ListAuditRecordsResponse

_LATEST_SECONDS = 250 * 10**9
_columns = AUDIT.c


def list_records(sql: Connection, request: ListAuditRecordsRequest) -> ListAuditRecordsResponse:
    size, wanted = paging.page_size(request.page_size, default=100, most=1_000), _conditions(sql, request)
    # The times are left out, so that a caller may page through "the last hour".
    query = repr((request.actor, request.action, request.stream, request.streamer, request.target))
    if last := paging.key_after(request.page_token, query):
        time, _, record_id = last.partition(" ")
        if not (time.isascii() and time.isdigit() and len(time) < 19 and record_id.isprintable()):
            raise invalid("page_token", "is not the next_page_token of this same query")
        wanted.append(tuple_(_columns.event_time, _columns.id) < (int(time), record_id))
    newest = select(_columns.event_time, _columns.id, _columns.record).where(*wanted)
    page, weight = ListAuditRecordsResponse(), 0
    with sql.execute(newest.order_by(_columns.event_time.desc(), _columns.id.desc()).limit(size + 1)) as rows:
        for row in rows:
            if len(page.records) == size or weight > CHUNK_BYTES:
                page.next_page_token = paging.page_token(last, query)
                break
            page.records.append(AuditRecord.FromString(row.record))
            weight, last = weight + len(row.record), f"{row.event_time} {row.id}"
    return page


def _conditions(sql: Connection, request: ListAuditRecordsRequest) -> list[ColumnElement[bool]]:
    for field in ("actor", "action", "target"):
        if len(text := getattr(request, field)) > MAX_TEXT_LENGTH or "\0" in text:
            raise invalid(field, f"must be text of at most {MAX_TEXT_LENGTH:,} characters")
    wanted = [_columns.target == request.target] if request.target else []
    if who := request.actor:
        wanted.append(or_(_columns.actor_id == who, _columns.actor_name.contains(who.casefold(), autoescape=True)))
    if action := request.action:
        wanted.append(or_(_columns.action == action, _columns.action.startswith(f"{action}.", autoescape=True)))
    for noun, valid in (("stream", valid_stream_name), ("streamer", valid_streamer_name)):
        if name := getattr(request, noun):
            wanted.append(concerning(sql, noun, checked(noun, name, valid)))
    for field, time in (("start_time", request.start_time), ("end_time", request.end_time)):
        if not (0 <= time.seconds < _LATEST_SECONDS and 0 <= time.nanos < 10**9):
            raise invalid(field, "is out of range")
    if request.HasField("start_time"):
        wanted.append(_columns.event_time >= request.start_time.ToMicroseconds())
    if request.HasField("end_time"):
        wanted.append(_columns.event_time < request.end_time.ToMicroseconds())
    return wanted

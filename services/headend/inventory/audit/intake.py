"""Checks and stores the audit records that other services and streamers send."""

from sqlalchemy import Connection

from headend.access.callers import Caller
from headend.audit.records import DOWNLOAD, MAX_RECORDS_PER_CALL, MAX_TEXT_LENGTH, storable
from headend.inventory.storage.audit_log import maker_of, store_records
from headend.model.names import valid_streamer_name
from headend.rpc.refusal import checked, denied, invalid
from headend.v1.audit_pb2 import Actor, AppendAuditRecordsRequest, AuditRecord

MAX_NAMES = 2_000
MAX_DETAILS = 32
_MAX_WORD_LENGTH = 128
_CLOCK_TOLERANCE_SECONDS = 30
_LATEST_SECONDS = 250 * 10**9  # within the years that Python has


def received(request: AppendAuditRecordsRequest, caller: Caller, now: float) -> list[AuditRecord]:
    """Return the records to store, each marked with the token that sent it. Raises RefusalError."""
    if len(request.records) > MAX_RECORDS_PER_CALL:
        raise invalid("records", f"may hold at most {MAX_RECORDS_PER_CALL}")
    if request.streamer:
        checked("streamer", request.streamer, valid_streamer_name)
    behind = int(now) - request.send_time.seconds if request.HasField("send_time") else 0
    records = []
    for index, given in enumerate(request.records):
        _check(given, f"records[{index}]")
        record = AuditRecord(id=given.id, action=given.action, target=_line(given.target), reporter_id=caller.token_id)
        record.streams.extend(map(_line, given.streams))
        record.details.update({_line(key): storable(value) for key, value in given.details.items()})
        if not request.streamer:
            record.actor.CopyFrom(Actor(**{field.name: storable(value) for field, value in given.actor.ListFields()}))
            record.streamers.extend(map(_line, given.streamers))
        elif given.action == DOWNLOAD and len(given.streams) == 1:
            record.streamers.append(request.streamer)
        else:
            raise denied(f"a streamer may report only {DOWNLOAD}, of one stream")
        seconds = given.event_time.seconds + (behind if abs(behind) > _CLOCK_TOLERANCE_SECONDS else 0)
        record.event_time.seconds = max(0, min(seconds, int(now) + _CLOCK_TOLERANCE_SECONDS))
        record.event_time.nanos = given.event_time.nanos
        records.append(record)
    return records


def store_received(sql: Connection, records: list[AuditRecord]) -> None:
    """Store the records. A streamer knows only the link of a download, which is put down to the link's maker."""
    for record in records:
        if record.action == DOWNLOAD:
            record.actor.CopyFrom(maker_of(sql, record.target))
            record.actor.via = f"link {record.target}"
    store_records(sql, records)


def _check(record: AuditRecord, field: str) -> None:
    for name in ("id", "action"):
        if not (0 < len(text := getattr(record, name)) <= _MAX_WORD_LENGTH and text.isprintable()):
            raise invalid(f"{field}.{name}", f"must be 1 to {_MAX_WORD_LENGTH} printable characters")
    if not (0 < record.event_time.seconds < _LATEST_SECONDS and 0 <= record.event_time.nanos < 10**9):
        raise invalid(f"{field}.event_time", "is missing, or out of range")
    if max(len(record.streams), len(record.streamers)) > MAX_NAMES or len(record.details) > MAX_DETAILS:
        raise invalid(field, f"may have at most {MAX_NAMES:,} streams or streamers, and {MAX_DETAILS} details")


def _line(text: str) -> str:
    """Return text that an index can hold: PostgreSQL's takes some 2,700 bytes."""
    return storable(text).replace("\n", " ").encode()[:MAX_TEXT_LENGTH].decode(errors="ignore")

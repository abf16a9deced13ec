"""The audit records that are committed with their changes, and wait to be sent to inventory."""

import time
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, select

from headend.audit.records import KEEP_DAYS, MAX_RECORDS_PER_CALL
from headend.operations.storage.tables import AUDIT
from headend.sql.bulk import insert_rows
from headend.v1.audit_pb2 import AuditRecord


def queue_records(sql: Connection, records: Iterable[AuditRecord]) -> None:
    now = time.time()
    insert_rows(sql, AUDIT, [{"record": record.SerializeToString(), "create_time": now} for record in records])


def oldest_records(sql: Connection) -> dict[int, AuditRecord]:
    """Returns the next records to send, by their numbers in the queue."""
    rows = sql.execute(select(AUDIT).order_by(AUDIT.c.number).limit(MAX_RECORDS_PER_CALL))
    return {row.number: AuditRecord.FromString(row.record) for row in rows}


def delete_records(sql: Connection, numbers: Sequence[int]) -> None:
    sql.execute(AUDIT.delete().where(AUDIT.c.number.in_(numbers)))


def delete_old_records(sql: Connection) -> None:
    """Deletes what no inventory has taken in all the time for which it would have kept it."""
    sql.execute(AUDIT.delete().where(AUDIT.c.create_time < time.time() - KEEP_DAYS * 86_400))

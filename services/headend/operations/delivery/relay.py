"""Appends the outbox to a topic, each record once.

A batch is marked in the database, appended in one transaction, and then deleted. After a crash, the topic's last record
tells whether the marked batch got there.
"""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import Connection, select, true

from headend.eventlog.log import EventLog, LogError, Record, Writer
from headend.operations.engine.worker import POLL_SECONDS
from headend.operations.protocol import loads
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.tables import OUTBOX
from headend.sql.database import DatabaseDownError

log = logging.getLogger(__name__)

_BATCH_HEADER = "headend-batch"
_BATCH_RECORDS = 100
_RETRY_SECONDS = 0.5


async def relay(ledger: OperationStore, events: EventLog, topic: str) -> None:
    while True:
        try:
            async with events.lead(topic) as writer:
                await _lead(ledger, events, topic, writer)
        except LogError as error:
            log.warning("the relay to %s starts over: %s", topic, error)
        await asyncio.sleep(_RETRY_SECONDS)


async def _lead(ledger: OperationStore, events: EventLog, topic: str, writer: Writer) -> None:
    """It keeps the lead while the database is down, since an election costs every worker more than the wait."""
    last = await events.last(topic)
    appended = (last.headers or {}).get(_BATCH_HEADER) if last else None
    waiting = select(OUTBOX.c.number).where(OUTBOX.c.topic == topic).limit(1)
    numbers: list[int] | None = None  # of the batch that was appended, if known
    with ledger.changes() as changed:
        while True:
            changed.clear()
            await writer.append([])  # raises once the lead is lost
            with suppress(DatabaseDownError):
                if appended:
                    await ledger.database.write(partial(_delete, batch=appended, numbers=numbers))
                    appended = None
                if await ledger.database.read(lambda sql: sql.scalar(waiting)) is not None:
                    if rows := await ledger.database.write(partial(_marked, topic=topic)):
                        await writer.append(list(map(_record, rows)))
                        appended, numbers = rows[0].batch, [row.number for row in rows]
                    continue
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await changed.wait()


def _marked(sql: Connection, topic: str) -> Sequence[Any]:
    """The batch that is under way, or else a new one."""
    own = select(OUTBOX).where(OUTBOX.c.topic == topic).order_by(OUTBOX.c.number)
    head = sql.execute(own.with_only_columns(OUTBOX.c.number, OUTBOX.c.batch).limit(_BATCH_RECORDS)).all()
    if batch := next((row.batch for row in head if row.batch), ""):
        # All of it: on PostgreSQL, records with lower numbers can commit later, and push some out of the head.
        return sql.execute(own.where(OUTBOX.c.batch == batch)).all()
    batch, these = secrets.token_hex(8), OUTBOX.c.number.in_([row.number for row in head])
    marked = sql.execute(OUTBOX.update().where(these, OUTBOX.c.batch == ""), {"batch": batch}).rowcount
    # A leader that does not know that it is deposed may have marked older ones just now, which must go first.
    return sql.execute(own.where(these)).all() if marked == len(head) else []


def _delete(sql: Connection, batch: str, numbers: Sequence[int] | None) -> None:
    """Without the numbers it must look through the whole outbox."""
    sql.execute(OUTBOX.delete().where(OUTBOX.c.batch == batch, OUTBOX.c.number.in_(numbers) if numbers else true()))


def _record(row: Any) -> Record:
    return Record(row.key, row.value, loads(row.headers) | {_BATCH_HEADER: row.batch})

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

from sqlalchemy import Connection, select

from headend.eventlog.log import EventLog, LogError, Record, Writer
from headend.operations.ledger import Ledger
from headend.operations.protocol import loads
from headend.operations.tables import OUTBOX
from headend.operations.worker import POLL_SECONDS
from headend.sql.database import DatabaseDownError

log = logging.getLogger(__name__)

_BATCH_HEADER = "headend-batch"
_BATCH_RECORDS = 100
_RETRY_SECONDS = 0.5


async def relay(ledger: Ledger, events: EventLog, topic: str) -> None:
    while True:
        try:
            async with events.lead(topic) as writer:
                await _publish(ledger, events, topic, writer)
        except (LogError, DatabaseDownError) as error:
            log.warning("the relay to %s starts over: %s", topic, error)
        await asyncio.sleep(_RETRY_SECONDS)


async def _publish(ledger: Ledger, events: EventLog, topic: str, writer: Writer) -> None:
    last = await events.last(topic)
    appended = (last.headers or {}).get(_BATCH_HEADER) if last else None
    waiting = select(OUTBOX.c.number).where(OUTBOX.c.topic == topic).limit(1)
    with ledger.changes() as changed:
        while True:
            changed.clear()
            await writer.append([])  # raises once the lead is lost
            if await ledger.database.read(lambda sql: sql.scalar(waiting)) is None:
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await changed.wait()
            elif rows := await ledger.database.write(partial(_marked, topic=topic)):
                if rows[0].batch != appended:
                    await writer.append(list(map(_record, rows)))
                await ledger.database.write(partial(_delete, rows=rows))


def _marked(sql: Connection, topic: str) -> Sequence[Any]:
    """The batch that is under way, or else a new one."""
    own = select(OUTBOX).where(OUTBOX.c.topic == topic).order_by(OUTBOX.c.number)
    # On PostgreSQL, rows with lower numbers can commit after a batch was marked, so it may not be the first.
    head = sql.execute(own.with_only_columns(OUTBOX.c.number, OUTBOX.c.batch).limit(10 * _BATCH_RECORDS)).all()
    if not (batch := next((row.batch for row in head if row.batch), "")):
        batch, numbers = secrets.token_hex(8), [row.number for row in head[:_BATCH_RECORDS]]
        sql.execute(OUTBOX.update().where(OUTBOX.c.number.in_(numbers), OUTBOX.c.batch == ""), {"batch": batch})
    return sql.execute(own.where(OUTBOX.c.batch == batch, OUTBOX.c.number.in_([row.number for row in head]))).all()


def _delete(sql: Connection, rows: Sequence[Any]) -> None:
    sql.execute(OUTBOX.delete().where(OUTBOX.c.number.in_([row.number for row in rows])))


def _record(row: Any) -> Record:
    return Record(row.key, row.value, loads(row.headers) | {_BATCH_HEADER: row.batch})

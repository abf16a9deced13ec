"""Appends the outbox to a topic, each record once.

A batch is marked in the database, appended in one transaction, and then deleted. After a crash, the topic's last record
tells whether the marked batch got there.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from headend.eventlog.log import EventLog, LogError, Record, Writer
from headend.operations.engine.worker import POLL_SECONDS
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import delete_batch, has_records, mark_batch
from headend.operations.storage.records import OutboxRecord
from headend.sql.database import DatabaseDownError

log = logging.getLogger(__name__)

_BATCH_HEADER = "headend-batch"
_RETRY_SECONDS = 0.5


async def relay(store: OperationStore, events: EventLog, topic: str) -> None:
    while True:
        try:
            async with events.lead(topic) as writer:
                await _publish(store, events, topic, writer)
        except LogError as error:
            log.warning("the relay to %s starts over: %s", topic, error)
        await asyncio.sleep(_RETRY_SECONDS)


async def _publish(store: OperationStore, events: EventLog, topic: str, writer: Writer) -> None:
    """It keeps the lead while the database is down, since an election costs every worker more than the wait."""
    last = await events.last(topic)
    appended = (last.headers or {}).get(_BATCH_HEADER) if last else None
    numbers: list[int] | None = None  # of the batch that was appended, if known
    with store.changes() as changed:
        while True:
            changed.clear()
            await writer.append([])  # raises once the lead is lost
            with suppress(DatabaseDownError):
                if appended:
                    await store.database.write(partial(delete_batch, batch=appended, numbers=numbers))
                    appended = None
                if await store.database.read(partial(has_records, topic=topic)):
                    if batch := await store.database.write(partial(mark_batch, topic=topic)):
                        await writer.append(list(map(_record, batch)))
                        appended, numbers = batch[0].batch, [record.number for record in batch]
                    continue
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await changed.wait()


def _record(stored: OutboxRecord) -> Record:
    return Record(stored.key, stored.value, {**stored.headers, _BATCH_HEADER: stored.batch})

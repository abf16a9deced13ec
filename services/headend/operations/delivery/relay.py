"""Appends the outbox to a topic, each record once.

A batch is marked in the database, appended in one transaction, and then deleted. After a crash, the topic's last record
tells whether the marked batch got there.
"""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from headend.eventlog.log import EventLog, Record, Writer
from headend.events.leadership import lead_forever
from headend.operations.engine.worker import POLL_SECONDS
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import delete_batch, has_records, mark_batch
from headend.operations.storage.records import OutboxRecord
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import ErrorLog

log = logging.getLogger(__name__)

_BATCH_HEADER = "headend-batch"


async def relay(store: OperationStore, events: EventLog, topic: str) -> None:
    """Appends the outbox to `topic` whenever this process leads it. It runs until it is cancelled."""
    errors = ErrorLog(log, f"the relay to {topic} starts over: %s")

    async def lead(writer: Writer) -> None:
        errors.clear()
        await _publish(store, events, topic, writer)

    await lead_forever(events, topic, lead, on_error=errors)


async def _publish(store: OperationStore, events: EventLog, topic: str, writer: Writer) -> None:
    """Appends batches until the lead is lost.

    It keeps the lead while the database is down, since an election costs every worker more than the wait.
    """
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

"""Stores the alerts that placement publishes, and queues each once for the topic and the webhooks."""

import logging
import time
from collections.abc import Mapping
from contextlib import aclosing
from functools import partial
from itertools import islice

from sqlalchemy import Connection

from headend.eventlog.log import EventLog, LogError
from headend.events.alerts import ALERT_PREFIX, KEEP_SECONDS, alert_in
from headend.events.topics import ALERT_STATE
from headend.operations.protocol import storable
from headend.operations.storage.alerts import insert_alert, unknown_ids
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import ErrorLog, repeat, retry

log = logging.getLogger(__name__)

_AT_ONCE = 100
_RETRY_SECONDS = 1.0


async def take_alerts(events: EventLog, store: OperationStore, outbox: Outbox) -> None:
    """Follows placement's topic until it is cancelled. Each start reads it whole, and skips what is stored."""

    async def keep(values: Mapping[str, bytes]) -> None:
        unknown = await store.database.read(partial(unknown_ids, ids=list(values)))
        for alert_id, value in values.items():
            if alert_id in unknown:
                await store.write(partial(_store, outbox=outbox, value=value))

    async def follow() -> None:
        async with aclosing(events.read(ALERT_STATE)) as batches:
            async for batch in batches:
                found = (
                    (storable(key.removeprefix(ALERT_PREFIX)), value)
                    for key, value, _ in batch.records
                    if value and key.startswith(ALERT_PREFIX)
                )
                while values := dict(islice(found, _AT_ONCE)):
                    await retry(partial(keep, values), on=DatabaseDownError, pause=_RETRY_SECONDS)

    await repeat(follow, on=LogError, pause=_RETRY_SECONDS, on_error=ErrorLog(log, "reading alerts starts over: %s"))


def _store(sql: Connection, outbox: Outbox, value: bytes) -> None:
    try:
        alert = alert_in(value)
    except ValueError:
        log.warning("skipped a record of %s that is not an alert", ALERT_STATE)
        return
    if time.time() - alert.time < KEEP_SECONDS and insert_alert(sql, alert, value):
        outbox.alert(sql, alert, value)

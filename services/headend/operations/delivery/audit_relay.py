"""Sends the queued audit records to inventory. Any replica may send any of them, since inventory stores each once."""

import logging
from functools import partial

from headend.audit.sender import PAUSE, Send, next_batch
from headend.operations.storage.audit_queue import delete_records, oldest_records
from headend.rpc.refusal import RefusalError
from headend.sql.database import Database
from headend.sql.errors import DatabaseDownError
from headend.tasks.retries import ErrorLog, repeat, retry

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


async def relay_audit(database: Database, send: Send) -> None:
    """Runs until it is cancelled."""
    errors = ErrorLog(log, "audit records wait for inventory: %s")

    async def send_all() -> None:
        while waiting := await database.read(oldest_records):
            await send(request := next_batch(waiting.values()))
            await database.write(partial(delete_records, numbers=list(waiting)[: len(request.records)]))
            errors.clear()

    attempt = partial(retry, send_all, on=RefusalError, pause=PAUSE, on_error=errors)
    await repeat(attempt, on=DatabaseDownError, pause=_POLL_SECONDS)

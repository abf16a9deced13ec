"""When a webhook may be called. It is in the database, so that it holds for all workers, responses and alerts."""

import time

from sqlalchemy import Connection, select

from headend.operations.storage.records import Webhook
from headend.operations.storage.rows import webhook_from
from headend.operations.storage.tables import WEBHOOK


def take_calls(sql: Connection, name: str, wanted: int) -> int:
    """Returns how many of the wanted calls may be made now, and counts them against the allowed rate."""
    own, now = WEBHOOK.c.name == name, time.time()
    free = own, ~WEBHOOK.c.gone, WEBHOOK.c.not_before <= now
    if (rate := sql.scalar(select(WEBHOOK.c.allowed_rate).where(*free))) is None:
        return 0
    return sql.execute(WEBHOOK.update().where(*free), {"not_before": now + 60 / rate}).rowcount if rate else wanted


def hold_calls(sql: Connection, webhook: Webhook, seconds: float, *, gone: bool) -> None:
    """Stops calls for a time, or for good. It does nothing if the webhook has been given another URL meanwhile."""
    own, until = WEBHOOK.c.name == webhook.name, time.time() + seconds
    if (row := sql.execute(select(WEBHOOK).where(own)).first()) and webhook_from(row).url == webhook.url:
        sql.execute(WEBHOOK.update().where(own, WEBHOOK.c.not_before < until), {"not_before": until})
        if gone:
            sql.execute(WEBHOOK.update().where(own), {"gone": True})

"""Pushes alerts to webhooks: at least once, and to each webhook one at a time and in order."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial

import aiohttp
from sqlalchemy import Connection

from headend.events.alerts import Alert, encoded
from headend.operations.delivery.outcomes import Outcome
from headend.operations.delivery.webhook_push import TOO_LARGE, post
from headend.operations.delivery.webhooks import TIMEOUT_SECONDS, new_session
from headend.operations.engine.worker import POLL_SECONDS
from headend.operations.envelopes import CLOUD_EVENT_TYPE, Form
from headend.operations.storage.alerts import claim_alert, finish_alert, retry_alert, webhooks_with_due_alerts
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.records import AlertPush, Webhook
from headend.operations.storage.webhooks import find_webhook
from headend.sql.errors import DatabaseDownError

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 60
ITEMS_IF_TOO_LARGE = 50


class AlertPusher:
    """Works through the queue of each webhook that has a due alert. A slow webhook holds up no other."""

    def __init__(self, store: OperationStore, outbox: Outbox) -> None:
        self._store = store
        self._outbox = outbox
        self._busy: set[str] = set()

    async def run(self) -> None:
        async with new_session() as session, asyncio.TaskGroup() as tasks:
            while True:
                with suppress(DatabaseDownError):
                    for name in set(await self._store.database.read(webhooks_with_due_alerts)) - self._busy:
                        self._busy.add(name)
                        tasks.create_task(self._push_all(session, name))
                await asyncio.sleep(POLL_SECONDS)

    async def _push_all(self, session: aiohttp.ClientSession, name: str) -> None:
        try:
            with suppress(DatabaseDownError):
                while push := await self._claim(name):
                    alert = push.webhook.alerts.narrowed(push.alert)  # by today's filter, which may have changed
                    outcome = await _send(session, push.webhook, alert) if alert else Outcome()
                    await self._store.write(partial(self._record, push=push, outcome=outcome))
        finally:
            self._busy.discard(name)

    async def _claim(self, name: str) -> AlertPush | None:
        """Waits for a call that is about to be allowed, or else waiting responses would take every one."""
        database = self._store.database
        webhook = await database.read(partial(find_webhook, name=name))
        if webhook is None or (wait := webhook.not_before - time.time()) > 2 * POLL_SECONDS:
            return None
        await asyncio.sleep(max(wait, 0))
        return await database.write(partial(claim_alert, name=name, seconds=3 * TIMEOUT_SECONDS))

    def _record(self, sql: Connection, push: AlertPush, outcome: Outcome) -> None:
        """Schedules a retry, or goes on to the next alert. One that is refused for good becomes a dead letter."""
        if (problem := outcome.problem) and not outcome.permanent:
            retry_alert(sql, push, problem, time.time() + min(2 ** min(push.tries, 16), LONGEST_PAUSE_SECONDS))
        elif finish_alert(sql, push, problem) and problem:
            name, alert = push.webhook.name, push.alert
            log.warning("gave up pushing the alert %s to %s: %s", alert.id, name, problem)
            self._outbox.dead_letter(sql, alert.id, encoded(alert.cloud_event()), problem, f"webhook {name}")
        outcome.hold(sql, push.webhook)


async def _send(session: aiohttp.ClientSession, webhook: Webhook, alert: Alert) -> Outcome:
    """Posts an alert. The largest failures make the largest alerts, so one that is too large goes again, cut short."""
    outcome = await post(session, webhook, alert.id, *_body(alert, webhook.form, None))
    if outcome.problem == TOO_LARGE and len(alert.items) > ITEMS_IF_TOO_LARGE:
        return await post(session, webhook, alert.id, *_body(alert, webhook.form, ITEMS_IF_TOO_LARGE))
    return outcome


def _body(alert: Alert, form: Form, most_items: int | None) -> tuple[bytes, str]:
    event = alert.event_grid() if form is Form.EVENT_GRID else alert.cloud_event()
    event["data"]["items"] = alert.items[:most_items]
    return (encoded([event]), "application/json") if form is Form.EVENT_GRID else (encoded(event), CLOUD_EVENT_TYPE)

"""Pushes responses to webhooks: at least once, and each operation's in order. A slow webhook holds up no other."""

import asyncio
import base64
import hmac
import logging
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import aiohttp
from sqlalchemy import Connection

from headend.operations.delivery.outcomes import Outcome, outcome_of
from headend.operations.delivery.proxies import proxy_for
from headend.operations.delivery.webhooks import (
    ORIGIN,
    TIMEOUT_SECONDS,
    authorization_header,
    describe_failure,
    key_in,
    new_session,
)
from headend.operations.engine.worker import POLL_SECONDS
from headend.operations.envelopes import Form
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.records import Push, Webhook
from headend.operations.storage.webhooks import claim_pushes, finish_push, retry_push, webhooks_with_due_pushes
from headend.sql.errors import DatabaseDownError

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 86_400  # from the response's own time
LONGEST_PAUSE_SECONDS = 600
TOO_LARGE = "status 413"
_AT_ONCE = 8  # for each webhook


def signature(secret: str, event_id: str, timestamp: int, body: bytes) -> str:
    """Returns the value of the `webhook-signature` header, as Standard Webhooks defines it."""
    digest = hmac.digest(key_in(secret), f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


class Pusher:
    """Claims due pushes and posts them, a few at a time for each webhook."""

    def __init__(self, store: OperationStore, outbox: Outbox) -> None:
        self._store = store
        self._outbox = outbox
        self._busy: Counter[str] = Counter()

    async def run(self) -> None:
        database = self._store.database
        async with new_session() as session, asyncio.TaskGroup() as tasks:
            with self._store.changes() as changed:
                while True:
                    changed.clear()
                    pause = POLL_SECONDS
                    with suppress(DatabaseDownError):
                        for webhook in await database.read(webhooks_with_due_pushes):
                            if (wait := webhook.not_before - time.time()) > 0:
                                pause = min(pause, wait)
                            elif free := _AT_ONCE - self._busy[webhook.name]:
                                claim = partial(claim_pushes, webhook=webhook, limit=free, seconds=2 * TIMEOUT_SECONDS)
                                for push in await database.write(claim):
                                    self._busy[webhook.name] += 1
                                    tasks.create_task(self._push(session, push, changed))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(pause):
                            await changed.wait()

    async def _push(self, session: aiohttp.ClientSession, push: Push, changed: asyncio.Event) -> None:
        try:
            outcome = await _send(session, push)
            with suppress(DatabaseDownError):
                await self._store.write(partial(self._record_attempt, push=push, outcome=outcome))
        finally:
            self._busy -= Counter([push.webhook.name])  # which drops a count of 0
            changed.set()

    def _record_attempt(self, sql: Connection, push: Push, outcome: Outcome) -> None:
        """Schedules a retry, or goes on to the next response. One that is given up becomes a dead letter."""
        now, event, name, problem = time.time(), push.event, push.webhook.name, outcome.problem
        if outcome.gone or (problem and not outcome.permanent and now - event.time < GIVE_UP_SECONDS):
            retry_push(sql, push, problem, now + min(2 ** min(push.tries, 16), LONGEST_PAUSE_SECONDS))
        elif finish_push(sql, push, problem) and problem:
            log.warning("gave up pushing a response of %r to %s: %s", event.request_id, name, problem)
            body, _ = event.body(Form.CLOUD_EVENTS)
            self._outbox.dead_letter(sql, event.request_id, body, problem, f"webhook {name}")
        outcome.hold(sql, push.webhook)


async def _send(session: aiohttp.ClientSession, push: Push) -> Outcome:
    event = push.event
    return await post(session, push.webhook, event.id, *event.body(push.webhook.form), traceparent=event.traceparent)


async def post(
    session: aiohttp.ClientSession, webhook: Webhook, event_id: str, body: bytes, content_type: str, **more: str
) -> Outcome:
    """Posts one event, with `more` headers."""
    now = int(time.time())
    headers = {
        "Content-Type": content_type,
        **more,
        "webhook-id": event_id,
        "webhook-timestamp": str(now),
        "webhook-signature": signature(webhook.secret, event_id, now, body),
        **authorization_header(webhook),
    }
    grid = webhook.form == Form.EVENT_GRID
    headers |= {"aeg-event-type": "Notification"} if grid else {"WebHook-Request-Origin": ORIGIN}
    proxy = proxy_for(webhook.url)
    try:
        async with session.post(webhook.url, data=body, headers=headers, allow_redirects=False, proxy=proxy) as answer:
            return outcome_of(answer.status, answer.headers.get("Retry-After", ""))
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return Outcome(describe_failure(error))

"""Pushes responses to webhooks: at least once, and each operation's in order. A slow webhook holds up no other."""

import asyncio
import base64
import hmac
import logging
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import aiohttp
from sqlalchemy import ColumnElement, Connection, Select, select

from headend.operations.delivery.webhooks import ORIGIN, PATIENCE_SECONDS, key_in, new_session, why_unanswered
from headend.operations.engine.worker import POLL_SECONDS
from headend.operations.envelopes import Event, Form
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.outbox import Outbox
from headend.operations.storage.tables import OPERATION, PUSH, RESPONSE, WEBHOOK
from headend.sql.database import DatabaseDownError

log = logging.getLogger(__name__)

GIVE_UP_SECONDS = 86_400  # from the response's own time
LONGEST_PAUSE_SECONDS = 600
_AT_ONCE = 8  # for each webhook
_NO_USE_REPEATING = (400, 413)


class _Push(NamedTuple):
    row: Any
    webhook: Any
    event: Event


def signature(secret: str, event_id: str, timestamp: int, body: bytes) -> str:
    """As Standard Webhooks has it."""
    digest = hmac.digest(key_in(secret), f"{event_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{base64.b64encode(digest).decode()}"


class Pusher:
    def __init__(self, ledger: OperationStore, outbox: Outbox) -> None:
        self._ledger = ledger
        self._outbox = outbox
        self._busy: Counter[str] = Counter()

    async def run(self) -> None:
        database = self._ledger.database
        async with new_session() as session, asyncio.TaskGroup() as tasks:
            with self._ledger.changes() as changed:
                while True:
                    changed.clear()
                    with suppress(DatabaseDownError):
                        for webhook in await database.read(_owed):
                            if free := _AT_ONCE - self._busy[webhook.name]:
                                for push in await database.write(partial(_claim, webhook=webhook, most=free)):
                                    self._busy[webhook.name] += 1
                                    tasks.create_task(self._push(session, push, changed))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(POLL_SECONDS):
                            await changed.wait()

    async def _push(self, session: aiohttp.ClientSession, push: _Push, changed: asyncio.Event) -> None:
        try:
            problem, hopeless = await _send(session, push)
            with suppress(DatabaseDownError):
                await self._ledger.write(partial(self._settle, push=push, problem=problem, hopeless=hopeless))
        finally:
            self._busy[push.webhook.name] -= 1
            changed.set()

    def _settle(self, sql: Connection, push: _Push, problem: str, hopeless: bool) -> None:
        row, webhook, event = push
        now, hook = time.time(), WEBHOOK.update().where(WEBHOOK.c.name == webhook.name)
        # Under the operation's lock, or a response that comes just now would find the row there and then lose it.
        last = sql.scalar(select(OPERATION.c.sequence).where(OPERATION.c.number == row.operation).with_for_update())
        if problem or webhook.last_error:
            sql.execute(hook, {"last_error": problem})
        if problem and not hopeless and now - event.time < GIVE_UP_SECONDS:
            pause = min(2 ** min(row.tries, 16), LONGEST_PAUSE_SECONDS)
            sql.execute(PUSH.update().where(*_this(row)), {"tries": row.tries + 1, "due_time": now + pause})
            return
        onward = PUSH.update().values(sequence=row.sequence + 1, tries=0, due_time=now)
        if (
            sql.execute((onward if row.sequence < (last or 0) else PUSH.delete()).where(*_this(row))).rowcount
            and problem
        ):
            log.warning("gave up pushing a response of %r to %s: %s", event.request_id, webhook.name, problem)
            sql.execute(hook.values(dead_letters=WEBHOOK.c.dead_letters + 1))
            body, _ = event.body(Form.CLOUD_EVENTS)
            self._outbox.dead_letter(sql, event.request_id, body, problem, f"webhook {webhook.name}")


def _this(row: Any) -> tuple[ColumnElement[bool], ...]:
    return PUSH.c.operation == row.operation, PUSH.c.webhook == row.webhook, PUSH.c.sequence == row.sequence


def _due(webhook: Any) -> Select[Any]:
    return select(PUSH).where(PUSH.c.webhook == webhook, PUSH.c.due_time <= time.time())


def _owed(sql: Connection) -> list[Any]:
    return list(sql.execute(select(WEBHOOK).where(_due(WEBHOOK.c.name).exists())))


def _claim(sql: Connection, webhook: Any, most: int) -> list[_Push]:
    pushes = []
    due = _due(webhook.name).order_by(PUSH.c.due_time).limit(most).with_for_update(skip_locked=True)
    for row in sql.execute(due).all():
        sql.execute(PUSH.update().where(*_this(row)), {"due_time": time.time() + 2 * PATIENCE_SECONDS})
        operation = sql.execute(select(OPERATION).where(OPERATION.c.number == row.operation)).one()
        its = RESPONSE.c.operation == row.operation, RESPONSE.c.sequence == row.sequence
        pushes.append(_Push(row, webhook, Event.of(operation, sql.execute(select(RESPONSE).where(*its)).one())))
    return pushes


async def _send(session: aiohttp.ClientSession, push: _Push) -> tuple[str, bool]:
    """What went wrong, if anything, and whether it is no use trying again."""
    _, webhook, event = push
    (body, content_type), now = event.body(Form(webhook.form)), int(time.time())
    headers = {
        "Content-Type": content_type,
        "traceparent": event.traceparent,
        "webhook-id": event.id,
        "webhook-timestamp": str(now),
        "webhook-signature": signature(webhook.secret, event.id, now, body),
    }
    grid = webhook.form == Form.EVENT_GRID
    headers |= {"aeg-event-type": "Notification"} if grid else {"WebHook-Request-Origin": ORIGIN}
    try:
        async with session.post(webhook.url, data=body, headers=headers, allow_redirects=False) as answer:
            return "" if 200 <= answer.status < 300 else f"status {answer.status}", answer.status in _NO_USE_REPEATING
    except (aiohttp.ClientError, TimeoutError) as error:
        return why_unanswered(error), False

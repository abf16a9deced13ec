"""Stores webhooks, and how far each has come in every operation's responses."""

import json
import time
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from headend.operations.storage.records import Push, Webhook
from headend.operations.storage.rows import event_from, operation_from, webhook_from
from headend.operations.storage.tables import ALERT_PUSH, OPERATION, PUSH, RESPONSE, WEBHOOK
from headend.operations.storage.webhook_pace import take_calls
from headend.sql.bulk import insert_new


def insert_webhook(sql: Connection, webhook: Webhook) -> bool:
    """Stores a new webhook, and returns False if its name is taken."""
    row = _settings(webhook) | {"name": webhook.name, "secret": webhook.secret, "dead_letters": 0}
    return sql.execute(insert_new(sql, WEBHOOK).returning(WEBHOOK.c.name), row).first() is not None


def find_webhook(sql: Connection, name: str) -> Webhook | None:
    row = sql.execute(select(WEBHOOK).where(WEBHOOK.c.name == name)).first()
    return webhook_from(row) if row else None


def replace_webhook(sql: Connection, webhook: Webhook, *, keep_secret: bool) -> None:
    """Changes a webhook's settings, and keeps its backlog and its count of dead letters."""
    columns = _settings(webhook) | ({} if keep_secret else {"secret": webhook.secret})
    sql.execute(WEBHOOK.update().where(WEBHOOK.c.name == webhook.name), columns)


def _settings(webhook: Webhook) -> dict[str, Any]:
    return {
        "url": webhook.url,
        "form": webhook.form.value,
        "last_error": "",
        "auth_header": webhook.authorization,
        "alert_filter": json.dumps(webhook.alerts._asdict()) if webhook.alerts.types else "",
        "responses": webhook.responses,
        "allowed_rate": webhook.allowed_rate,
        "not_before": 0,
        "gone": False,
    }


def delete_webhook(sql: Connection, name: str) -> bool:
    """Deletes a webhook with its backlog, and returns False if there is none of that name."""
    if not sql.execute(WEBHOOK.delete().where(WEBHOOK.c.name == name)).rowcount:
        return False
    sql.execute(PUSH.delete().where(PUSH.c.webhook == name))
    sql.execute(ALERT_PUSH.delete().where(ALERT_PUSH.c.webhook == name))
    return True


def backlogs(sql: Connection) -> dict[Webhook, int]:
    """Returns every webhook, in order of name, with the number of operations that have responses left for it."""
    backlog = select(func.count()).where(PUSH.c.webhook == WEBHOOK.c.name).scalar_subquery().label("backlog")
    return {webhook_from(row): row.backlog for row in sql.execute(select(WEBHOOK, backlog).order_by(WEBHOOK.c.name))}


def webhooks_with_due_pushes(sql: Connection) -> list[Webhook]:
    return list(map(webhook_from, sql.execute(select(WEBHOOK).where(~WEBHOOK.c.gone, _due(WEBHOOK.c.name).exists()))))


def claim_pushes(sql: Connection, webhook: Webhook, limit: int, seconds: float) -> list[Push]:
    """Takes the pushes that have been due longest, and hides them from other workers for `seconds`."""
    pushes = []
    limit = take_calls(sql, webhook.name, limit)  # first, since every transaction locks a webhook before its pushes
    due = _due(webhook.name).order_by(PUSH.c.due_time).limit(limit).with_for_update(skip_locked=True)
    for row in sql.execute(due).all():
        operation = operation_from(sql.execute(select(OPERATION).where(OPERATION.c.number == row.operation)).one())
        response = select(RESPONSE).where(RESPONSE.c.operation == row.operation, RESPONSE.c.sequence == row.sequence)
        push = Push(row.operation, webhook, event_from(operation, sql.execute(response).one()), row.tries)
        sql.execute(PUSH.update().where(*_row_of(push)), {"due_time": time.time() + seconds})
        pushes.append(push)
    return pushes


def retry_push(sql: Connection, push: Push, problem: str, due_time: float) -> None:
    """Records a failed attempt, and when the next is due."""
    _note_attempt(sql, push, problem)
    sql.execute(PUSH.update().where(*_row_of(push)), {"tries": push.tries + 1, "due_time": due_time})


def finish_push(sql: Connection, push: Push, problem: str) -> bool:
    """Goes on to the operation's next response, and returns False if another worker has done so already.

    With a `problem` the response was given up, and is counted as a dead letter.
    """
    last_sequence, sequence = _note_attempt(sql, push, problem), push.event.sequence
    advance = PUSH.update().values(sequence=sequence + 1, tries=0, due_time=time.time())
    if not sql.execute((advance if sequence < last_sequence else PUSH.delete()).where(*_row_of(push))).rowcount:
        return False
    if problem:
        update = WEBHOOK.update().where(WEBHOOK.c.name == push.webhook.name)
        sql.execute(update.values(dead_letters=WEBHOOK.c.dead_letters + 1))
    return True


def _note_attempt(sql: Connection, push: Push, problem: str) -> int:
    """Locks the operation, stores the webhook's last error, and returns the sequence of the operation's last response.

    Without the lock, a response that is stored just now could find the push's row, which is then deleted.
    """
    last = sql.scalar(select(OPERATION.c.sequence).where(OPERATION.c.number == push.operation).with_for_update())
    if problem or push.webhook.last_error:
        sql.execute(WEBHOOK.update().where(WEBHOOK.c.name == push.webhook.name), {"last_error": problem})
    return last or 0


def _row_of(push: Push) -> tuple[ColumnElement[bool], ...]:
    columns = PUSH.c
    return (
        columns.operation == push.operation,
        columns.webhook == push.webhook.name,
        columns.sequence == push.event.sequence,
    )


def _due(webhook: str | ColumnElement[str]) -> Select[Any]:
    return select(PUSH).where(PUSH.c.webhook == webhook, PUSH.c.due_time <= time.time())

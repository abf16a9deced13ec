"""Stores alerts, and for each webhook the queue of those that it is still owed."""

import time
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

from headend.events.alerts import KEEP_SECONDS, Alert, alert_in
from headend.operations.storage.records import AlertPush
from headend.operations.storage.rows import webhook_from
from headend.operations.storage.tables import ALERT, ALERT_PUSH, WEBHOOK
from headend.operations.storage.webhook_pace import take_calls
from headend.sql.bulk import insert_new

# The topic offers an alert for `KEEP_SECONDS`. Its row stays longer, or it would be taken for a new one.
_EXPIRE_SECONDS = KEEP_SECONDS + 3_600


def unknown_ids(sql: Connection, ids: Collection[str]) -> set[str]:
    return set(ids).difference(sql.scalars(select(ALERT.c.id).where(ALERT.c.id.in_(ids))))


def insert_alert(sql: Connection, alert: Alert, event: bytes) -> bool:
    """Stores an alert and queues it for the webhooks that want it. Returns False if it is stored already.

    Every replica stores the same alerts in the same order, and waits here for one that is ahead of it. So the numbers
    rise in the order of the topic.
    """
    row = {"id": alert.id, "event": event, "create_time": alert.time}
    if (number := sql.scalar(insert_new(sql, ALERT).returning(ALERT.c.number), row)) is None:
        return False
    for webhook in map(webhook_from, sql.execute(select(WEBHOOK).where(WEBHOOK.c.alert_filter != "")).all()):
        if webhook.alerts.narrowed(alert):
            sql.execute(ALERT_PUSH.insert(), {"webhook": webhook.name, "alert": number, "tries": 0, "due_time": 0})
    return True


def alerts_before(sql: Connection, number: int | None, limit: int) -> Iterator[tuple[int, bytes]]:
    """Yields the numbers and the events of stored alerts, the newest first. Each is read only when it is reached."""
    numbers = select(ALERT.c.number).order_by(ALERT.c.number.desc()).limit(limit)
    for each in sql.scalars(numbers if number is None else numbers.where(ALERT.c.number < number)).all():
        yield each, _event(sql, each)


def alert_backlogs(sql: Connection) -> dict[str, int]:
    """Returns how many alerts wait for each webhook that is owed any."""
    counts = select(ALERT_PUSH.c.webhook, func.count().label("owed")).group_by(ALERT_PUSH.c.webhook)
    return {row.webhook: row.owed for row in sql.execute(counts)}


def webhooks_with_due_alerts(sql: Connection) -> list[str]:
    due_time = _head(WEBHOOK.c.name).with_only_columns(ALERT_PUSH.c.due_time).scalar_subquery()
    return list(sql.scalars(select(WEBHOOK.c.name).where(~WEBHOOK.c.gone, due_time <= time.time())))


def claim_alert(sql: Connection, name: str, seconds: float) -> AlertPush | None:
    """Takes a webhook's oldest alert if it is due, and hides the whole queue from other workers for `seconds`."""
    head, now = sql.execute(_head(name)).first(), time.time()
    webhook = sql.execute(select(WEBHOOK).where(WEBHOOK.c.name == name)).first()
    if head is None or webhook is None or head.due_time > now or not take_calls(sql, name, 1):
        return None
    claim = ALERT_PUSH.update().where(*_row(name, head.alert), ALERT_PUSH.c.due_time <= now)
    if not sql.execute(claim, {"due_time": now + seconds}).rowcount:
        return None
    return AlertPush(head.alert, webhook_from(webhook), alert_in(_event(sql, head.alert)), head.tries)


def retry_alert(sql: Connection, push: AlertPush, problem: str, due_time: float) -> None:
    """Records a failed attempt, and when the next is due."""
    name = push.webhook.name
    sql.execute(WEBHOOK.update().where(WEBHOOK.c.name == name), {"last_error": problem})
    sql.execute(ALERT_PUSH.update().where(*_row(name, push.number)), {"tries": push.tries + 1, "due_time": due_time})


def finish_alert(sql: Connection, push: AlertPush, problem: str) -> bool:
    """Goes on to the next alert, and returns False if another worker has done so already.

    With a `problem` the alert was given up, and is counted as a dead letter.
    """
    name = push.webhook.name
    if problem or push.webhook.last_error:
        sql.execute(WEBHOOK.update().where(WEBHOOK.c.name == name), {"last_error": problem})
    finished = bool(sql.execute(ALERT_PUSH.delete().where(*_row(name, push.number))).rowcount)
    if finished and problem:
        _count_dead_letters(sql, name, 1)
    return finished


def delete_expired_alerts(sql: Connection) -> None:
    """Deletes old alerts. Those that a webhook never took count as its dead letters."""
    old = ALERT.c.create_time < time.time() - _EXPIRE_SECONDS
    pushes = ALERT_PUSH.delete().where(ALERT_PUSH.c.alert.in_(select(ALERT.c.number).where(old)))
    for name, count in sorted(Counter(sql.scalars(pushes.returning(ALERT_PUSH.c.webhook))).items()):
        _count_dead_letters(sql, name, count)
    sql.execute(ALERT.delete().where(old))


def _count_dead_letters(sql: Connection, name: str, count: int) -> None:
    sql.execute(WEBHOOK.update().where(WEBHOOK.c.name == name).values(dead_letters=WEBHOOK.c.dead_letters + count))


def _event(sql: Connection, number: int) -> bytes:
    event: bytes = sql.execute(select(ALERT.c.event).where(ALERT.c.number == number)).scalar_one()
    return event


def _head(webhook: str | ColumnElement[str]) -> Select[Any]:
    return select(ALERT_PUSH).where(ALERT_PUSH.c.webhook == webhook).order_by(ALERT_PUSH.c.alert).limit(1)


def _row(webhook: str, number: int) -> tuple[ColumnElement[bool], ...]:
    return ALERT_PUSH.c.webhook == webhook, ALERT_PUSH.c.alert == number

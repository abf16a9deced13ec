"""Stores responses and dead letters, and queues them for the topics and webhooks in the same transaction."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Select, func, select, true

from headend.eventlog.log import MAX_RECORD_BYTES
from headend.events import alerts
from headend.events.topics import ALERTS, OPERATION_DEAD_LETTERS, OPERATION_RESPONSES
from headend.operations.encode_status import encode_status
from headend.operations.envelopes import CLOUD_EVENT_TYPE, SOURCE, Event, Form
from headend.operations.protocol import MAX_ATTRIBUTE_LENGTH, Response, dumps, loads, storable
from headend.operations.storage.records import Operation, OutboxRecord
from headend.operations.storage.tables import OUTBOX, PUSH, RESPONSE, WEBHOOK
from headend.sql.bulk import insert_new, insert_rows

MAX_OUTBOX_BYTES = 256 * 2**20

_DEAD_LETTER_BYTES = MAX_RECORD_BYTES - 100_000
_BATCH_RECORDS = 100
_WEBHOOKS = select(WEBHOOK.c.name).where(WEBHOOK.c.responses)


class Outbox:
    """Queues what is to be delivered. With `topics=False` there is no Kafka, so nothing is kept for a topic."""

    def __init__(self, *, topics: bool) -> None:
        self._topics = topics

    def respond(self, sql: Connection, answered: Sequence[tuple[Operation, Sequence[Response]]], now: float) -> None:
        """Stores responses and queues them.

        Each operation must be locked, and its `sequence` must count these responses already.
        """
        rows, events, pushes = [], [], []
        for operation, responses in answered:
            first, own = operation.sequence - len(responses) + 1, {"operation": operation.number}
            pushes.append(own | {"sequence": first, "tries": 0, "due_time": now})
            for sequence, (kind, data) in enumerate(responses, first):
                text = dumps(data | encode_status(kind, operation.id))
                rows.append(own | {"sequence": sequence, "event_type": kind, "data": text, "create_time": now})
                events.append(operation.event(sequence, kind, text, now))
        insert_rows(sql, RESPONSE, rows)
        if self._topics:
            insert_rows(sql, OUTBOX, list(map(_for_topic, events)))
        if pushes and (webhooks := sql.scalars(_WEBHOOKS).all()):
            sql.execute(insert_new(sql, PUSH), [push | {"webhook": name} for push in pushes for name in webhooks])

    def alert(self, sql: Connection, alert: alerts.Alert, event: bytes) -> None:
        """Queues an alert's CloudEvent for the topic of alerts."""
        if self._topics:
            headers = {"ce_specversion": "1.0", "ce_id": alert.id, "ce_type": alert.type, "ce_source": alerts.SOURCE}
            insert_rows(sql, OUTBOX, [_row(ALERTS, alert.id, event, headers | {"content-type": CLOUD_EVENT_TYPE})])

    def dead_letter(self, sql: Connection, key: str, value: bytes, reason: str, origin: str) -> None:
        """Queues a message that could not be read or delivered for the dead-letter topic."""
        if self._topics:
            headers = {"headend-reason": storable(reason), "headend-origin": origin}
            key = storable(key[:MAX_ATTRIBUTE_LENGTH])
            insert_rows(sql, OUTBOX, [_row(OPERATION_DEAD_LETTERS, key, value[:_DEAD_LETTER_BYTES], headers)])


def has_records(sql: Connection, topic: str) -> bool:
    return sql.scalar(select(OUTBOX.c.number).where(OUTBOX.c.topic == topic).limit(1)) is not None


def why_full(sql: Connection) -> str:
    """Returns why new requests are refused, if too much waits to be published."""
    size = sql.scalar(select(func.sum(func.length(OUTBOX.c.value))).where(OUTBOX.c.topic == OPERATION_RESPONSES))
    if (size or 0) <= MAX_OUTBOX_BYTES:
        return ""
    return (
        f"the outbox is full: over {MAX_OUTBOX_BYTES >> 20} MiB of responses wait for Kafka, "
        "and requests are refused until they are published"
    )


def mark_batch(sql: Connection, topic: str) -> list[OutboxRecord]:
    """Returns the batch that is under way, or else marks the oldest records as a new one."""
    own = select(OUTBOX).where(OUTBOX.c.topic == topic).order_by(OUTBOX.c.number)
    head = sql.execute(own.with_only_columns(OUTBOX.c.number, OUTBOX.c.batch).limit(_BATCH_RECORDS)).all()
    if batch := next((row.batch for row in head if row.batch), ""):
        # All of it: on PostgreSQL, records with lower numbers can commit later, and push some out of the head.
        return _records(sql, own.where(OUTBOX.c.batch == batch))
    batch, these = secrets.token_hex(8), OUTBOX.c.number.in_([row.number for row in head])
    marked = sql.execute(OUTBOX.update().where(these, OUTBOX.c.batch == ""), {"batch": batch}).rowcount
    # A leader that does not know that it is deposed may have marked older ones just now, which must go first.
    return _records(sql, own.where(these)) if marked == len(head) else []


def delete_batch(sql: Connection, batch: str, numbers: Sequence[int] | None) -> None:
    """Deletes a batch that has been appended. Without its `numbers`, the whole outbox is scanned."""
    sql.execute(OUTBOX.delete().where(OUTBOX.c.batch == batch, OUTBOX.c.number.in_(numbers) if numbers else true()))


def _records(sql: Connection, query: Select[Any]) -> list[OutboxRecord]:
    return [OutboxRecord(row.number, row.key, row.value, loads(row.headers), row.batch) for row in sql.execute(query)]


def _for_topic(event: Event) -> Mapping[str, Any]:
    """Writes a response as a structured CloudEvent, and repeats in headers the attributes that consumers route by."""
    value, content_type = event.body(Form.CLOUD_EVENTS)
    headers = {"ce_specversion": "1.0", "ce_id": event.id, "ce_type": event.event_type, "ce_source": SOURCE}
    headers |= {"content-type": content_type, "traceparent": event.traceparent}
    return _row(OPERATION_RESPONSES, event.request_id, value, headers)


def _row(topic: str, key: str, value: bytes, headers: Mapping[str, str]) -> Mapping[str, Any]:
    return {"topic": topic, "key": key, "value": value, "headers": dumps(headers), "batch": ""}

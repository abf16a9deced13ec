"""Stores responses and dead letters, each together with the duty to publish it and to push it."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, select

from headend.eventlog.log import MAX_RECORD_BYTES
from headend.events.topics import OPERATION_DEAD_LETTERS, OPERATION_RESPONSES
from headend.operations.engine.results import storable
from headend.operations.envelopes import SOURCE, Event, Form
from headend.operations.protocol import MAX_ATTRIBUTE_LENGTH, Response, dumps
from headend.operations.storage.tables import OUTBOX, PUSH, RESPONSE, WEBHOOK
from headend.sql.bulk import insert_new, insert_rows

_DEAD_LETTER_BYTES = MAX_RECORD_BYTES - 100_000
_WEBHOOKS = select(WEBHOOK.c.name)


class Outbox:
    """Without Kafka nobody could read a topic, so with `topics=False` nothing is kept for one."""

    def __init__(self, *, topics: bool) -> None:
        self._topics = topics

    def respond(self, sql: Connection, answered: Sequence[tuple[Any, Sequence[Response]]], now: float) -> None:
        """Each operation's row is locked, and its `sequence` counts these responses already."""
        rows, pushes = [], []
        for operation, responses in answered:
            first, own = operation.sequence - len(responses) + 1, {"operation": operation.number}
            pushes.append(own | {"sequence": first, "tries": 0, "due_time": now})
            for sequence, (kind, data) in enumerate(responses, first):
                row = own | {"sequence": sequence, "event_type": kind, "data": dumps(data), "create_time": now}
                rows.append((operation, row))
        insert_rows(sql, RESPONSE, [row for _, row in rows])
        if self._topics:
            events = [Event.of(operation, SimpleNamespace(**row)) for operation, row in rows]
            insert_rows(sql, OUTBOX, list(map(_for_topic, events)))
        if pushes and (webhooks := sql.scalars(_WEBHOOKS).all()):
            sql.execute(insert_new(sql, PUSH), [push | {"webhook": name} for push in pushes for name in webhooks])

    def dead_letter(self, sql: Connection, key: str, value: bytes, reason: str, origin: str) -> None:
        if self._topics:
            headers = {"headend-reason": storable(reason), "headend-origin": origin}
            key = storable(key[:MAX_ATTRIBUTE_LENGTH])
            insert_rows(sql, OUTBOX, [_row(OPERATION_DEAD_LETTERS, key, value[:_DEAD_LETTER_BYTES], headers)])


def _for_topic(event: Event) -> Mapping[str, Any]:
    """Structured, with the attributes that a consumer routes by repeated in headers."""
    value, content_type = event.body(Form.CLOUD_EVENTS)
    headers = {"ce_specversion": "1.0", "ce_id": event.id, "ce_type": event.event_type, "ce_source": SOURCE}
    headers |= {"content-type": content_type, "traceparent": event.traceparent}
    return _row(OPERATION_RESPONSES, event.request_id, value, headers)


def _row(topic: str, key: str, value: bytes, headers: Mapping[str, str]) -> Mapping[str, Any]:
    return {"topic": topic, "key": key, "value": value, "headers": dumps(headers), "batch": ""}

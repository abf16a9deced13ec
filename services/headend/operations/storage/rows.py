"""Turns database rows into records."""

import json
from typing import Any

from sqlalchemy import Row

from headend.operations.alert_filter import AlertFilter
from headend.operations.envelopes import Event, Form
from headend.operations.protocol import Lane, State
from headend.operations.storage.records import Operation, OperationSummary, Webhook


def operation_from(row: Row[Any]) -> Operation:
    return Operation(**_operation_fields(row))


def summary_from(row: Row[Any]) -> OperationSummary:
    return OperationSummary(**_operation_fields(row))


def event_from(operation: Operation, response: Row[Any]) -> Event:
    return operation.event(response.sequence, response.event_type, response.data, response.create_time)


def webhook_from(row: Row[Any]) -> Webhook:
    lists = json.loads(row.alert_filter or "{}")
    alerts = AlertFilter(*(tuple(lists.get(name, ())) for name in AlertFilter._fields))
    counts, wants = (row.dead_letters, row.last_error), (alerts, row.responses)
    pace = row.allowed_rate, row.not_before, row.gone
    return Webhook(row.name, row.url, Form(row.form), row.secret, *counts, row.auth_header, *wants, *pace)


def _operation_fields(row: Row[Any]) -> dict[str, Any]:
    fields = dict(zip(row._fields, row, strict=True))
    fields.update(lane=Lane(fields["lane"]), state=State(fields["state"]), failed_attempts=fields.pop("setbacks"))
    return fields

"""Turns database rows into records."""

from typing import Any

from sqlalchemy import Row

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
    return Webhook(row.name, row.url, Form(row.form), row.secret, row.dead_letters, row.last_error)


def _operation_fields(row: Row[Any]) -> dict[str, Any]:
    fields = dict(zip(row._fields, row, strict=True))
    fields.update(lane=Lane(fields["lane"]), state=State(fields["state"]), failed_attempts=fields.pop("setbacks"))
    return fields

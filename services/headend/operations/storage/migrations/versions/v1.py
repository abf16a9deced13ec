"""Operations, their responses, the outbox, webhooks and locators."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, UniqueConstraint

revision = "1"
down_revision = None


def _required(**kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _serial() -> Column[Any]:
    return Column("number", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "operations_operation",
        _serial(),
        *_required(id=Text, source=Text, event_type=Text, data_version=Text, subject=Text),
        *_required(context=Text, data=Text, notes=Text, traceparent=Text, lane=Text, state=Text),
        *_required(lease=Integer, setbacks=Integer, cancel_requested=Boolean, sequence=Integer, percent=Integer),
        *_required(detail=Text, failure_code=Text, create_time=Double),
        *(Column(name, Double) for name in ("due_time", "start_time", "end_time")),
        UniqueConstraint("id", "source", name="operations_operation_request"),
    )
    op.create_index("operations_operation_due", "operations_operation", ["lane", "due_time"])
    op.create_index("operations_operation_state", "operations_operation", ["state", "number"])
    op.create_index("operations_operation_end", "operations_operation", ["end_time"])
    op.create_table(
        "operations_response",
        Column("operation", BigInteger, primary_key=True),
        Column("sequence", Integer, primary_key=True),
        *_required(event_type=Text, data=Text, create_time=Double),
    )
    op.create_table(
        "operations_outbox", _serial(), *_required(topic=Text, key=Text, value=LargeBinary, headers=Text, batch=Text)
    )
    op.create_index("operations_outbox_topic", "operations_outbox", ["topic", "number"])
    op.create_table(
        "operations_webhook",
        Column("name", Text, primary_key=True),
        *_required(url=Text, form=Text, secret=Text, dead_letters=Integer, last_error=Text),
    )
    op.create_table(
        "operations_push",
        Column("operation", BigInteger, primary_key=True),
        Column("webhook", Text, primary_key=True),
        *_required(sequence=Integer, tries=Integer, due_time=Double),
    )
    op.create_index("operations_push_due", "operations_push", ["webhook", "due_time"])
    op.create_table(
        "operations_locator",
        Column("name", Text, primary_key=True),
        *_required(token=Text, folder=Text, key=LargeBinary),
        UniqueConstraint("token", name="operations_locator_token"),
    )

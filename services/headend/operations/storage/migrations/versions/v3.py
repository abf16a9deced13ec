"""Alerts, and what a webhook asks for. The defaults keep a webhook of release 1 as it was."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, UniqueConstraint, true

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("operations_webhook", Column("auth_header", Text, nullable=False, server_default=""))
    op.add_column("operations_webhook", Column("alert_filter", Text, nullable=False, server_default=""))
    op.add_column("operations_webhook", Column("responses", Boolean, nullable=False, server_default=true()))
    op.create_table(
        "operations_alert",
        Column("number", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("id", Text, nullable=False),
        Column("event", LargeBinary, nullable=False),
        Column("create_time", Double, nullable=False),
        UniqueConstraint("id", name="operations_alert_id"),
    )
    op.create_index("operations_alert_time", "operations_alert", ["create_time"])
    op.create_table(
        "operations_alert_push",
        Column("webhook", Text, primary_key=True),
        Column("alert", BigInteger, primary_key=True),
        Column("tries", Integer, nullable=False),
        Column("due_time", Double, nullable=False),
    )

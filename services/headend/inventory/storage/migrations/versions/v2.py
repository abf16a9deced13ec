"""The longer retentions that a stream had, which hold for the grace period."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("inventory_stream", Column("earlier_retentions", LargeBinary))
    op.add_column("inventory_stream", Column("shorten_time", Double))
    op.create_index("ix_inventory_stream_shorten_time", "inventory_stream", ["shorten_time"])

"""Holds on ranges of archives."""

from alembic import op
from sqlalchemy import Boolean, Column, LargeBinary, Text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "inventory_hold",
        Column("id", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        Column("stream", Text, nullable=False),
        Column("released", Boolean, nullable=False),
        Column("hold", LargeBinary, nullable=False),
    )

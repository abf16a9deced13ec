"""Who sent each request, and the queue of audit records."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("operations_operation", Column("actor", LargeBinary))
    op.create_table(
        "operations_audit",
        Column("number", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("record", LargeBinary, nullable=False),
        Column("create_time", Double, nullable=False),
        sqlite_autoincrement=True,
    )

"""A request's fingerprint, and the tables with which each change of a blob is reported once."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("operations_operation", Column("fingerprint", Text, nullable=False, server_default=""))
    op.create_table(
        "operations_own_change",
        Column("number", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True),
        Column("uri", Text, nullable=False),
        Column("kind", Text, nullable=False),
        Column("claimed_by", Text, nullable=False),
        Column("create_time", Double, nullable=False),
    )
    op.create_index("operations_own_change_uri", "operations_own_change", ["uri"])
    op.create_table(
        "operations_watched_file",
        Column("container", Text, primary_key=True),
        Column("path", Text, primary_key=True),
        Column("version", Text, nullable=False),
        Column("reports", Integer, nullable=False),
        Column("change_time", Double, nullable=False),
    )

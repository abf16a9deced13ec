"""The earlier values of settings, and the former names of streams."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text

revision = "4"
down_revision = "3"

_NAME = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "inventory_write",
        Column("revision", BigInteger, primary_key=True, autoincrement=False),
        Column("write_time", Double, nullable=False),
        *(Column(name, Integer, nullable=False) for name in ("created", "changed", "deleted")),
        Column("undone_revision", BigInteger),
    )
    op.create_table(
        "inventory_edit",
        Column("revision", BigInteger, primary_key=True, autoincrement=False),
        Column("noun", _NAME, primary_key=True),
        Column("name", _NAME, primary_key=True),
        Column("present_name", _NAME, nullable=False, index=True),
        Column("old_settings", LargeBinary),
        Column("new_settings", LargeBinary),
    )
    op.add_column("inventory_stream", Column("renamed_to", Text))

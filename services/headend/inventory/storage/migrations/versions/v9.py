"""The indexes of due times leave out the streams that have none, which are nearly all."""

from alembic import op
from sqlalchemy import text

revision = "9"
down_revision = "8"


def upgrade() -> None:
    for column in ("shorten_time", "key_time"):
        name, is_set = f"ix_inventory_stream_{column}", text(f"{column} IS NOT NULL")
        op.drop_index(name, "inventory_stream")
        op.create_index(name, "inventory_stream", [column], sqlite_where=is_set, postgresql_where=is_set)

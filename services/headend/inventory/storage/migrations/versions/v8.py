"""Which versions of a stream's keys, and of the key of links, are in use. Null stands for those of release 1."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("inventory_cluster", Column("link_key", LargeBinary))
    op.add_column("inventory_stream", Column("key_versions", LargeBinary))
    op.add_column("inventory_stream", Column("key_time", Double))
    op.create_index("ix_inventory_stream_key_time", "inventory_stream", ["key_time"])

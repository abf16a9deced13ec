"""The audit log."""

from alembic import op
from sqlalchemy import BigInteger, Column, LargeBinary, Text

revision = "7"
down_revision = "6"

_NAME = Text().with_variant(Text(collation="C"), "postgresql")
_TEXTS = ("actor_id", "actor_name", "action", "target", "stream", "streamer")


def upgrade() -> None:
    op.create_table(
        "inventory_audit",
        Column("id", _NAME, primary_key=True),
        Column("event_time", BigInteger, nullable=False),
        Column("revision", BigInteger),
        *(Column(name, Text, nullable=False) for name in _TEXTS),
        Column("record", LargeBinary, nullable=False),
        *(Column(name, Text, nullable=False) for name in ("streams", "streamers")),
    )
    op.create_index("inventory_audit_time", "inventory_audit", ["event_time", "id"])
    for column in ("revision", "target", "stream", "streamer"):
        op.create_index(f"inventory_audit_{column}", "inventory_audit", [column, "event_time"])

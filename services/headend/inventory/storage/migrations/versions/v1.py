"""Streams, streamers, tokens, the outbox, and the cluster's identity."""

import secrets
import uuid
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, Text

revision = "1"
down_revision = None


def _required(**kinds: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _declared() -> list[Column[Any]]:
    return [
        Column("name", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        *_required(namespace=Text, labels=Text, search=Text, settings=LargeBinary, revision=BigInteger),
        *_required(create_time=Double, update_time=Double),
    ]


def upgrade() -> None:
    cluster = op.create_table(
        "inventory_cluster",
        Column("cluster_id", Text, primary_key=True),
        *_required(revision=BigInteger, edit_revision=BigInteger, secret=LargeBinary),
        Column("restore_time", Double),
    )
    op.create_table(
        "inventory_stream", *_declared(), Column("recording_stop_time", Double), Column("delete_time", Double)
    )
    op.create_table(
        "inventory_streamer",
        *_declared(),
        *_required(
            kind=Text,
            approved=Boolean,
            duplicated=Boolean,
            connection=Text,
            status=LargeBinary,
            record_revision=BigInteger,
        ),
        Column("cleanup_approve_time", Double),
        Column("report_time", Double),
        *_required(latest=LargeBinary),
    )
    op.create_table(
        "inventory_outbox",
        Column("revision", BigInteger, primary_key=True, autoincrement=False),
        *_required(follows=BigInteger, write_id=Text, records=LargeBinary, trail=LargeBinary),
    )
    op.create_table(
        "inventory_request",
        Column("request_id", Text, primary_key=True),
        *_required(digest=LargeBinary, response=LargeBinary, create_time=Double),
    )
    op.create_table(
        "inventory_token",
        Column("id", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
        *_required(sha256=LargeBinary, role=Text, streamer=Text, note=Text, pending=Boolean),
        *_required(revision=BigInteger, create_time=Double),
        Column("revoke_time", Double),
    )
    op.bulk_insert(
        cluster,
        [{"cluster_id": str(uuid.uuid4()), "revision": 0, "edit_revision": 0, "secret": secrets.token_bytes(32)}],
    )

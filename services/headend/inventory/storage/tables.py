"""Inventory's tables. Settings are stored as protobuf; the columns beside them serve filters and liveness.

Times are seconds since the epoch. A change here needs a step in `migrations/versions`. A new database is made
from this file alone, so a row that a migration adds to an empty database belongs in `add_first_rows` too.
"""

import secrets
import uuid
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
    text,
)

from headend.sql.encrypted import EncryptedBytes

# Names sort by code point on both databases, so that pages agree.
_NAME = Text().with_variant(Text(collation="C"), "postgresql")
_SETTINGS = EncryptedBytes("settings")
_SECRET = EncryptedBytes("the cluster's secret")
_RECORDS = EncryptedBytes("the outbox")
_REQUEST = EncryptedBytes("a request")

METADATA = MetaData()

# One row. Every write locks it first, so revisions are in commit order, also on PostgreSQL.
CLUSTER = Table(
    "inventory_cluster",
    METADATA,
    Column("cluster_id", Text, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("edit_revision", BigInteger, nullable=False),  # of the last write that changed settings
    Column("secret", _SECRET, nullable=False),  # so a replica that lacks the key can write nothing
    Column("restore_time", Double),
    Column("link_key", LargeBinary),  # its KeyVersions
)


def _declared() -> list[Column[Any]]:
    """Returns the columns that streams and streamers share."""
    return [
        Column("name", _NAME, primary_key=True),
        Column("namespace", Text, nullable=False),
        Column("labels", Text, nullable=False),  # each between line breaks
        Column("search", Text, nullable=False),  # the name and any title, as `folded` gives them
        Column("revision", BigInteger, nullable=False),  # of the last edit: the etag
        Column("create_time", Double, nullable=False),
        Column("update_time", Double, nullable=False),
    ]


def _index_where_set(table: str, column: str) -> Index:
    index = Index(f"ix_{table}_{column}", column)

    # Naming `postgresql_where` here would load that whole dialect into a process that runs on SQLite.
    @event.listens_for(index, "before_create")
    def restrict(_index: Index, sql: Connection, **_: Any) -> None:
        index.dialect_options[sql.dialect.name]["where"] = text(f"{column} IS NOT NULL")

    return index


# One row for each stream, including those deleted lately.
STREAM = Table(
    "inventory_stream",
    METADATA,
    *_declared(),
    Column("settings", _SETTINGS, nullable=False),
    Column("recording_stop_time", Double),
    Column("delete_time", Double),
    Column("renamed_to", Text),  # for a former name, which counts as deleted: the present name
    Column("earlier_retentions", LargeBinary),  # a StreamRecord with that field alone
    Column("shorten_time", Double),  # of the first of those
    Column("key_versions", LargeBinary),  # a StreamRecord with that field alone
    Column("key_time", Double),  # of the next step of a rotation
    _index_where_set("inventory_stream", "shorten_time"),
    _index_where_set("inventory_stream", "key_time"),
)

# One row for each streamer, with its settings and its status.
STREAMER = Table(
    "inventory_streamer",
    METADATA,
    *_declared(),
    Column("settings", LargeBinary, nullable=False),
    Column("kind", Text, nullable=False),
    Column("approved", Boolean, nullable=False),
    Column("cleanup_approve_time", Double),
    Column("duplicated", Boolean, nullable=False),
    Column("connection", Text, nullable=False),
    Column("status", LargeBinary, nullable=False),  # a StreamerStatus, as last published
    Column("record_revision", BigInteger, nullable=False),  # of the last edit or published status
    Column("report_time", Double),
    # A ReportStatusRequest without its lists: the latest values, published or not.
    Column("latest", LargeBinary, nullable=False),
)

# One row for each remembered write that changed streams or streamers, with how many of them.
WRITE = Table(
    "inventory_write",
    METADATA,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("write_time", Double, nullable=False),
    Column("created", Integer, nullable=False),
    Column("changed", Integer, nullable=False),
    Column("deleted", Integer, nullable=False),
    Column("undone_revision", BigInteger),
)

# One row for each stream or streamer that a remembered write changed.
EDIT = Table(
    "inventory_edit",
    METADATA,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("noun", _NAME, primary_key=True),
    Column("name", _NAME, primary_key=True),  # as the write left it
    # Empty once another stream was renamed to a deleted one's.
    Column("present_name", _NAME, nullable=False, index=True),
    Column("old_settings", _SETTINGS),  # None if it was created
    Column("new_settings", _SETTINGS),  # None if it was deleted
)

# One row for each write. The newest published one stays, to prove that the topic is this database's.
OUTBOX = Table(
    "inventory_outbox",
    METADATA,
    Column("revision", BigInteger, primary_key=True, autoincrement=False),
    Column("follows", BigInteger, nullable=False),  # the revision before: they jump after a restore
    Column("write_id", Text, nullable=False),
    Column("records", _RECORDS, nullable=False),  # MessagePack: a map from key to value
    # MessagePack: the trace context, which becomes the headers of its checkpoint.
    Column("trail", LargeBinary, nullable=False),
)

# The answers to writes that carried a `request_id`.
REQUEST = Table(
    "inventory_request",
    METADATA,
    Column("request_id", Text, primary_key=True),
    Column("digest", _REQUEST, nullable=False),  # guesses at a password could be tested against it
    Column("response", _REQUEST, nullable=False),
    Column("create_time", Double, nullable=False),
)

# One row for each hold, released or not.
HOLD = Table(
    "inventory_hold",
    METADATA,
    Column("id", _NAME, primary_key=True),
    Column("stream", Text, nullable=False),
    Column("released", Boolean, nullable=False),
    Column("hold", LargeBinary, nullable=False),
)

# One row for each token, revoked or not. It holds the token's hash and never its text.
TOKEN = Table(
    "inventory_token",
    METADATA,
    Column("id", _NAME, primary_key=True),
    Column("sha256", LargeBinary, nullable=False),
    Column("role", Text, nullable=False),
    Column("streamer", Text, nullable=False),
    Column("note", Text, nullable=False),
    Column("pending", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False),  # of the last change
    Column("create_time", Double, nullable=False),
    Column("revoke_time", Double),
    # For a token that the first release would take for a wider one: a TokenRecord with its hash, role, streams and
    # expiry. `sha256` is then empty, so that release lists and revokes the token, and never accepts it.
    Column("limited", LargeBinary),
)

# One row for each record of the audit log. The columns beside the record serve filters.
AUDIT = Table(
    "inventory_audit",
    METADATA,
    Column("id", _NAME, primary_key=True),
    Column("event_time", BigInteger, nullable=False),  # in microseconds, so that a page token holds it exactly
    Column("revision", BigInteger),
    Column("actor_id", Text, nullable=False),
    Column("actor_name", Text, nullable=False),  # case-folded
    Column("action", Text, nullable=False),
    Column("target", Text, nullable=False),
    Column("stream", Text, nullable=False),  # the one that it concerns, or `*` for several
    Column("streamer", Text, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Column("streams", Text, nullable=False),  # if there are several: each between line breaks
    Column("streamers", Text, nullable=False),
    Index("inventory_audit_time", "event_time", "id"),
    *(Index(f"inventory_audit_{key}", key, "event_time") for key in ("revision", "target", "stream", "streamer")),
)


def add_first_rows(sql: Connection) -> None:
    """Gives new tables the rows that the migrations would: the cluster's identity and its secret."""
    identity = {"cluster_id": str(uuid.uuid4()), "secret": secrets.token_bytes(32)}
    sql.execute(CLUSTER.insert().values(**identity, revision=0, edit_revision=0))

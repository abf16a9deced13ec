"""Inventory's tables. Settings are stored as protobuf; the columns beside them serve filters and liveness.

Times are seconds since the epoch. A change here needs a step in `migrations/versions`.
"""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, MetaData, Table, Text
from sqlmodel import Field, SQLModel

from headend.sql.encrypted import EncryptedBytes

# Names sort by code point on both databases, so that pages agree.
_NAME = Text().with_variant(Text(collation="C"), "postgresql")
# SQLModel passes an instance of a type on, though its annotations ask for a class.
_SETTINGS: Any = EncryptedBytes("settings")
_SECRET: Any = EncryptedBytes("the cluster's secret")
_RECORDS: Any = EncryptedBytes("the outbox")
_REQUEST: Any = EncryptedBytes("a request")


class _Row(SQLModel):
    """Gives inventory's tables metadata of their own, apart from those of other services."""

    metadata = MetaData()


class Cluster(_Row, table=True):
    """One row. Every write locks it first, so revisions are in commit order, also on PostgreSQL."""

    __tablename__ = "inventory_cluster"

    cluster_id: str = Field(primary_key=True, sa_type=Text)
    revision: int = Field(sa_type=BigInteger)
    edit_revision: int = Field(sa_type=BigInteger)  # of the last write that changed settings
    secret: bytes = Field(sa_type=_SECRET)  # so a replica that lacks the key can write nothing
    restore_time: float | None = Field(sa_type=Double)
    link_key: bytes | None  # its KeyVersions


class _Declared(_Row):
    """The columns that streams and streamers share."""

    name: str = Field(primary_key=True, sa_type=_NAME)
    namespace: str = Field(sa_type=Text)
    labels: str = Field(sa_type=Text)  # each between line breaks
    search: str = Field(sa_type=Text)  # the name and any title, as `folded` gives them
    revision: int = Field(sa_type=BigInteger)  # of the last edit: the etag
    create_time: float = Field(sa_type=Double)
    update_time: float = Field(sa_type=Double)


class Stream(_Declared, table=True):
    """One row for each stream, including those deleted lately."""

    __tablename__ = "inventory_stream"

    settings: bytes = Field(sa_type=_SETTINGS)
    recording_stop_time: float | None = Field(sa_type=Double)
    delete_time: float | None = Field(sa_type=Double)
    renamed_to: str | None = Field(sa_type=Text)  # for a former name, which counts as deleted: the present name
    earlier_retentions: bytes | None  # a StreamRecord with that field alone
    shorten_time: float | None = Field(sa_type=Double, index=True)  # of the first of those
    key_versions: bytes | None  # a StreamRecord with that field alone
    key_time: float | None = Field(sa_type=Double, index=True)  # of the next step of a rotation


class Streamer(_Declared, table=True):
    """One row for each streamer, with its settings and its status."""

    __tablename__ = "inventory_streamer"

    settings: bytes
    kind: str = Field(sa_type=Text)
    approved: bool
    cleanup_approve_time: float | None = Field(sa_type=Double)
    duplicated: bool
    connection: str = Field(sa_type=Text)
    status: bytes  # a StreamerStatus, as last published
    record_revision: int = Field(sa_type=BigInteger)  # of the last edit or published status
    report_time: float | None = Field(sa_type=Double)
    latest: bytes  # a ReportStatusRequest without its lists: the latest values, published or not


class Write(_Row, table=True):
    """One row for each remembered write that changed streams or streamers, with how many of them."""

    __tablename__ = "inventory_write"

    revision: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    write_time: float = Field(sa_type=Double)
    created: int
    changed: int
    deleted: int
    undone_revision: int | None = Field(sa_type=BigInteger)


class Edit(_Row, table=True):
    """One row for each stream or streamer that a remembered write changed."""

    __tablename__ = "inventory_edit"

    revision: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    noun: str = Field(primary_key=True, sa_type=_NAME)
    name: str = Field(primary_key=True, sa_type=_NAME)  # as the write left it
    present_name: str = Field(sa_type=_NAME, index=True)  # empty once another stream was renamed to a deleted one's
    old_settings: bytes | None = Field(sa_type=_SETTINGS)  # None if it was created
    new_settings: bytes | None = Field(sa_type=_SETTINGS)  # None if it was deleted


class Outbox(_Row, table=True):
    """One row for each write. The newest published one stays, to prove that the topic is this database's."""

    __tablename__ = "inventory_outbox"

    revision: int = Field(primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False})
    follows: int = Field(sa_type=BigInteger)  # the revision before: they jump after a restore
    write_id: str = Field(sa_type=Text)
    records: bytes = Field(sa_type=_RECORDS)  # MessagePack: a map from key to value
    trail: bytes  # MessagePack: the trace context, which becomes the headers of its checkpoint


class Request(_Row, table=True):
    """The answers to writes that carried a `request_id`."""

    __tablename__ = "inventory_request"

    request_id: str = Field(primary_key=True, sa_type=Text)
    digest: bytes = Field(sa_type=_REQUEST)  # guesses at a password could be tested against it
    response: bytes = Field(sa_type=_REQUEST)
    create_time: float = Field(sa_type=Double)


class Hold(_Row, table=True):
    """One row for each hold, released or not."""

    __tablename__ = "inventory_hold"

    id: str = Field(primary_key=True, sa_type=_NAME)
    stream: str = Field(sa_type=Text)
    released: bool
    hold: bytes


class Token(_Row, table=True):
    """One row for each token, revoked or not. It holds the token's hash and never its text."""

    __tablename__ = "inventory_token"

    id: str = Field(primary_key=True, sa_type=_NAME)
    sha256: bytes
    role: str = Field(sa_type=Text)
    streamer: str = Field(sa_type=Text)
    note: str = Field(sa_type=Text)
    pending: bool
    revision: int = Field(sa_type=BigInteger)  # of the last change
    create_time: float = Field(sa_type=Double)
    revoke_time: float | None = Field(sa_type=Double)
    # For a token that the first release would take for a wider one: a TokenRecord with its hash, role, streams and
    # expiry. `sha256` is then empty, so that release lists and revokes the token, and never accepts it.
    limited: bytes | None


class Audit(_Row, table=True):
    """One row for each record of the audit log. The columns beside the record serve filters."""

    __tablename__ = "inventory_audit"
    __table_args__ = (
        Index("inventory_audit_time", "event_time", "id"),
        *(Index(f"inventory_audit_{key}", key, "event_time") for key in ("revision", "target", "stream", "streamer")),
    )

    id: str = Field(primary_key=True, sa_type=_NAME)
    event_time: int = Field(sa_type=BigInteger)  # in microseconds, so that a page token holds it exactly
    revision: int | None = Field(sa_type=BigInteger)
    actor_id: str = Field(sa_type=Text)
    actor_name: str = Field(sa_type=Text)  # case-folded
    action: str = Field(sa_type=Text)
    target: str = Field(sa_type=Text)
    stream: str = Field(sa_type=Text)  # the one that it concerns, or `*` for several
    streamer: str = Field(sa_type=Text)
    record: bytes
    streams: str = Field(sa_type=Text)  # if there are several: each between line breaks
    streamers: str = Field(sa_type=Text)


METADATA = _Row.metadata
AUDIT: Table = METADATA.tables["inventory_audit"]
CLUSTER: Table = METADATA.tables["inventory_cluster"]
STREAM: Table = METADATA.tables["inventory_stream"]
STREAMER: Table = METADATA.tables["inventory_streamer"]
WRITE: Table = METADATA.tables["inventory_write"]
EDIT: Table = METADATA.tables["inventory_edit"]
OUTBOX: Table = METADATA.tables["inventory_outbox"]
HOLD: Table = METADATA.tables["inventory_hold"]
TOKEN: Table = METADATA.tables["inventory_token"]
REQUEST: Table = METADATA.tables["inventory_request"]

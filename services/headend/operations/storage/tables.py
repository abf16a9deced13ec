"""The tables of operations. Times are seconds since the epoch. A change here needs a step in `migrations/versions`."""

from pathlib import Path
from typing import Any

from sqlalchemy import BigInteger, Double, Index, Integer, MetaData, Table, Text, UniqueConstraint, false, true
from sqlmodel import Field, SQLModel

from headend.sql.encrypted import EncryptedBytes, EncryptedText
from headend.sql.schema import Schema

SCHEMA = Schema("operations", Path(__file__).with_name("migrations"), version=6)

_SERIAL = BigInteger().with_variant(Integer(), "sqlite")  # only this type counts by itself there
# SQLModel passes an instance of a type on, though its annotations ask for a class.
_SECRET_TEXT: Any = EncryptedText("operations")
_SECRET_BYTES: Any = EncryptedBytes("operations")


class _Row(SQLModel):
    """The base of these tables, which keeps them apart from those of other services."""

    metadata = MetaData()


class Operation(_Row, table=True):
    """A request, and the state of the work on it."""

    __tablename__ = "operations_operation"
    __table_args__ = (
        UniqueConstraint("id", "source", name="operations_operation_request"),
        Index("operations_operation_due", "lane", "due_time"),
        Index("operations_operation_state", "state", "number"),
        Index("operations_operation_end", "end_time"),
    )

    number: int = Field(primary_key=True, sa_type=_SERIAL)
    id: str = Field(sa_type=Text)
    source: str = Field(sa_type=Text)
    event_type: str = Field(sa_type=Text)
    data_version: str = Field(sa_type=Text)
    subject: str = Field(sa_type=Text)
    context: str = Field(sa_type=_SECRET_TEXT)  # JSON
    data: str = Field(sa_type=_SECRET_TEXT)  # JSON. It can hold a camera's password, so it is emptied at the end
    notes: str = Field(sa_type=_SECRET_TEXT)  # JSON: the state that one run of the handler keeps for the next
    traceparent: str = Field(sa_type=Text)
    lane: str = Field(sa_type=Text)
    state: str = Field(sa_type=Text)
    due_time: float | None = Field(sa_type=Double)  # when a worker may take it: while it runs, the end of the lease
    lease: int  # counts the runs. Only the holder of the latest may write
    setbacks: int  # `failed_attempts` in records: runs that crashed, or met a transient failure
    cancel_requested: bool
    sequence: int  # of the last response
    percent: int
    detail: str = Field(sa_type=Text)
    failure_code: str = Field(sa_type=Text)
    create_time: float = Field(sa_type=Double)
    start_time: float | None = Field(sa_type=Double)
    end_time: float | None = Field(sa_type=Double)
    actor: bytes | None  # who sent the request, as an Actor. None if a release without the audit log stored it
    # A hash of the data, which outlasts it. It is secret, since a password could be guessed against it.
    fingerprint: str = Field(sa_type=_SECRET_TEXT, sa_column_kwargs={"server_default": ""})


class Response(_Row, table=True):
    """One response of an operation."""

    __tablename__ = "operations_response"

    operation: int = Field(primary_key=True, sa_type=BigInteger)
    sequence: int = Field(primary_key=True)
    event_type: str = Field(sa_type=Text)
    data: str = Field(sa_type=_SECRET_TEXT)  # JSON, without the context
    create_time: float = Field(sa_type=Double)


class Outbox(_Row, table=True):
    """Records that are still to be appended to a topic."""

    __tablename__ = "operations_outbox"
    __table_args__ = (Index("operations_outbox_topic", "topic", "number"),)

    number: int = Field(primary_key=True, sa_type=_SERIAL)
    topic: str = Field(sa_type=Text)
    key: str = Field(sa_type=Text)
    value: bytes = Field(sa_type=_SECRET_BYTES)
    headers: str = Field(sa_type=Text)  # JSON
    batch: str = Field(sa_type=Text)  # set before the append, to tell afterwards whether it was made


class Webhook(_Row, table=True):
    """A URL to which responses or alerts are pushed."""

    __tablename__ = "operations_webhook"

    name: str = Field(primary_key=True, sa_type=Text)
    url: str = Field(sa_type=_SECRET_TEXT)
    form: str = Field(sa_type=Text)
    secret: str = Field(sa_type=_SECRET_TEXT)
    dead_letters: int
    last_error: str = Field(sa_type=Text)
    auth_header: str = Field(sa_type=_SECRET_TEXT, sa_column_kwargs={"server_default": ""})
    alert_filter: str = Field(sa_type=Text, sa_column_kwargs={"server_default": ""})  # JSON, or empty for no alerts
    responses: bool = Field(sa_column_kwargs={"server_default": true()})
    allowed_rate: int = Field(sa_column_kwargs={"server_default": "0"})  # calls a minute, or 0 for any number
    not_before: float = Field(sa_type=Double, sa_column_kwargs={"server_default": "0"})  # of the next call
    gone: bool = Field(sa_column_kwargs={"server_default": false()})  # it has answered 410


class Push(_Row, table=True):
    """The next response of one operation that is due to one webhook."""

    __tablename__ = "operations_push"
    __table_args__ = (Index("operations_push_due", "webhook", "due_time"),)

    operation: int = Field(primary_key=True, sa_type=BigInteger)
    webhook: str = Field(primary_key=True, sa_type=Text)
    sequence: int
    tries: int
    due_time: float = Field(sa_type=Double)


class Alert(_Row, table=True):
    """An alert that placement has published."""

    __tablename__ = "operations_alert"
    __table_args__ = (UniqueConstraint("id", name="operations_alert_id"), Index("operations_alert_time", "create_time"))

    number: int = Field(primary_key=True, sa_type=_SERIAL)
    id: str = Field(sa_type=Text)
    event: bytes  # the CloudEvent
    create_time: float = Field(sa_type=Double)


class AlertPush(_Row, table=True):
    """An alert that one webhook is owed. Only a webhook's oldest is ever tried."""

    __tablename__ = "operations_alert_push"

    webhook: str = Field(primary_key=True, sa_type=Text)
    alert: int = Field(primary_key=True, sa_type=BigInteger)
    tries: int
    due_time: float = Field(sa_type=Double)


class Locator(_Row, table=True):
    """Published media. Its URLs work for as long as its row is here."""

    __tablename__ = "operations_locator"
    __table_args__ = (UniqueConstraint("token", name="operations_locator_token"),)

    name: str = Field(primary_key=True, sa_type=Text)
    token: str = Field(sa_type=_SECRET_TEXT)  # the secret in its URLs
    folder: str = Field(sa_type=Text)  # the URI of its manifests and segments
    key: bytes = Field(sa_type=_SECRET_BYTES)  # for AES-128, or empty
    start_time: float | None = Field(None, sa_type=Double)
    end_time: float | None = Field(None, sa_type=Double)


class Audit(_Row, table=True):
    """Audit records that are still to be sent to inventory. A number is never used again, since it is deleted by it."""

    __tablename__ = "operations_audit"
    __table_args__ = ({"sqlite_autoincrement": True},)

    number: int = Field(primary_key=True, sa_type=_SERIAL)
    record: bytes
    create_time: float = Field(sa_type=Double)


class OwnChange(_Row, table=True):
    """A change that Headend has made to a blob, and of which the store may send a notification."""

    __tablename__ = "operations_own_change"
    __table_args__ = (Index("operations_own_change_uri", "uri"),)

    number: int = Field(primary_key=True, sa_type=_SERIAL)
    uri: str = Field(sa_type=Text)
    kind: str = Field(sa_type=Text)
    claimed_by: str = Field(sa_type=Text)  # the key of the notification's operation, once that has come
    create_time: float = Field(sa_type=Double)


class WatchedFile(_Row, table=True):
    """A file of a watched container, as it was last reported."""

    __tablename__ = "operations_watched_file"

    container: str = Field(primary_key=True, sa_type=Text)  # its URI
    path: str = Field(primary_key=True, sa_type=Text)
    version: str = Field(sa_type=Text)  # empty if it is gone
    reports: int  # counts them, so that a file that comes back the same is reported again
    change_time: float = Field(sa_type=Double)


METADATA = _Row.metadata
AUDIT: Table = METADATA.tables["operations_audit"]
OPERATION: Table = METADATA.tables["operations_operation"]
RESPONSE: Table = METADATA.tables["operations_response"]
OUTBOX: Table = METADATA.tables["operations_outbox"]
WEBHOOK: Table = METADATA.tables["operations_webhook"]
PUSH: Table = METADATA.tables["operations_push"]
ALERT: Table = METADATA.tables["operations_alert"]
ALERT_PUSH: Table = METADATA.tables["operations_alert_push"]
LOCATOR: Table = METADATA.tables["operations_locator"]
OWN_CHANGE: Table = METADATA.tables["operations_own_change"]
WATCHED_FILE: Table = METADATA.tables["operations_watched_file"]

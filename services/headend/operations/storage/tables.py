"""The tables of operations. Times are seconds since the epoch. A change here needs a step in `migrations/versions`."""

from pathlib import Path

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)

from headend.sql.encrypted import EncryptedBytes, EncryptedText
from headend.sql.schema import Schema

_SERIAL = BigInteger().with_variant(Integer(), "sqlite")  # only this type counts by itself there
_SECRET_TEXT = EncryptedText("operations")
_SECRET_BYTES = EncryptedBytes("operations")

METADATA = MetaData()

# A request, and the state of the work on it.
OPERATION = Table(
    "operations_operation",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("id", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("event_type", Text, nullable=False),
    Column("data_version", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("context", _SECRET_TEXT, nullable=False),  # JSON
    Column("data", _SECRET_TEXT, nullable=False),  # JSON. It can hold a camera's password, so it is emptied at the end
    Column("notes", _SECRET_TEXT, nullable=False),  # JSON: the state that one run of the handler keeps for the next
    Column("traceparent", Text, nullable=False),
    Column("lane", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("due_time", Double),  # when a worker may take it: while it runs, the end of the lease
    Column("lease", Integer, nullable=False),  # counts the runs. Only the holder of the latest may write
    # `failed_attempts` in records: runs that crashed, or met a transient failure.
    Column("setbacks", Integer, nullable=False),
    Column("cancel_requested", Boolean, nullable=False),
    Column("sequence", Integer, nullable=False),  # of the last response
    Column("percent", Integer, nullable=False),
    Column("detail", Text, nullable=False),
    Column("failure_code", Text, nullable=False),
    Column("create_time", Double, nullable=False),
    Column("start_time", Double),
    Column("end_time", Double),
    # Who sent the request, as an Actor. None if a release without the audit log stored it.
    Column("actor", LargeBinary),
    # A hash of the data, which outlasts it. It is secret, since a password could be guessed against it.
    Column("fingerprint", _SECRET_TEXT, nullable=False, server_default=""),
    UniqueConstraint("id", "source", name="operations_operation_request"),
    Index("operations_operation_due", "lane", "due_time"),
    Index("operations_operation_state", "state", "number"),
    Index("operations_operation_end", "end_time"),
)

# One response of an operation.
RESPONSE = Table(
    "operations_response",
    METADATA,
    Column("operation", BigInteger, primary_key=True),
    Column("sequence", Integer, primary_key=True),
    Column("event_type", Text, nullable=False),
    Column("data", _SECRET_TEXT, nullable=False),  # JSON, without the context
    Column("create_time", Double, nullable=False),
)

# Records that are still to be appended to a topic.
OUTBOX = Table(
    "operations_outbox",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("topic", Text, nullable=False),
    Column("key", Text, nullable=False),
    Column("value", _SECRET_BYTES, nullable=False),
    Column("headers", Text, nullable=False),  # JSON
    Column("batch", Text, nullable=False),  # set before the append, to tell afterwards whether it was made
    Index("operations_outbox_topic", "topic", "number"),
)

# A URL to which responses or alerts are pushed.
WEBHOOK = Table(
    "operations_webhook",
    METADATA,
    Column("name", Text, primary_key=True),
    Column("url", _SECRET_TEXT, nullable=False),
    Column("form", Text, nullable=False),
    Column("secret", _SECRET_TEXT, nullable=False),
    Column("dead_letters", Integer, nullable=False),
    Column("last_error", Text, nullable=False),
    Column("auth_header", _SECRET_TEXT, nullable=False, server_default=""),
    Column("alert_filter", Text, nullable=False, server_default=""),  # JSON, or empty for no alerts
    Column("responses", Boolean, nullable=False, server_default=true()),
    Column("allowed_rate", Integer, nullable=False, server_default="0"),  # calls a minute, or 0 for any number
    Column("not_before", Double, nullable=False, server_default="0"),  # of the next call
    Column("gone", Boolean, nullable=False, server_default=false()),  # it has answered 410
)

# The next response of one operation that is due to one webhook.
PUSH = Table(
    "operations_push",
    METADATA,
    Column("operation", BigInteger, primary_key=True),
    Column("webhook", Text, primary_key=True),
    Column("sequence", Integer, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("due_time", Double, nullable=False),
    Index("operations_push_due", "webhook", "due_time"),
)

# An alert that placement has published.
ALERT = Table(
    "operations_alert",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("id", Text, nullable=False),
    Column("event", LargeBinary, nullable=False),  # the CloudEvent
    Column("create_time", Double, nullable=False),
    UniqueConstraint("id", name="operations_alert_id"),
    Index("operations_alert_time", "create_time"),
)

# An alert that one webhook is owed. Only a webhook's oldest is ever tried.
ALERT_PUSH = Table(
    "operations_alert_push",
    METADATA,
    Column("webhook", Text, primary_key=True),
    Column("alert", BigInteger, primary_key=True),
    Column("tries", Integer, nullable=False),
    Column("due_time", Double, nullable=False),
)

# Published media. Its URLs work for as long as its row is here.
LOCATOR = Table(
    "operations_locator",
    METADATA,
    Column("name", Text, primary_key=True),
    Column("token", _SECRET_TEXT, nullable=False),  # the secret in its URLs
    Column("folder", Text, nullable=False),  # the URI of its manifests and segments
    Column("key", _SECRET_BYTES, nullable=False),  # for AES-128, or empty
    Column("start_time", Double),
    Column("end_time", Double),
    UniqueConstraint("token", name="operations_locator_token"),
)

# Audit records that are still to be sent to inventory. A number is never used again, since it is deleted by it.
AUDIT = Table(
    "operations_audit",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("record", LargeBinary, nullable=False),
    Column("create_time", Double, nullable=False),
    sqlite_autoincrement=True,
)

# A change that Headend has made to a blob, and of which the store may send a notification.
OWN_CHANGE = Table(
    "operations_own_change",
    METADATA,
    Column("number", _SERIAL, primary_key=True),
    Column("uri", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("claimed_by", Text, nullable=False),  # the key of the notification's operation, once that has come
    Column("create_time", Double, nullable=False),
    Index("operations_own_change_uri", "uri"),
)

# A file of a watched container, as it was last reported.
WATCHED_FILE = Table(
    "operations_watched_file",
    METADATA,
    Column("container", Text, primary_key=True),  # its URI
    Column("path", Text, primary_key=True),
    Column("version", Text, nullable=False),  # empty if it is gone
    # Counts them, so that a file that comes back the same is reported again.
    Column("reports", Integer, nullable=False),
    Column("change_time", Double, nullable=False),
)

SCHEMA = Schema("operations", Path(__file__).with_name("migrations"), version=6, tables=METADATA)

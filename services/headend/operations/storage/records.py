"""The records that storage takes and returns, so that no other package sees a database row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from headend.events.alerts import Alert
from headend.operations.alert_filter import AlertFilter
from headend.operations.envelopes import Event, Form, key_of
from headend.operations.protocol import Json, Lane, Request, Response, State
from headend.v1.audit_pb2 import AuditRecord


@dataclass(frozen=True, slots=True)
class OperationSummary:
    """An operation without its large JSON fields, as a list shows it. `tables.py` explains each field."""

    number: int
    id: str
    source: str
    event_type: str
    data_version: str
    subject: str
    traceparent: str
    lane: Lane
    state: State
    due_time: float | None
    lease: int
    failed_attempts: int
    cancel_requested: bool
    sequence: int
    percent: int
    detail: str
    failure_code: str
    create_time: float
    start_time: float | None
    end_time: float | None
    actor: bytes | None


@dataclass(frozen=True, slots=True)
class Operation(OperationSummary):
    """An operation as it was stored at one moment. Its context, data and notes are JSON text."""

    context: str
    data: str = field(repr=False)
    notes: str = field(repr=False)
    fingerprint: str = field(default="", repr=False)

    def event(self, sequence: int, event_type: str, data_text: str, time: float) -> Event:
        """Joins one of the operation's responses with the fields that it repeats from the request."""
        request = self.id, self.source, self.subject, self.context, self.traceparent
        return Event(*request, sequence, event_type, data_text, time)


@dataclass(frozen=True, slots=True)
class Change:
    """What one transaction does to an operation. A field that is None stays as it is."""

    state: State | None = None
    responses: Sequence[Response] = ()
    due_time: float | None = None
    percent: int | None = None
    detail: str | None = None
    failure_code: str | None = None
    failed_attempts: int | None = None


@dataclass(frozen=True, slots=True)
class NewOperation:
    """A checked request, ready to be stored. `change` holds its first responses, and fails it if it is invalid."""

    request: Request
    traceparent: str
    lane: Lane
    change: Change
    audit: AuditRecord | None = None  # None if it is invalid, and so changes nothing
    fingerprint: str = ""


@dataclass(frozen=True, slots=True)
class Accepted:
    """The operation that a request names. `duplicate` is true if an earlier request created it."""

    operation: Operation
    duplicate: bool
    conflict: str = ""  # how the request differs from that earlier one, if it does


@dataclass(frozen=True, slots=True)
class Lease:
    """A worker's right to run an operation, with the notes and responses that the run adds to."""

    operation: Operation  # as it was claimed
    start_time: float  # of the operation's first run, from which its deadline counts
    notes: Json
    responses: list[Response] = field(default_factory=list)  # of this run, whether they are stored yet or not

    @property
    def key(self) -> str:
        return key_of(self.operation.source, self.operation.id)


@dataclass(frozen=True, slots=True)
class OutboxRecord:
    """A record that waits to be appended to a topic, as part of the batch with the id `batch`."""

    number: int
    key: str
    value: bytes
    headers: Mapping[str, str]
    batch: str


@dataclass(frozen=True, slots=True)
class Webhook:
    """A URL to which responses or alerts are pushed."""

    name: str
    url: str = field(repr=False)
    form: Form
    secret: str = field(repr=False)
    dead_letters: int = 0
    last_error: str = ""
    authorization: str = field(default="", repr=False)
    alerts: AlertFilter = field(default_factory=AlertFilter)
    responses: bool = True
    allowed_rate: int = 0
    not_before: float = 0
    gone: bool = False


@dataclass(frozen=True, slots=True)
class AlertPush:
    """The next alert that is due to one webhook, before that webhook's filter."""

    number: int
    webhook: Webhook
    alert: Alert
    tries: int


@dataclass(frozen=True, slots=True)
class Push:
    """The next response of one operation that is due to one webhook."""

    operation: int  # its number
    webhook: Webhook
    event: Event
    tries: int


@dataclass(frozen=True, slots=True)
class Locator:
    """Published media: the token in its URLs, the URI of its segments' folder, and its AES-128 key or none."""

    name: str
    token: str
    folder: str
    key: bytes
    start_time: float | None = None  # it plays only between these two
    end_time: float | None = None

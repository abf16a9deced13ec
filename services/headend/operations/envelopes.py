"""Parses requests from, and writes responses as, CloudEvents and Event Grid events."""

import base64
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from simplejson import RawJSON

from headend.operations.notifications import notification_in, unpacked
from headend.operations.protocol import (
    CONTEXT,
    DEFAULT_VERSION,
    REQUEST,
    Json,
    Request,
    UnreadableError,
    dumps,
    loads,
)
from headend.telemetry.trace_context import TRACEPARENT

SOURCE = "/headend/operations"
CLOUD_EVENT_TYPE = "application/cloudevents+json"
VALIDATION = "Microsoft.EventGrid.SubscriptionValidationEvent"

_IDS = uuid.UUID("6f1d1c0e-8a53-4b5e-9d55-3c1b7a0f42d9")


class Form(StrEnum):
    """The schema in which an event is written."""

    CLOUD_EVENTS = "cloud_events"
    EVENT_GRID = "event_grid"


def key_of(source: str, request_id: str) -> str:
    """Returns a UUID that is always the same for one request, and differs for any other."""
    return str(uuid.uuid5(_IDS, f"{source}\n{request_id}"))


def events_in(body: bytes, attributes: Mapping[str, str]) -> list[Any]:
    """Parses a message into its events, which `request_in` checks one by one.

    `attributes` are the `ce-` headers without that prefix. Raises UnreadableError.
    """
    if "specversion" in attributes and "type" in attributes:
        try:
            data = loads(body)
        except UnreadableError:
            data = None  # the event can be answered, so this is bad data and no dead letter
        # A structured event may repeat its attributes in headers.
        if not (isinstance(data, dict) and data.get("specversion") and data.get("id") == attributes.get("id")):
            return [{**attributes, "data": data}]
    whole = loads(body)
    events = whole if isinstance(whole, list) else [whole]
    events = [{name.lower(): value for name, value in e.items()} if isinstance(e, dict) else e for e in events]
    return [each for event in events for each in (unpacked(event) if isinstance(event, dict) else [event])]


def requests_in(events: Sequence[Any], traceparent: str) -> tuple[list[tuple[Request, str]], dict[int, str]]:
    """Returns a batch's requests with their traceparents, and why each unreadable event is so, by its index.

    A sender batches events that have nothing to do with each other, so one that is unreadable must not lose the rest.
    """
    requests, unreadable = [], {}
    for index, event in enumerate(events):
        try:
            if request := request_in(event):
                requests.append((request, str(event.get(TRACEPARENT) or traceparent)))
        except UnreadableError as error:
            unreadable[index] = f"event {index + 1}: {error}" if len(events) > 1 else str(error)
    return requests, unreadable


def request_in(event: Any) -> Request | None:
    """Returns the request that an event holds, or None if it calls for no operation. Raises UnreadableError."""
    if not isinstance(event, dict):
        raise UnreadableError("an event must be a JSON object")
    cloud = "specversion" in event
    kind = event.get("type" if cloud else "eventtype")
    if not isinstance(kind, str) or not kind:
        raise UnreadableError("an event needs `eventType`, or else `specversion` and `type`")
    source = event.get("source" if cloud else "topic") or ""
    if not kind.startswith(REQUEST):
        return notification_in(kind, source, event, _data_in(event))
    return Request(
        event.get("id") or "",
        source,
        kind,
        str(event.get("dataversion") or DEFAULT_VERSION),
        event.get("subject") or "",
        _data_in(event),
    )


def _data_in(event: Json) -> Any:
    if "data_base64" not in event:
        return event.get("data")
    try:
        return loads(base64.b64decode(event["data_base64"]))
    except (UnreadableError, ValueError, TypeError):
        return None


@dataclass(frozen=True, slots=True)
class Event:
    """A response, with all that it takes from its request."""

    request_id: str
    request_source: str
    subject: str
    context_text: str
    traceparent: str
    sequence: int
    event_type: str
    data_text: str
    time: float

    @property
    def id(self) -> str:
        return f"{key_of(self.request_source, self.request_id)}-{self.sequence}"

    def data(self) -> Json:
        own = {"requestId": self.request_id, "requestSource": self.request_source, "sequence": self.sequence}
        return {**loads(self.data_text), **own, CONTEXT: RawJSON(self.context_text)}

    def event_grid(self) -> Json:
        return {
            "id": self.id,
            "eventType": self.event_type,
            "dataVersion": DEFAULT_VERSION,
            "subject": self.subject,
            "eventTime": _time_text(self.time),
            "topic": SOURCE,
            "data": self.data(),
        }

    def cloud_event(self) -> Json:
        return {
            "specversion": "1.0",
            "id": self.id,
            "source": SOURCE,
            "type": self.event_type,
            **({"subject": self.subject} if self.subject else {}),
            "time": _time_text(self.time),
            "dataversion": DEFAULT_VERSION,
            "traceparent": self.traceparent,
            "datacontenttype": "application/json",
            "data": self.data(),
        }

    def body(self, form: Form) -> tuple[bytes, str]:
        """Returns the event as the body of a message, and that body's content type."""
        if form is Form.EVENT_GRID:
            return dumps([self.event_grid()]).encode(), "application/json"
        return dumps(self.cloud_event()).encode(), CLOUD_EVENT_TYPE


def validation_event(code: str, now: float) -> Json:
    """Returns the event with which Event Grid's handshake begins."""
    return {
        "id": code,
        "eventType": VALIDATION,
        "dataVersion": "1",
        "subject": "",
        "eventTime": _time_text(now),
        "topic": SOURCE,
        "data": {"validationCode": code},
    }


def _time_text(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

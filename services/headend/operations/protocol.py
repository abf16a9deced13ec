"""Requests, responses, and the life of an operation. Nothing here knows how an event travels."""

import hashlib
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import Any, NamedTuple

import simplejson

Json = dict[str, Any]

REQUEST, RESPONSE = "request.", "response."
NOTIFICATION = "notification."  # begins the type of an operation that a store has caused, and no caller
ACKNOWLEDGE, FAILURE = "response.acknowledge", "response.failure"
CONTEXT, PERCENT = "operationContext", "percentComplete"
DEFAULT_VERSION = "1.0"

MAX_DATA_BYTES = 256 * 1024  # of a request or a response, as ASCII. With its context a response must fit one record
MAX_ATTRIBUTE_LENGTH = 512
MAX_NESTING = 64
MAX_MESSAGE_LENGTH = 1_000

_MUTED = "~muted"
_MUTABLE = ("response.blob.created.success", "response.blob.delete.success")


class Lane(StrEnum):
    """A class of work with its own queue and its own slots in a worker, so that long work never delays short."""

    SHORT = "short"
    TRANSFER = "transfer"
    ENCODE = "encode"


class State(StrEnum):
    """Where an operation is in its life. `NEXT` lists the states that each can lead to."""

    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELED = "canceled"

    @property
    def final(self) -> bool:
        return not NEXT[self]


NEXT = {
    State.QUEUED: {State.RUNNING, State.FAILED, State.CANCELED},
    # To RUNNING when a lease runs out and another worker takes over, and to QUEUED when the work is handed back.
    State.RUNNING: set(State),
    State.WAITING: {State.RUNNING, State.CANCELED},
    State.SUCCEEDED: set(),
    State.FAILED: set(),
    State.CANCELED: set(),
}


class UnreadableError(Exception):
    """An event is so malformed that no response could be addressed to it, or could carry its context."""


@dataclass(frozen=True, slots=True)
class Request:
    """A request from any transport.

    Creating one raises UnreadableError if an attribute is invalid or the data is too large. Otherwise the data may be
    any JSON, since bad data is answered with a failure.
    """

    id: str
    source: str
    event_type: str
    data_version: str
    subject: str
    data: Any = field(repr=False)

    def __post_init__(self) -> None:
        for name in ("id", "source", "event_type", "data_version", "subject"):
            text = getattr(self, name)
            if not isinstance(text, str) or len(text) > MAX_ATTRIBUTE_LENGTH or not is_one_line(text):
                raise UnreadableError(f"{name} must be one line of text, of at most {MAX_ATTRIBUTE_LENGTH} characters")
        if not self.id:
            raise UnreadableError("id is missing")
        if _nests_beyond(self.data, MAX_NESTING):
            raise UnreadableError(f"data nests deeper than the limit of {MAX_NESTING}")
        if len(dumps(self.data)) > MAX_DATA_BYTES:
            raise UnreadableError(f"data is larger than the limit of {MAX_DATA_BYTES // 1024} KiB")

    @property
    def context(self) -> Json | None:
        fields = self.data.items() if isinstance(self.data, dict) else ()
        return next((value for key, value in fields if folded(key) == folded(CONTEXT) and type(value) is dict), None)

    def fingerprint(self) -> str:
        """Returns a hash of the data, which order, the spelling of its field names and null fields do not change."""
        data = self.data
        if isinstance(data, dict):
            data = {folded(key): value for key, value in data.items() if value is not None}
        return hashlib.sha256(dumps(_canonical(data)).encode()).hexdigest()[:32]


class Response(NamedTuple):
    """One response, before the fields that it repeats from its request are added."""

    event_type: str
    data: Json  # without the context


def folded(name: str) -> str:
    """Returns a field's name without case or underscores, so that all its spellings compare equal."""
    return name.lower().replace("_", "")


def is_muted(response: Response, context_text: str) -> bool:
    """Returns whether the request's context asks, with `~muted`, for this response to be left out."""
    return response.event_type in _MUTABLE and _MUTED in loads(context_text)


def loads(text: str | bytes) -> Any:
    """Parses JSON and keeps every number exact. Raises UnreadableError."""
    try:
        return simplejson.loads(text.decode("utf-8-sig") if isinstance(text, bytes) else text, use_decimal=True)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise UnreadableError(f"it is not JSON: {error}") from None


def dumps(value: Any) -> str:
    """Writes JSON in ASCII, which every database and topic can hold whatever the strings are."""
    return simplejson.dumps(value, use_decimal=True, separators=(",", ":"))


def storable(message: str) -> str:
    """Shortens and escapes a message, which may quote a caller: a database takes no NUL and no lone surrogate."""
    return message[:MAX_MESSAGE_LENGTH].replace("\0", "\\0").encode(errors="backslashreplace").decode()


def is_one_line(text: str) -> bool:
    return not any(letter < " " or "\ud800" <= letter <= "\udfff" for letter in text)


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return list(map(_canonical, value))
    if isinstance(value, Decimal):  # serializers differ in whether they write 2 or 2.0
        number = float(value)
        return int(number) if number.is_integer() else [repr(number)]
    return value


def _nests_beyond(value: Any, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return not levels or any(
        _nests_beyond(v, levels - 1) for v in (value.values() if isinstance(value, dict) else value)
    )

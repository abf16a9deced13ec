"""Builds audit records, and says in words who an actor is."""

import base64
import hashlib
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from headend.access.callers import Caller
from headend.v1.audit_pb2 import Actor, AuditRecord

MAX_TEXT_LENGTH = 1_000
MAX_RECORDS_PER_CALL = 500
KEEP_DAYS = 400
DOWNLOAD = "footage.download"
# The metadata with which operations names the sender of a request, in the calls that it makes for that request.
ON_BEHALF_OF = "headend-on-behalf-of"


def actor_of(caller: Caller) -> Actor:
    return Actor(name=storable(caller.streamer or caller.name), role=caller.role or "", token_id=caller.token_id)


def new_record(
    actor: Actor, action: str, target: str = "", streams: Iterable[str] = (), details: Mapping[str, object] = {}
) -> AuditRecord:
    """Return a record of something that happens now."""
    record = AuditRecord(id=secrets.token_hex(12), actor=actor, action=action, target=storable(target))
    record.event_time.GetCurrentTime()
    record.streams.extend(map(storable, streams))
    add_details(record, details)
    return record


def add_details(record: AuditRecord, details: Mapping[str, object]) -> None:
    """Add the details that have a value."""
    record.details.update({key: storable(_text(value)) for key, value in details.items() if value})


def link_id(token: str) -> str:
    """Return what a link is called in the log. It opens nothing, and whoever has the link can compute it."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()[:16]


def on_behalf_of(actor: Actor) -> tuple[str, str]:
    """Return the entry of a call's metadata that names the actor."""
    return ON_BEHALF_OF, base64.b64encode(actor.SerializeToString()).decode()


def storable(text: str) -> str:
    """Shorten and escape a caller's text. Neither protobuf nor a database takes a NUL or a lone surrogate."""
    return text[:MAX_TEXT_LENGTH].replace("\0", "\\0").encode(errors="backslashreplace").decode()


def actor_in_words(actor: Actor) -> str:
    """Name an actor in a few words, such as `night shift (operator)`."""
    name = actor.name or (actor.token_id and f"token {actor.token_id}")
    who = f"{name} ({actor.role})" if name and actor.role else name or ("anonymous" if actor.role else "unknown")
    return f"{who} via {actor.via}" if actor.via else who


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return "true" if value is True else str(value)

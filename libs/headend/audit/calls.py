"""Which RPCs the audit log records, and the record of the call that is being served.

The server begins a record for each call that is listed here. Its handler stores it once the call has had its effect, so
a call that is refused or changes nothing leaves none.
"""

import base64
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC
from typing import Any

from google.protobuf.message import DecodeError, Message

from headend.access.callers import CURRENT_CALLER, Caller
from headend.audit.records import ON_BEHALF_OF, actor_of, add_details, new_record, storable
from headend.rpc.refusal import invalid
from headend.rpc.tokens import TokenRole
from headend.v1.audit_pb2 import Actor, AuditRecord

_MOST_LISTED = 100


@dataclass(frozen=True, slots=True)
class Audited:
    """Says how one RPC is recorded. A path names a field, as in `request.name` or `response.token.id`.

    Inventory adds the streams and streamers that the write changed, and the names of their changed settings.
    """

    action: str
    target: str = ""  # a path
    stream: str = ""  # a path
    details: Mapping[str, str] = field(default_factory=dict)  # a path for each key. None of them may lead to a secret


_HOLD = {"from": "response.hold.start_time", "to": "response.hold.end_time", "note": "response.hold.note"}
_TOKEN = {key: f"response.token.{key}" for key in ("role", "streamer", "note", "streams")}
_ROTATION = {"switches": "response.switch_time", "expires": "response.expire_time"}
_RANGE = {"from": "request.start_time", "to": "request.end_time"}

AUDITED = {
    "CreateStream": Audited("stream.create"),
    "UpdateStream": Audited("stream.update"),
    "DeleteStream": Audited("stream.delete"),
    "RenameStream": Audited("stream.rename", details={"from": "request.name", "to": "request.new_name"}),
    "CreateStreamer": Audited("streamer.create"),
    "UpdateStreamer": Audited("streamer.update"),
    "DeleteStreamer": Audited("streamer.delete"),
    "Join": Audited("streamer.join", "response.token.id"),
    "Apply": Audited("settings.apply"),
    "Undo": Audited("settings.undo", details={"undoes": "request.revision"}),
    "ApproveCleanup": Audited("cleanup.approve"),
    "ApproveRetention": Audited("retention.approve", stream="request.name"),
    "CreateHold": Audited("hold.create", "response.hold.id", "response.hold.stream", _HOLD),
    "ReleaseHold": Audited("hold.release", "response.hold.id", "response.hold.stream", _HOLD),
    "CreateToken": Audited(
        "token.create", "response.token.id", details=_TOKEN | {"expires": "response.token.expire_time"}
    ),
    "RevokeToken": Audited("token.revoke", "request.id"),
    "RotateStreamKeys": Audited(
        "stream.rotate-keys", details=_ROTATION | {"archive": "request.archive", "publish": "request.publish"}
    ),
    "RotateLinkKey": Audited("link-key.rotate", details=_ROTATION),
    "Rebalance": Audited("layout.rebalance", details={"namespace": "request.namespace"}),
    "CreateLink": Audited(
        "link.create",
        stream="request.name",
        details=_RANGE | {"archive": "request.archive", "expires": "response.expire_time"},
    ),
    "GetLinkKey": Audited("link-key.read", "response.key_id"),
    "LocateArchive": Audited(
        "archive-key.read",
        stream="request.name",
        details={"from": "request.export_start_time", "to": "request.export_end_time"},
    ),
    "ListArchives": Audited("archive-key.list", details={"namespace": "request.namespace", "labels": "request.labels"}),
    "SubmitOperation": Audited("request"),  # operations makes the record, as for a request by HTTP or Kafka
    "CancelOperation": Audited("operation.cancel", "request.id"),
    "CreateWebhook": Audited("webhook.create", "response.webhook.name", details={"url": "response.webhook.url"}),
    "DeleteWebhook": Audited("webhook.delete", "request.name"),
}

_BEGUN: ContextVar[tuple[Audited, AuditRecord] | None] = ContextVar("audit", default=None)


def begin_record(method: str, caller: Caller, request: object, context: Any) -> None:
    """Note who makes a call and what it asks for, if it is one to record. The request itself is not kept."""
    if audited := AUDITED.get(method.rpartition("/")[2]):
        record = new_record(actor_of(caller), audited.action)
        if caller.role is TokenRole.ADMIN and (named := _named_actor(context.invocation_metadata() or ())):
            record.actor.CopyFrom(named)
            record.reporter_id = caller.token_id
        _fill(record, audited, "request", request)
        _BEGUN.set((audited, record))


def call_record(response: Message | None = None) -> AuditRecord:
    """Return the record of the call that is being served, timed now. That of an unlisted RPC has its name alone."""
    unlisted = response.DESCRIPTOR.name.removesuffix("Response") if response is not None else "unknown"
    audited, begun = _BEGUN.get() or (Audited(unlisted), new_record(actor_of(CURRENT_CALLER.get()), unlisted))
    record = AuditRecord()
    record.CopyFrom(begun)
    record.event_time.GetCurrentTime()
    _fill(record, audited, "response", response)
    return record


def sender_role() -> str:
    """Return the role of whoever asked for the call that is being served: for an operation's work, its sender's."""
    begun = _BEGUN.get()
    return begun[1].actor.role if begun else CURRENT_CALLER.get().role or ""


def _named_actor(metadata: Iterable[Any]) -> Actor | None:
    if not (text := next((value for key, value in metadata if key == ON_BEHALF_OF), "")):
        return None
    try:
        given = Actor.FromString(base64.b64decode(text, validate=True))
    except (ValueError, DecodeError):
        raise invalid(ON_BEHALF_OF, "must be an Actor in base64") from None
    return Actor(**{each.name: storable(value) for each, value in given.ListFields()})


def _fill(record: AuditRecord, audited: Audited, side: str, message: object) -> None:
    if not isinstance(message, Message):
        return

    def at(path: str) -> object:
        root, *steps = path.split(".")
        return _value(message, steps) if root == side else None

    record.target = storable(str(at(audited.target) or "")) or record.target
    if stream := at(audited.stream):
        record.streams.append(storable(str(stream)))
    add_details(record, {key: at(path) for key, path in audited.details.items()})


def _value(message: Any, steps: list[str]) -> object:
    """Return a field as a plain value, or None if it is unset. The request has not been validated yet."""
    *parents, name = steps
    for parent in parents:
        message = getattr(message, parent)
    described, value = message.DESCRIPTOR.fields_by_name[name], getattr(message, name)
    if described.is_repeated:
        return [_word(described, each) for each in value[:_MOST_LISTED]]
    if described.message_type is None:
        return _word(described, value)
    try:
        return value.ToDatetime(UTC) if message.HasField(name) else None
    except (ValueError, OverflowError):
        return None


def _word(described: Any, value: Any) -> object:
    """Return an enum's value as the command spells it, such as `read-only`, and any other value as it is."""
    if (kind := described.enum_type) is None or not (named := kind.values_by_number.get(value)):
        return value
    prefix = kind.values[0].name.removesuffix("UNSPECIFIED")
    return value and named.name.removeprefix(prefix).lower().replace("_", "-")

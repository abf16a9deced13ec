"""Takes credentials and keys out of an answer. It goes by field name, so a new RPC is covered with no code."""

from collections.abc import Callable
from functools import cache
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message

from headend.access.callers import Caller
from headend.access.viewer_answers import trim_for_viewer
from headend.model.names import HIDDEN
from headend.model.urls import redacted_referer, redacted_source

SECRET_FIELDS = frozenset(
    {"play_token", "publish_key", "peer_key", "archive_key", "private_key", "secret", "token", "data_json"}
    | {"other_archive_keys", "other_publish_keys"}
)


def redacted(method: str, answer: Message | bytes) -> Message | bytes:
    """Return a copy without secrets, since a handler may keep what it returns. A serialized answer stays so."""
    return _changed_copy(method, answer, _redact)


def for_viewer(method: str, answer: Message | bytes, viewer: Caller) -> Message | bytes:
    """Return a copy with only what a viewer may know."""
    return _changed_copy(method, answer, lambda copy: trim_for_viewer(copy, viewer))


def _changed_copy(method: str, answer: Message | bytes, change: Callable[[Message], None]) -> Message | bytes:
    copy = _answer_type(method).FromString(answer if isinstance(answer, bytes) else answer.SerializeToString())
    change(copy)
    return copy.SerializeToString() if isinstance(answer, bytes) else copy


@cache
def _answer_type(method: str) -> type[Message]:
    described = descriptor_pool.Default().FindMethodByName(method[1:].replace("/", "."))
    return message_factory.GetMessageClass(described.output_type)


def _hide(message: Message, field: Any, value: Any) -> None:
    if field.is_repeated:
        value[:] = [HIDDEN] * len(value)
    else:
        setattr(message, field.name, HIDDEN)


def _redact(message: Message) -> None:
    for field, value in message.ListFields():
        if field.message_type is None:
            if field.name in SECRET_FIELDS:
                _hide(message, field, value)
            elif field.name == "sources":
                value[:] = map(redacted_source, list(value))
            elif field.name == "referer":
                setattr(message, field.name, redacted_referer(value))
        elif _may_hold_secrets(field.message_type):
            is_map = field.message_type.GetOptions().map_entry
            for part in value.values() if is_map else value if field.is_repeated else [value]:
                _redact(part)


@cache
def _may_hold_secrets(kind: Any) -> bool:
    kinds = [kind]
    for reached in kinds:
        for field in reached.fields:
            if field.name in SECRET_FIELDS or field.name in ("sources", "referer"):
                return True
            if field.message_type is not None and field.message_type not in kinds:
                kinds.append(field.message_type)
    return False

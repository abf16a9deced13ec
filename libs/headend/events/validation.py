"""Decides whether a record of the core topics is intact. Every reader parses records through this module.

Another program may write under Headend's keys, and random bytes often parse as an empty message. So a record must also
name what its key names. A reader may add checks of its own on the values that it uses.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from google.protobuf.wrappers_pb2 import Int32Value

from headend.events.topics import (
    ASSIGNMENTS,
    BITRATE_PREFIX,
    CHECKPOINT_KEY,
    CLUSTER_CHANGES,
    CLUSTER_KEY,
    HOLD_PREFIX,
    PROCESSING_PREFIX,
    STREAM_PREFIX,
    STREAMER_PREFIX,
    TOKEN_PREFIX,
)
from headend.v1.events_pb2 import Checkpoint, ClusterRecord, HoldRecord, StreamerRecord, StreamRecord, TokenRecord
from headend.v1.layout_pb2 import StreamLayout

M = TypeVar("M", bound=Message)

_LONGEST_KEY = 256

# Whether a parsed record is intact, given the name in its key.
_IS_INTACT: Mapping[type[Message], Callable[[Any, str], object]] = {
    Checkpoint: lambda checkpoint, _: checkpoint.format and checkpoint.cluster_id,
    ClusterRecord: lambda record, _: record.secret or record.encrypted_secret,
    StreamRecord: lambda record, name: record.stream.name == name,
    StreamerRecord: lambda record, name: record.streamer.name == name,
    TokenRecord: lambda record, name: record.token.id == name,
    HoldRecord: lambda record, name: record.hold.id and name.endswith(f"/{record.hold.id}"),
    StreamLayout: lambda layout, name: layout.stream == name,
    Int32Value: lambda figure, _: figure.value > 0,
}
# The type of a record, by its topic and its key up to and including the first slash.
_TYPES: Mapping[tuple[str, str], type[Message]] = {
    (CLUSTER_CHANGES, CLUSTER_KEY): ClusterRecord,
    (CLUSTER_CHANGES, STREAM_PREFIX): StreamRecord,
    (CLUSTER_CHANGES, STREAMER_PREFIX): StreamerRecord,
    (CLUSTER_CHANGES, TOKEN_PREFIX): TokenRecord,
    (CLUSTER_CHANGES, HOLD_PREFIX): HoldRecord,
    (ASSIGNMENTS, STREAM_PREFIX): StreamLayout,
    (ASSIGNMENTS, BITRATE_PREFIX): Int32Value,
    (ASSIGNMENTS, PROCESSING_PREFIX): Int32Value,
}


def parse_record(kind: type[M], name: str, value: bytes) -> M:
    """Parse the value of the key that ends in `name`. Raises DecodeError if the record is damaged."""
    record = kind.FromString(value)
    if not _IS_INTACT[kind](record, name):
        raise DecodeError("the record is not of what its key names")
    return record


def may_be_ours(key: str) -> bool:
    """Tell whether Headend could have written the key. Any other key may not even survive being written back."""
    return key.isascii() and len(key) <= _LONGEST_KEY


def is_damaged(topic: str, key: str, value: bytes | None) -> bool:
    """Tell whether `parse_record` refuses the record. An unknown key is not damage, since no reader looks at it."""
    prefix, slash, name = key.partition("/")
    try:
        if key == CHECKPOINT_KEY:
            parse_record(Checkpoint, "", value or b"")
        elif value is not None and (kind := _TYPES.get((topic, prefix + slash))):
            parse_record(kind, name, value)
    except DecodeError:
        return True
    return False


def overlay(topic: str, values: dict[str, bytes | None], later: Mapping[str, bytes | None]) -> None:
    """Update `values` from `later`, except that a damaged record replaces nothing. Only keys in both are parsed."""
    kept = {key: values[key] for key in values.keys() & later.keys() if is_damaged(topic, key, later[key])}
    values.update(later)
    values.update(kept)

"""Tells the records of the core topics from what a stranger may have written under their keys."""

from collections.abc import Mapping

from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import Int32Value

from headend.events.topics import (
    ASSIGNMENTS,
    BITRATE_PREFIX,
    CHECKPOINT_KEY,
    CLUSTER_CHANGES,
    CLUSTER_KEY,
    STREAM_PREFIX,
    STREAMER_PREFIX,
    TOKEN_PREFIX,
)
from headend.v1.events_pb2 import Checkpoint, ClusterRecord, StreamerRecord, StreamRecord, TokenRecord
from headend.v1.layout_pb2 import StreamLayout

_LONGEST_KEY = 256


def may_be_ours(key: str) -> bool:
    """Any other key may not even survive being written back."""
    return key.isascii() and len(key) <= _LONGEST_KEY


def is_damaged(topic: str, key: str, value: bytes | None) -> bool:
    """Random bytes often parse, so a record must also name what its key names. Unknown keys harm nobody."""
    name = key.partition("/")[2]
    try:
        if key == CHECKPOINT_KEY:
            checkpoint = Checkpoint.FromString(value or b"")
            return not (checkpoint.format and checkpoint.cluster_id)
        if value is None:
            return False
        if topic == CLUSTER_CHANGES:
            if key.startswith(STREAM_PREFIX):
                return StreamRecord.FromString(value).stream.name != name
            if key.startswith(STREAMER_PREFIX):
                return StreamerRecord.FromString(value).streamer.name != name
            if key.startswith(TOKEN_PREFIX):
                return TokenRecord.FromString(value).token.id != name
            return key == CLUSTER_KEY and not ClusterRecord.FromString(value).secret
        if topic == ASSIGNMENTS and key.startswith(STREAM_PREFIX):
            return StreamLayout.FromString(value).stream != name
        return topic == ASSIGNMENTS and key.startswith(BITRATE_PREFIX) and Int32Value.FromString(value).value <= 0
    except DecodeError:
        return True


def overlay(topic: str, values: dict[str, bytes | None], later: Mapping[str, bytes | None]) -> None:
    """Update `values`, except that damage replaces nothing. Only a key that comes twice costs a look."""
    kept = {key: values[key] for key in values.keys() & later.keys() if is_damaged(topic, key, later[key])}
    values.update(later)
    values.update(kept)

"""Reads inventory's records of streams. Most differ only in name, title and sources, so the rest is decoded once."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError

from headend.events.validation import parse_record
from headend.model import bounds
from headend.model.stream import Stream
from headend.v1 import stream_pb2
from headend.v1.events_pb2 import StreamRecord
from headend.wire.streams import stream_from_proto

_MAX_REMEMBERED = 4096
_SPARE_MISSES = 256
_LONG = 128  # a length from here on takes more than one byte

# The byte with which each of these fields begins: `StreamRecord.stream`, and the first five of `Stream`.
_STREAM = _NAME = 0x0A
_TITLE, _SOURCE = 0x12, 0x2A
_BEFORE_SOURCES = 0x1A, 0x22  # the namespace and a label
_AFTER_SOURCES = attrgetter(*[field.name for field in fields(Stream)][5:])

# A stream's namespace, its labels, and its fields after the sources.
_Shared = tuple[str, tuple[str, ...], tuple[Any, ...]]


def read_stream(name: str, value: bytes) -> tuple[Stream | None, str]:
    """Return the stream, or None if it is deleted, and the present name if this is a former one.

    Raises DecodeError or ValueError if the record is damaged.
    """
    record = parse_record(StreamRecord, name, value)
    stream = stream_from_proto(record.stream)
    if not (name and _is_plannable(stream)):
        raise ValueError("not this stream's settings")
    return (None, record.renamed_to) if record.HasField("delete_time") else (stream, "")


def _is_plannable(stream: Stream) -> bool:
    """Inventory has validated it. Doing it all again would double the cost, so only what planning reads is checked."""
    return (
        stream.bitrate_kbps >= 0
        and (stream.cpu_percent is None or 0 <= stream.cpu_percent <= 100)
        and (stream.dvr is None or 0 <= stream.dvr.backups <= bounds.MAX_BACKUPS)
    )


class SimilarStreams:
    """Gives the stream that `read_stream` would, in less than half the time. It serves one commit.

    It cuts the name, the title and the sources out of a record, and has protobuf decode the other bytes if they are
    new. It declines any record that is deleted, damaged, or not laid out as inventory writes it. Where few streams turn
    out to share their settings, as when each has its own token, it declines all further ones at once.
    """

    def __init__(self) -> None:
        self._settings: dict[bytes, _Shared | None] = {}
        self._endings: set[bytes] = set()  # what follows the settings in records of streams that exist
        self._reads = self._misses = 0

    def read(self, name: str, value: bytes) -> Stream | None:
        """Return the stream, or None to decline."""
        if self._misses > _SPARE_MISSES + self._reads // 2:
            return None
        self._reads += 1
        try:
            size = value[1]
            start, end = (2, 2 + size) if size < _LONG else (3, 3 + size - _LONG + value[2] * _LONG)
            at = start + 2 + value[start + 1]
            if value[0] != _STREAM or value[start - 1] >= _LONG or value[start] != _NAME or value[start + 1] >= _LONG:
                return None
            if not name or value[start + 2 : at].decode() != name:
                return None
            title = ""
            if (tag := value[at]) == _TITLE and (size := value[at + 1]) < _LONG:
                title = value[at + 2 : (at := at + 2 + size)].decode()
                tag = value[at]
            start = at
            while tag in _BEFORE_SOURCES and (size := value[at + 1]) < _LONG:
                tag = value[at := at + 2 + size]
            others = value[start:at]
            sources: tuple[str, ...] = ()
            while tag == _SOURCE and (size := value[at + 1]) < _LONG:
                sources += (value[at + 2 : (at := at + 2 + size)].decode(),)
                tag = value[at]
            if not at <= end <= len(value):
                return None
            others += value[at:end]
            shared = self._settings.get(others) or self._decode(others)
            if shared is None or not ((ending := value[end:]) in self._endings or self._exists(ending)):
                return None
        except (IndexError, UnicodeDecodeError, DecodeError):
            return None
        return Stream(name, title, shared[0], shared[1], sources, *shared[2])

    def _decode(self, others: bytes) -> _Shared | None:
        self._misses += 1
        if others in self._settings or len(self._settings) >= _MAX_REMEMBERED:
            return None
        message = stream_pb2.Stream.FromString(others)
        like, shared = stream_from_proto(message), None
        # Writing it again drops an empty name or title, which would have replaced the one that was cut out.
        if not (like.name or like.title or like.sources) and message.SerializeToString() == others:
            shared = (like.namespace, like.labels, _AFTER_SOURCES(like)) if _is_plannable(like) else None
        self._settings[others] = shared
        return shared

    def _exists(self, ending: bytes) -> bool:
        record = StreamRecord.FromString(ending)
        exists = not (record.HasField("stream") or record.HasField("delete_time"))
        if exists and len(self._endings) < _MAX_REMEMBERED:
            self._endings.add(ending)
        return exists

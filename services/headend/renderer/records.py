"""The streams' records. They are kept serialized, at a fraction of a message's size, and parsed only when needed."""

import logging
from collections.abc import Collection, Iterator, Mapping
from sys import intern

from google.protobuf.message import DecodeError

from headend.events.validation import parse_record
from headend.renderer.former_names import FormerNames
from headend.v1.events_pb2 import StreamRecord
from headend.v1.keys_pb2 import StreamKeyVersions

log = logging.getLogger(__name__)

_RENAMED_TO_TAG = StreamRecord(renamed_to="x").SerializeToString()[:-2]  # a record without it is no former name's


class Records:
    """Holds each stream's last readable record, or an unreadable one if it has had no other."""

    def __init__(self) -> None:
        self.former_names = FormerNames()
        self._values: dict[str, bytes] = {}
        self._recording: dict[str, str] = {}  # the namespace of each stream that records
        self._unread: dict[str, None] = {}  # the streams that `_recording` does not reflect yet

    def names(self) -> Collection[str]:
        return self._values.keys()

    def take(self, name: str, value: bytes | None) -> bool:
        """Takes in a record, and tells whether it changes anything."""
        old = self._values.get(name)
        if value == old:
            return False
        if old is not None:
            if value is not None and _readable(name, value) is None:
                log.warning("skipped the unreadable record of the stream %r", name)
                return False
            self._recording.pop(name, None)
            self.former_names.note(name, "")
        if value is None:
            del self._values[name]
            self._unread.pop(name, None)
            return True
        self._values[name], self._unread[name] = value, None
        if _RENAMED_TO_TAG in value and (record := _readable(name, value)):
            self.former_names.note(name, record.renamed_to)
        return True

    def parsed(self, name: str) -> StreamRecord | None:
        """Returns the record, or None if there is none. Raises DecodeError if it is unreadable."""
        value = self._values.get(name)
        return None if value is None else parse_record(StreamRecord, name, value)

    def readable(self, name: str) -> StreamRecord | None:
        """Returns the record, or None if there is none or it is unreadable."""
        return _readable(name, self._values[name]) if name in self._values else None

    def key_versions(self, name: str) -> StreamKeyVersions:
        return (self.readable(name) or StreamRecord()).key_versions

    def read_ahead(self, most: int) -> Iterator[None]:
        """Does the work of `recording`, and yields after each `most` records."""
        while self._unread:
            for _ in range(min(most, len(self._unread))):
                name, _ = self._unread.popitem()
                if (record := self.readable(name)) and record.stream.HasField("dvr"):
                    self._recording[name] = intern(record.stream.namespace)
            yield

    def recording(self) -> Mapping[str, str]:
        """Returns the namespace of each stream that records."""
        for _ in self.read_ahead(len(self._unread)):
            pass
        return self._recording


def _readable(name: str, value: bytes) -> StreamRecord | None:
    try:
        return parse_record(StreamRecord, name, value)
    except DecodeError:
        return None

"""The last bitrate that each stream's ingest measured.

It is stored beside the layouts, because no report holds it while the stream is being moved, and falling back to the
expected bitrate then could cause the next move.
"""

from dataclasses import replace

from google.protobuf.wrappers_pb2 import Int32Value

from headend.eventlog.log import Record
from headend.events.commits import Commit
from headend.events.topics import BITRATE_PREFIX
from headend.model.stream import Stream


class Bitrates:
    """Holds the measured bitrate of each stream, and the changes to them that have yet to be appended."""

    def __init__(self, stored: Commit | None) -> None:
        records = stored.decoded(BITRATE_PREFIX, Int32Value) if stored else ()
        self._kbps = {name: kbps.value for name, kbps in records if kbps is not None and kbps.value > 0}
        self._unsaved: dict[str, int | None] = {}

    def copy(self) -> "Bitrates":
        other = Bitrates(None)
        other._kbps = dict(self._kbps)
        return other

    def names(self) -> list[str]:
        return list(self._kbps)

    def of(self, name: str) -> int | None:
        return self._kbps.get(name)

    def note(self, name: str, kbps: int) -> None:
        self._kbps[name] = self._unsaved[name] = kbps

    def forget(self, name: str) -> None:
        if self._kbps.pop(name, None):
            self._unsaved[name] = None

    def applied_to(self, stream: Stream) -> Stream:
        """Return the stream with its measured bitrate, if there is one, in place of the expected one."""
        kbps = self._kbps.get(stream.name)
        return stream if kbps is None else replace(stream, bitrate_kbps=kbps)

    def rewrite(self, name: str) -> None:
        """Have `take_records` include this stream, because the topic has lost its record."""
        self._unsaved[name] = self._kbps.get(name)

    def records(self) -> list[Record]:
        return [_record(name, kbps) for name, kbps in self._kbps.copy().items()]  # a cancelled step may still run

    def take_records(self) -> list[Record]:
        """Return the records of the bitrates that changed since the last call."""
        unsaved, self._unsaved = self._unsaved, {}
        return [_record(name, kbps) for name, kbps in unsaved.items()]


def _record(name: str, kbps: int | None) -> Record:
    return Record(BITRATE_PREFIX + name, None if kbps is None else Int32Value(value=kbps).SerializeToString())

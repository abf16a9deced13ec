"""What one watcher has yet to be told, and the messages that add it."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from headend.model.layout import Change
from headend.placement.scheduler.layouts import change_to_proto
from headend.placement.scheduler.scheduler import Outcome
from headend.v1.layout_pb2 import StreamLayout
from headend.v1.placement_pb2 import WatchAssignmentsResponse

# A watcher with more than this piled up behind one outcome is sent a snapshot instead.
MAX_BACKLOG_BYTES = 4 * 2**20
_CHANGE_BYTES = 200  # about what one takes in memory
_FRAMING_BYTES = 4
# A chunk is built and serialised in one go on the event loop. One of 1 MiB took 18 ms, and a failover waited for many.
_CHUNK_BYTES = 128 * 1024


class _Update(NamedTuple):
    """The part of an outcome that a watcher is to be sent."""

    layouts: Mapping[str, bytes | None]
    changes: Mapping[str, Sequence[Change]]
    time: Timestamp


class Watch:
    """Holds one watcher's backlog. The backlog refers to the outcomes, which all watchers share."""

    def __init__(self, stream: str) -> None:
        self.needs_snapshot = True
        self.wakeup = asyncio.Event()
        self._stream = stream
        self._backlog: list[_Update] = []
        self._bytes = 0

    def add(self, outcome: Outcome) -> None:
        """Add an outcome to the backlog. A backlog that grows too large is dropped in favour of a snapshot."""
        layouts, stream = outcome.layouts, self._stream
        changes: Mapping[str, Sequence[Change]] = outcome.changes
        if self.needs_snapshot or not layouts or (stream and stream not in layouts):
            return
        if stream:
            layouts, changes = {stream: layouts[stream]}, {stream: changes.get(stream, ())}
        if self._backlog:
            self._bytes += sum(map(len, filter(None, layouts.values())))
            self._bytes += _CHANGE_BYTES * (len(layouts) + sum(map(len, changes.values())))
        self._backlog.append(_Update(layouts, changes, outcome.time))
        if self._bytes > MAX_BACKLOG_BYTES:
            self.needs_snapshot, self._backlog, self._bytes = True, [], 0
        self.wakeup.set()

    def snapshot(self, layouts: Iterable[bytes], revision: int) -> Iterator[WatchAssignmentsResponse]:
        self.needs_snapshot = False
        return _chunks([*layouts], (), revision, snapshot=True)

    def difference(self, revision: int) -> Iterator[WatchAssignmentsResponse]:
        """Empty the backlog, and return it as the chunks of one update."""
        backlog, self._backlog, self._bytes = self._backlog, [], 0
        latest: dict[str, bytes | None] = {}
        for update in backlog:
            latest.update(update.layouts)
        layouts = (value or StreamLayout(stream=name).SerializeToString() for name, value in latest.items())
        changes = ((change, update.time) for update in backlog for own in update.changes.values() for change in own)
        return _chunks(layouts, changes, revision, snapshot=False) if backlog else iter(())


def _chunks(
    layouts: Iterable[bytes], changes: Iterable[tuple[Change, Timestamp]], revision: int, *, snapshot: bool
) -> Iterator[WatchAssignmentsResponse]:
    chunk, size = WatchAssignmentsResponse(snapshot=snapshot, revision=revision), 0
    for value in layouts:
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = WatchAssignmentsResponse(snapshot=snapshot, revision=revision), 0
        chunk.layouts.add().MergeFromString(value)
        size += len(value) + _FRAMING_BYTES
    for change, time in changes:
        if size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = WatchAssignmentsResponse(snapshot=snapshot, revision=revision), 0
        message = change_to_proto(change, time)
        chunk.changes.append(message)
        size += message.ByteSize() + _FRAMING_BYTES
    chunk.last_chunk = True
    yield chunk

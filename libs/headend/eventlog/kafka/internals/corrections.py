"""Four corrections to aiokafka's clients, for which it has no setting.

- Asking for a topic's metadata creates the topic, on a broker that allows it. A deleted topic would come back with the
  broker's default retention, and silently lose the cluster's state a week later.
- The consumer fails for good on a transaction marker that compaction has emptied.
- The consumer fails on a header name that is not UTF-8, and cannot reach the later records of that batch.
- A client whose start is cancelled leaves its first connection open, which is later logged as an error.

They hold only for a client that is started under `corrected`, so a handler's own clients are left as they are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any
from weakref import WeakSet

import aiokafka.client
import aiokafka.consumer.fetcher
from aiokafka import codec
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.record.util import decode_varint

# Stands for a header name that is not UTF-8. No name that is can equal it.
UNDECODABLE_NAME = "\ud800"

_ABORT_MARKER = SimpleNamespace(key=bytes(4))
_DECOMPRESS: list[Any] = [bytes, codec.gzip_decode, codec.snappy_decode, codec.lz4_decode, codec.zstd_decode]
# Where the fields of a record batch lie.
_LENGTH, _CODEC, _RECORDS = slice(8, 12), 22, 61

_connections: ContextVar[WeakSet[Any] | None] = ContextVar("corrected", default=None)  # those of a corrected client


@contextmanager
def corrected() -> Iterator[None]:
    """A client's background tasks inherit this from the task that starts it."""
    connections = WeakSet[Any]()
    token = _connections.set(connections)
    try:
        yield
    except BaseException:
        for connection in list(connections):
            connection.close()
        raise
    finally:
        _connections.reset(token)


class _Batches:
    """The batches of one fetch."""

    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)
        self._batches = MemoryRecords(data)
        self.has_next = self._batches.has_next
        self.size_in_bytes = self._batches.size_in_bytes

    def next_batch(self) -> "_Batch":
        size = _LENGTH.stop + int.from_bytes(self._rest[_LENGTH])
        data, self._rest = self._rest[:size], self._rest[size:]
        return _Batch(self._batches.next_batch(), data)


class _Batch:
    """A record batch that can always be read to its end."""

    def __init__(self, batch: Any, data: memoryview) -> None:
        self._batch = batch
        self._data = data

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __next__(self) -> Any:
        """The consumer reads a marker this way. An emptied one ends a transaction of which nothing is left."""
        return next(self._batch, _ABORT_MARKER)

    def __iter__(self) -> Iterator[Any]:
        try:
            return iter(list(self._batch))
        except UnicodeDecodeError:
            return self._decode_leniently()

    def _decode_leniently(self) -> Iterator[Any]:
        data = bytearray(_DECOMPRESS[self._data[_CODEC] & 7](bytes(self._data[_RECORDS:])))
        at = 0

        def number() -> int:
            nonlocal at
            value, at = decode_varint(data, at)
            return int(value)

        def field() -> bytes | None:
            nonlocal at
            if (size := number()) < 0:
                return None
            at += size
            return bytes(data[at - size : at])

        while at < len(data):
            number()  # the record's length
            at += 1  # its attributes
            yield SimpleNamespace(
                timestamp=self._batch.first_timestamp + number(),
                offset=self._batch.base_offset + number(),
                key=field(),
                value=field(),
                headers=[(_name(field()), field()) for _ in range(number())],
                timestamp_type=self._batch.timestamp_type,
                checksum=None,
            )


def _name(data: bytes | None) -> str:
    try:
        return (data or b"").decode()
    except UnicodeDecodeError:
        return UNDECODABLE_NAME


def _metadata_request(topics: list[str] | None = None) -> Any:
    return MetadataRequest(topics, allow_auto_topic_creation=_connections.get() is None)


def _batches(data: bytes) -> Any:
    return MemoryRecords(data) if _connections.get() is None else _Batches(data)


async def _connect(*arguments: Any, **options: Any) -> Any:
    connection = await create_conn(*arguments, **options)
    if (connections := _connections.get()) is not None:
        connections.add(connection)
    return connection


aiokafka.client.create_conn = _connect
aiokafka.client.MetadataRequest = _metadata_request
aiokafka.consumer.fetcher.MemoryRecords = _batches

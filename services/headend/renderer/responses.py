"""Serialized responses, joined from entries without parsing them."""

from bisect import bisect_right
from collections.abc import Iterator

from headend.renderer.config import Config, Update
from headend.v1.renderer_pb2 import WatchConfigResponse

_NAME_FRAMING_BYTES = 3


def chunks(update: Update, cluster_id: str, revision: int, chunk_bytes: int) -> Iterator[bytes]:
    """Yields an update as one or more `WatchConfigResponse`s. Each is made only when it is asked for."""
    rest = WatchConfigResponse()  # setting its fields is faster than keyword arguments
    rest.version, rest.snapshot, rest.revision, rest.cluster_id = update.version, update.snapshot, revision, cluster_id
    entries, start, size = update.entries, 0, 0
    for end, length in enumerate(map(len, entries)):
        if size >= chunk_bytes:
            yield b"".join(entries[start:end]) + rest.SerializeToString()
            start, size = end, 0
        size += length
    streams = b"".join(entries[start:])
    for name in update.removed:
        if size >= chunk_bytes:
            yield streams + rest.SerializeToString()
            del rest.removed[:]
            streams, size = b"", 0
        rest.removed.append(name)
        size += len(name) + _NAME_FRAMING_BYTES
    rest.last_chunk = True
    yield streams + rest.SerializeToString()


def page(config: Config, after: str, most: int, chunk_bytes: int) -> tuple[bytes, str]:
    """Returns the `streams` of a `GetConfigResponse`, and the last name among them if more follow."""
    names = config.names()
    start = bisect_right(names, after)
    entries, size = [], 0
    for name in names[start : start + most]:
        entries.append(config.entries[name])
        if (size := size + len(entries[-1])) >= chunk_bytes:
            break
    end = start + len(entries)
    return b"".join(entries), names[end - 1] if end < len(names) else ""

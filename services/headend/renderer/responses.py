"""Serialized responses, joined from entries without parsing them."""

from bisect import bisect_right
from collections.abc import Iterator

from headend.renderer.config import Config, Update
from headend.v1.renderer_pb2 import WatchConfigResponse

_NAME_FRAMING_BYTES = 3


def chunks(update: Update, cluster_id: str, revision: int, chunk_bytes: int) -> Iterator[bytes]:
    """Yields an update as one or more `WatchConfigResponse`s. Each is made only when it is asked for."""
    entries: list[bytes] = []
    removed: list[str] = []
    size = 0

    def chunk(last: bool) -> bytes:
        rest = WatchConfigResponse(
            removed=removed,
            version=update.version,
            snapshot=update.snapshot,
            last_chunk=last,
            revision=revision,
            cluster_id=cluster_id,
        )
        return b"".join(entries) + rest.SerializeToString()

    for entry in update.entries:
        if size >= chunk_bytes:
            yield chunk(last=False)
            entries, size = [], 0
        entries.append(entry)
        size += len(entry)
    for name in update.removed:
        if size >= chunk_bytes:
            yield chunk(last=False)
            entries, removed, size = [], [], 0
        removed.append(name)
        size += len(name) + _NAME_FRAMING_BYTES
    yield chunk(last=True)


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

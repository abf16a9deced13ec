"""Rotates the keys of streams and the key of links, and takes each later step when it is due.

A rotation is no edit of settings: etags stay, and `undo` does not bring a key back.
"""

from datetime import timedelta

import grpc
from sqlalchemy import Connection, select

from headend.inventory.api import catalog
from headend.inventory.storage import key_versions
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.restores import publish_cluster
from headend.inventory.storage.store import AnyRow, Store, Write
from headend.inventory.storage.streams import STREAMS
from headend.inventory.storage.tables import CLUSTER, STREAM
from headend.rpc.refusal import RefusalError, invalid
from headend.v1.events_pb2 import StreamRecord
from headend.v1.keys_pb2 import (
    KeyVersions,
    RotateLinkKeyRequest,
    RotateLinkKeyResponse,
    RotateStreamKeysRequest,
    RotateStreamKeysResponse,
    StreamKeyVersions,
)
from headend.v1.stream_pb2 import Stream

MAX_STREAMS = 1_000
_DAY = 86_400
_STREAM_OVERLAP_SECONDS = _DAY
_LINK_OVERLAP_SECONDS = 7 * _DAY  # as long as the links in a channel list last
MAX_OVERLAP = timedelta(days=365)
_LEAD_SECONDS = 10  # for a new key to reach the streamers


def rotate_stream_keys(write: Write, request: RotateStreamKeysRequest) -> RotateStreamKeysResponse:
    if not 1 <= len(request.names) <= MAX_STREAMS:
        raise invalid("names", f"must list from 1 to {MAX_STREAMS:,} streams")
    archive, publish = request.archive or not request.publish, request.publish or not request.archive
    switch_time, expire_time = _times(write.now, request, _STREAM_OVERLAP_SECONDS)
    names = dict.fromkeys(request.names)
    rows = [catalog.existing(write.sql, STREAMS, name, "names") for name in names]
    own_key = [row.name for row in rows if publish and Stream.FromString(row.settings).publish_key]
    if own_key and request.publish:
        message = f"the settings of {own_key[0]!r} give its publish_key: change it there. No key was rotated"
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message)
    if archive:
        rows += write.sql.execute(select(STREAM).where(STREAM.c.renamed_to.in_(list(names)))).all()
    changed = []
    for row in rows:
        keys = _versions_of(row)
        if archive:
            _rotate(_begun(keys, "archive"), write, switch_time, expire_time, row.name)
        if publish and row.name in names and row.name not in own_key:  # people take a while to pass it to an encoder
            _rotate(_begun(keys, "publish"), write, int(write.now), expire_time, row.name)
        changed.append((row, keys))
    STREAMS.set_key_versions(write, changed)
    return RotateStreamKeysResponse(
        revision=write.settled_revision,
        switch_time=timestamp(switch_time if archive else write.now),
        expire_time=timestamp(expire_time),
        streams_with_own_key=own_key,
    )


def rotate_link_key(write: Write, request: RotateLinkKeyRequest) -> RotateLinkKeyResponse:
    switch_time, expire_time = _times(write.now, request, _LINK_OVERLAP_SECONDS)
    versions = KeyVersions.FromString(write.cluster.link_key or b"")
    _rotate(versions, write, switch_time, expire_time, "links")
    _store_link_key(write, versions)
    return RotateLinkKeyResponse(
        revision=write.settled_revision, switch_time=timestamp(switch_time), expire_time=timestamp(expire_time)
    )


async def take_due_steps(store: Store) -> None:
    """Give out each new key, and end each earlier one, whose time has come."""

    def any_due(sql: Connection) -> bool:
        now = store.clock()
        return bool(_due_streams(sql, now, 1)) or _is_due(sql.scalar(select(CLUSTER.c.link_key)), now)

    if await store.database.read(any_due):
        await store.write(_take_steps)


def _take_steps(write: Write) -> None:
    changed = [(row, _versions_of(row)) for row in _due_streams(write.sql, write.now, 5 * MAX_STREAMS)]
    for _, keys in changed:
        for versions in (keys.archive, keys.publish):
            key_versions.advance(versions, write.now)
    STREAMS.set_key_versions(write, changed)
    if _is_due(write.cluster.link_key, write.now):
        key_versions.advance(versions := KeyVersions.FromString(write.cluster.link_key), write.now)
        _store_link_key(write, versions)


def _due_streams(sql: Connection, now: float, most: int) -> list[AnyRow]:
    return list(sql.execute(select(STREAM).where(STREAM.c.key_time <= now).limit(most)))


def _is_due(stored: bytes | None, now: float) -> bool:
    due = key_versions.next_step_time(KeyVersions.FromString(stored or b""))
    return due is not None and due <= now


def _times(now: float, request: RotateStreamKeysRequest | RotateLinkKeyRequest, default: int) -> tuple[float, float]:
    """Return when the new key is given out, and when the earlier ones end."""
    overlap = request.overlap.seconds + request.overlap.nanos / 1e9 if request.HasField("overlap") else default
    if not 0 <= overlap <= MAX_OVERLAP.total_seconds():
        raise invalid("overlap", f"must be from 0 to {MAX_OVERLAP.days}d")
    now = float(int(now))  # a whole second is stored exactly, so that an overlap of 0 is over at once
    return now + min(_LEAD_SECONDS, overlap / 2), now + overlap


def _versions_of(row: AnyRow) -> StreamKeyVersions:
    return StreamRecord.FromString(row.key_versions or b"").key_versions


def _begun(keys: StreamKeyVersions, which: str) -> KeyVersions:
    versions: KeyVersions = getattr(keys, which)
    if not keys.HasField(which):  # type: ignore[arg-type]
        versions.current = keys.first
    return versions


def _rotate(versions: KeyVersions, write: Write, switch_time: float, expire_time: float, owner: str) -> None:
    try:
        key_versions.rotate(versions, write.revision, switch_time, expire_time, write.now)
    except key_versions.TooManyKeysError as error:
        raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"{owner}: {error}. No key was rotated") from None


def _store_link_key(write: Write, versions: KeyVersions) -> None:
    write.sql.execute(CLUSTER.update(), {"link_key": versions.SerializeToString()})
    publish_cluster(write)

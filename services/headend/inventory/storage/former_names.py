"""The names that streams had before a rename.

A streamer keeps a stream's recordings in a folder of the stream's name, and a rename moves no file. So the old name
keeps a row, like a deleted stream's, whose `renamed_to` is the present name of the stream that owns those recordings.

A folder never holds the recordings of two streams, which could not be told apart or given a retention each: a former
name is not given to another stream while a streamer has recordings under it, or may still be making them.
"""

from collections.abc import Collection, Sequence

import grpc
from sqlalchemy import Connection, select

from headend.inventory.storage.store import AnyRow
from headend.inventory.storage.tables import STREAM, STREAMER
from headend.model.wording import first_few
from headend.rpc.refusal import RefusalError
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import StreamerStatus
from headend.wire.unreadable import archive_names


def former_names(sql: Connection, name: str) -> list[str]:
    return list(sql.scalars(select(STREAM.c.name).where(STREAM.c.renamed_to == name)))


def require_released(sql: Connection, rows: Sequence[AnyRow]) -> None:
    """Refuse the write if any of these rows is a former name that its stream still needs."""
    owners = {row.name: row.renamed_to for row in rows if row.renamed_to}
    recording = {name for name, owner in owners.items() if _records(sql, owner)}
    if held := holders(sql, owners, recording):
        name = min(held)
        raise RefusalError(
            grpc.StatusCode.FAILED_PRECONDITION,
            f"{name!r} was renamed to {owners[name]!r}, whose earlier recordings are kept under the old name on"
            f" {first_few(held[name])}. No other stream can take the name until they have expired. If this is the same"
            f" stream, call it {owners[name]!r}; if not, choose another name. Nothing was stored",
        )


def holders(sql: Connection, names: Collection[str], recording: Collection[str] = ()) -> dict[str, list[str]]:
    """Return, by name, the streamers that had an archive of that name when they last reported, readable or not.

    For the names in `recording`, running the stream counts too: a machine that is cut off goes on recording.
    """
    found: dict[str, list[str]] = {}
    for streamer, stored in sql.execute(select(STREAMER.c.name, STREAMER.c.status)).all() if names else ():
        status = StreamerStatus.FromString(stored)
        running = status.streams.entries if status.hardware.archive_disks else ()
        held = {name for name in archive_names(status) if name in names}
        for name in held.union(entry.name for entry in running if entry.name in recording):
            found.setdefault(name, []).append(streamer)
    return {name: sorted(streamers) for name, streamers in found.items()}


def _records(sql: Connection, name: str) -> bool:
    return Stream.FromString(sql.scalar(select(STREAM.c.settings).where(STREAM.c.name == name)) or b"").HasField("dvr")

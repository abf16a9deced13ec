"""Gives a stream another name. Its settings, its edits, its holds and its earlier recordings go with it."""

import grpc
from sqlalchemy import Connection

from headend.inventory.api import catalog
from headend.inventory.storage.edit_log import follow_rename
from headend.inventory.storage.former_names import former_names, holders, require_released
from headend.inventory.storage.holds import rename_holds
from headend.inventory.storage.store import AnyRow, Write, by_name
from headend.inventory.storage.streams import STREAMS
from headend.inventory.storage.tables import STREAM
from headend.model.wording import first_few
from headend.rpc.refusal import RefusalError, checked, invalid
from headend.v1.edits_pb2 import RenameStreamRequest, RenameStreamResponse


def rename_stream(write: Write, request: RenameStreamRequest) -> RenameStreamResponse:
    row = checked_rename(write.sql, request.name, request.new_name, request.etag)
    if request.validate_only:
        stream = STREAMS.view(row)
        stream.name = request.new_name
    else:
        rename(write, row, request.new_name)
        stream = catalog.get(write.sql, STREAMS, request.new_name)
    return RenameStreamResponse(stream=stream, revision=write.settled_revision)


def checked_rename(sql: Connection, name: str, new_name: str, etag: str = "") -> AnyRow:
    """Return the stream's row, or refuse the call if the stream cannot have the new name."""
    row = catalog.existing(sql, STREAMS, name, "name", etag)
    checked("new_name", new_name, STREAMS.valid_name)
    if new_name == name:
        raise invalid("new_name", "is the name that the stream has")
    target = sql.execute(by_name(STREAM), {"name": new_name}).first()
    if target is not None and target.delete_time is None:
        raise RefusalError(grpc.StatusCode.ALREADY_EXISTS, f"there is already a stream named {new_name!r}")
    if target is not None and target.renamed_to == name:
        return row
    require_released(sql, [target] if target else [])
    if held := holders(sql, {new_name, *former_names(sql, new_name)}):
        raise RefusalError(
            grpc.StatusCode.FAILED_PRECONDITION,
            f"the recordings of an earlier stream named {new_name!r} are still on {first_few(held[min(held)])}, and"
            f" would be mixed with those of {name!r}: wait until they are deleted, or choose another name",
        )
    return row


def rename(write: Write, row: AnyRow, new_name: str) -> None:
    """Rename the stream of a row that `checked_rename` returned."""
    follow_rename(write.sql, row.name, new_name)
    rename_holds(write, row.name, new_name)
    STREAMS.rename(write, row, new_name)

"""Calls about earlier writes: listing them, and taking one back."""

from collections.abc import Sequence
from datetime import UTC
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from headend.archive.times import to_text
from headend.cli.remote.audit import by
from headend.cli.remote.client import ServiceClient
from headend.cli.terminal.output import Row
from headend.clusterfile.writing import settings_of
from headend.model.names import HIDDEN
from headend.model.urls import redacted_referer, redacted_source
from headend.v1 import edits_pb2 as api
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.wire.streamers import streamer_from_proto
from headend.wire.streams import stream_from_proto

_FROM_PROTO: dict[str, Any] = {"stream": stream_from_proto, "streamer": streamer_from_proto}


async def list_edits(client: ServiceClient, request: api.ListEditsRequest) -> list[Row]:
    request.page_size = 1_000
    pages = client.pages(InventoryServiceStub(client.channel).ListEdits, request)
    return [
        {"time": _time(edit.edit_time), "revision": edit.revision, "undoes": edit.undone_revision or None}
        | edit_row(edit)
        | by(edit)
        async for page in pages
        for edit in page.edits
    ]


async def list_writes(client: ServiceClient, most: int) -> list[Row]:
    """Returns the latest writes, oldest first."""
    stub = InventoryServiceStub(client.channel)
    page = await client.call(lambda: stub.ListWrites(api.ListWritesRequest(page_size=most)))
    return [
        {"time": _time(write.write_time), "revision": write.revision, "undoes": write.undone_revision or None}
        | {outcome: getattr(write, outcome) for outcome in ("created", "changed", "deleted")}
        | {"examples": list(write.examples)}
        | by(write)
        for write in reversed(page.writes)
    ]


async def preview_undo(client: ServiceClient, revision: int) -> tuple[Sequence[api.Edit], int]:
    """Returns the edits that an undo would make, and the revision that they start from."""

    async def attempt() -> list[api.PreviewUndoResponse]:
        call = InventoryServiceStub(client.channel).PreviewUndo(api.PreviewUndoRequest(revision=revision))
        return [part async for part in call]

    parts = await client.call(attempt)
    return [edit for part in parts for edit in part.edits], parts[0].revision


def noun_of(edit: api.Edit) -> str:
    return "stream" if edit.HasField("stream_before") or edit.HasField("stream_after") else "streamer"


def sides_of(edit: Any) -> tuple[Any, Any]:
    """Returns the settings before and after an edit. Each is None where there were none."""
    before, after = (f"{noun_of(edit)}_{side}" for side in ("before", "after"))
    return getattr(edit, before) if edit.HasField(before) else None, (
        getattr(edit, after) if edit.HasField(after) else None
    )


def edit_row(edit: api.Edit) -> Row:
    """Describes an edit, with each setting as a cluster file has it and with secrets masked."""
    noun, (before, after) = noun_of(edit), sides_of(edit)
    action = "create" if before is None else "delete" if after is None else "edit"
    settings = []
    if edit.fields:
        old, new = (_masked(settings_of(_FROM_PROTO[noun](each), defaults=True)) for each in (before, after))
        settings = [{"field": path, "before": _at(old, path), "after": _at(new, path)} for path in edit.fields]
    action = "rename" if "name" in edit.fields else action
    return {"action": action, "kind": noun, "name": (after or before).name, "settings": settings}


def _masked(settings: Row) -> Row:
    if "sources" in settings:
        settings["sources"] = list(map(redacted_source, settings["sources"]))
        settings["source_options"]["referer"] = redacted_referer(settings["source_options"]["referer"])
        settings |= {key: HIDDEN for key in ("play_token", "publish_key") if settings[key]}
    return settings


def _at(settings: Any, path: str) -> Any:
    for step in path.split("."):
        settings = settings.get(step) if settings else None
    return settings


def _time(time: Timestamp) -> str:
    return to_text(time.ToDatetime(UTC))

"""Previewing an edit, and saving it. Both take `{"noun": "stream", "name": "cam", "settings": {"dvr.backups": 1}}`."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import grpc
from google.protobuf.json_format import ParseDict, ParseError

from headend.console.page_request import Json, PageRequest, to_json
from headend.model.names import HIDDEN
from headend.rpc.refusal import RefusalError, invalid
from headend.v1.explanation_pb2 import WARNING_KIND_UNKNOWN_LABEL
from headend.v1.inventory_pb2 import (
    GetClusterRequest,
    GetStreamerRequest,
    GetStreamRequest,
    UpdateStreamerRequest,
    UpdateStreamRequest,
)
from headend.v1.layout_pb2 import Change
from headend.v1.placement_pb2 import PreviewChangeRequest, PreviewChangeResponse, SummarizeLayoutRequest
from headend.v1.stream_pb2 import Stream

ROWS_SHOWN = 200
WARNINGS_SHOWN = 3  # of each kind


@dataclass(frozen=True, slots=True)
class _Kind:
    """How to read and update a stream or a streamer, and which of its settings the console may change."""

    get: Any
    update: Any
    paths: tuple[str, ...]


_KINDS = {
    "stream": _Kind(GetStreamRequest, UpdateStreamRequest, ("namespace", "labels", "dvr.backups")),
    "streamer": _Kind(
        GetStreamerRequest,
        UpdateStreamerRequest,
        (
            *("namespace", "labels", "private_url", "public_url", "approved", "cordoned", "draining"),
            *("limits.streams", "limits.network_kbps", "limits.cpu_percent", "limits.dvr_percent"),
        ),
    ),
}
_PLACEHOLDER_SOURCE = "rtsp://hidden.invalid"
_PREVIEW_FIELD_PREFIX = re.compile(r"^stream(er)?s\[0\]\.")


@dataclass(frozen=True, slots=True)
class _Edit:
    """A stream or streamer with a page's edit applied, and the values that the edit replaced."""

    noun: str
    edited: Any  # the whole stream or streamer, with the new settings
    before: Json  # by path
    etag: str  # the one that the page sent
    harm: str | None  # as in the preview that was shown; None saves without looking again


async def preview(page_request: PageRequest) -> Json:
    """Returns what an edit would move or leave unmet, and the etag with which to save it."""
    edit = await _read_edit(page_request)
    answer = await _ask_placement(page_request, edit)
    # The answer holds every demand that would be unmet, and those that this edit has no part in would bury its own.
    touched = {change.stream for change in answer.changes} | ({edit.edited.name} if edit.noun == "stream" else set())
    demands = {
        "unmet_demands": [demand for demand in answer.unmet_demands if demand.stream in touched],
        "staying_roles": answer.staying_roles,
    }
    changes = {"changes": _first_moves(answer.changes), "later_changes": _first_moves(answer.later_changes)}
    lists = {name: (rows[:ROWS_SHOWN], max(0, len(rows) - ROWS_SHOWN)) for name, rows in demands.items()} | changes
    warnings: dict[str, list[str]] = {}
    for warning in answer.warnings:
        warnings.setdefault(str(to_json(warning)["kind"]), []).append(warning.message)
    return {
        "etag": edit.edited.etag,
        "before": edit.before,
        "warnings": [
            {"kind": kind, "count": len(its), "examples": its[:WARNINGS_SHOWN]} for kind, its in warnings.items()
        ],
        "harm": _harm(answer),
        **{name: list(map(to_json, shown)) for name, (shown, _) in lists.items()},
        "omitted": {name: omitted for name, (_, omitted) in lists.items()},
        "later_time": answer.later_time.ToJsonString() if answer.HasField("later_time") else None,
        "staying_archives": len(answer.staying_archives),
    }


async def save(page_request: PageRequest) -> Json:
    """Stores an edit, unless its subject has changed since the preview, or it would do harm that was not shown."""
    edit = await _read_edit(page_request)
    if not edit.etag:
        raise invalid("etag", "is required: it comes with the preview")
    if edit.harm is not None and _harm(await _ask_placement(page_request, edit)) not in ("", edit.harm):
        raise RefusalError(
            grpc.StatusCode.FAILED_PRECONDITION, "the edit would now do harm that its preview did not show"
        )
    edit.edited.etag = edit.etag
    saved = await page_request.call(
        _KINDS[edit.noun].update(**{edit.noun: edit.edited}, update_mask={"paths": edit.before})
    )
    with suppress(RefusalError):  # it is saved, whether or not placement has caught up
        await page_request.call(SummarizeLayoutRequest(min_revision=saved.revision))
    return {"revision": saved.revision}


async def _ask_placement(page_request: PageRequest, edit: _Edit) -> PreviewChangeResponse:
    revision = (await page_request.call(GetClusterRequest())).revision
    request = PreviewChangeRequest(as_updates=True, min_revision=revision)
    getattr(request, f"{edit.noun}s").append(edit.edited)
    for stream in request.streams:
        _replace_hidden_secrets(stream)
    try:
        answer: PreviewChangeResponse = await page_request.exchange(request)
    except RefusalError as error:
        raise RefusalError(error.code, _PREVIEW_FIELD_PREFIX.sub("", str(error))) from None
    return answer


def _first_moves(changes: Sequence[Change]) -> tuple[list[Change], int]:
    """Returns the changes of the first rows, and how many rows follow. The two halves of a move share one row."""
    groups: dict[tuple[str, int, int], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.stream, change.role, change.cause), []).append(change)
    shown: list[Change] = []
    rows = omitted = 0
    for group in groups.values():
        size = max(Counter(change.action for change in group).values())
        if rows < ROWS_SHOWN:
            shown, rows = shown + group, rows + size
        else:
            omitted += size
    return shown, omitted


def _harm(answer: PreviewChangeResponse) -> str:
    """Returns a digest of which streams would lose what, which is empty if none would."""
    harm = sorted((each.kind, each.stream) for each in answer.warnings if each.kind != WARNING_KIND_UNKNOWN_LABEL)
    return sha256(repr(harm).encode()).hexdigest() if harm else ""


def _replace_hidden_secrets(stream: Stream) -> None:
    """Replaces the secrets that inventory hid, since no request may hold the mask.

    Placement does not depend on them.
    """
    stream.sources[:] = [_PLACEHOLDER_SOURCE if HIDDEN in source else source for source in stream.sources]
    stream.play_token = stream.publish_key = ""
    stream.source_options.ClearField("referer")


async def _read_edit(page_request: PageRequest) -> _Edit:
    if page_request.http.content_type != "application/json":
        raise invalid("Content-Type", "must be application/json")
    try:
        body = await page_request.http.json()
        noun, settings, etag = body["noun"], dict(body["settings"]), str(body.get("etag", "")).encode().decode()
        kind = _KINDS[noun]
        request = kind.get(name=body["name"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise invalid("request", "must be a JSON object with a noun, a name and settings") from None
    if not settings or not set(settings) <= set(kind.paths):
        raise invalid("settings", f"must be some of {', '.join(kind.paths)}")
    edited = getattr(await page_request.call(request), noun)
    if noun == "streamer":
        edited.ClearField("status")
    return _Edit(
        noun, edited, {path: _replace(edited, path, value) for path, value in settings.items()}, etag, body.get("harm")
    )


def _replace(entity: Any, path: str, value: object) -> object:
    """Sets the field at `path`, and returns the value that was there. None stands for the default."""
    group, _, field = path.rpartition(".")
    if group == "dvr" and not entity.HasField("dvr"):
        raise invalid(path, "the stream does not record")
    holder = getattr(entity, group) if group else entity
    before = to_json(holder).get(field)
    try:
        ParseDict({field: value}, holder)
    except (ParseError, OverflowError):
        raise invalid(path, "is out of range, or not of this setting's type") from None
    return before

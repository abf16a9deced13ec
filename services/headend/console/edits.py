"""Turns a page's edit of streams or a streamer into a proposal.

The body is `{"noun": "stream", "name": "cam", "settings": {"dvr.backups": 1}}`, and may also have:

- `action`: `update`, which is the default, `create` or `delete`.
- `names` in place of `name`, to update or delete several streams in one write.
- `add_labels` and `remove_labels`, which leave alone the labels that someone else has added.
"""

import asyncio
import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import grpc

from headend.clusterfile.differences import differences
from headend.console.page_request import Json, PageRequest, to_json
from headend.console.proposals import Proposal, digest, in_parts
from headend.console.settings import set_all, setting_paths, without_masks
from headend.model import bounds
from headend.model.errors import InvalidError, Violation
from headend.model.names import HIDDEN, valid_label
from headend.model.urls import redacted_referer, redacted_source
from headend.rpc.refusal import RefusalError, invalid
from headend.v1 import inventory_pb2 as api
from headend.v1.placement_pb2 import PreviewChangeRequest
from headend.v1.stream_pb2 import Stream
from headend.v1.streamer_pb2 import Streamer
from headend.wire.kept import stated
from headend.wire.streamers import checked_streamer, streamer_from_proto
from headend.wire.streams import checked_stream, stream_from_proto

MAX_SELECTED = 1_000

_READS_AT_ONCE = 20


@dataclass(frozen=True, slots=True)
class _Kind:
    """The messages with which a stream, or a streamer, is read and written."""

    message: Any
    get: Any
    create: Any
    update: Any
    delete: Any
    from_proto: Callable[[Any], Any]


_KINDS = {
    "stream": _Kind(
        Stream,
        *(api.GetStreamRequest, api.CreateStreamRequest, api.UpdateStreamRequest, api.DeleteStreamRequest),
        stream_from_proto,
    ),
    "streamer": _Kind(
        Streamer,
        *(api.GetStreamerRequest, api.CreateStreamerRequest, api.UpdateStreamerRequest, api.DeleteStreamerRequest),
        streamer_from_proto,
    ),
}


@dataclass(frozen=True, slots=True)
class _Edit:
    """A body whose shape has been checked."""

    noun: str
    kind: _Kind
    action: str
    names: Sequence[str]
    many: bool
    settings: Json
    add_labels: Sequence[str]
    remove_labels: Sequence[str]

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys([*self.settings, *(["labels"] if self.add_labels or self.remove_labels else [])]))


async def propose(page_request: PageRequest, body: Json) -> Proposal:
    edit = _parsed(body)
    if edit.action == "create":
        return await _creation(page_request, edit)
    stored = await _read(page_request, edit)
    etag = digest([(each.name, each.etag) for each in stored]) if edit.many else stored[0].etag
    return (_deletion if edit.action == "delete" else _update)(edit, stored, etag)


def _parsed(body: Json) -> _Edit:
    try:
        noun, many = body["noun"], "names" in body
        names = list(dict.fromkeys(_texts(body["names"] if many else [body["name"]])))
        labels = _texts(body.get("add_labels", [])), _texts(body.get("remove_labels", []))
        action, settings = body.get("action", "update"), dict(body.get("settings", {}))
        edit = _Edit(noun, _KINDS[noun], action, names, many, settings, *labels)
    except (ValueError, LookupError, TypeError):
        raise invalid("request", "must be a JSON object with a noun, a name and settings") from None
    if action not in ("update", "create", "delete"):
        raise invalid("action", "must be update, create or delete")
    if many and (noun != "stream" or action == "create"):
        raise invalid("names", "is only for updating or deleting streams")
    if not 0 < len(names) <= MAX_SELECTED:
        raise invalid("names", f"must list from 1 to {MAX_SELECTED:,} streams")
    paths = list(setting_paths(edit.kind.message.DESCRIPTOR))
    if not set(settings) <= set(paths) or (action == "update" and not edit.paths):
        raise invalid("settings", f"must be some of {', '.join(paths)}")
    if max(map(len, labels)) > bounds.MAX_LABELS:
        raise invalid("labels", f"has too many entries; the limit is {bounds.MAX_LABELS}")
    return edit


def _texts(values: object) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError
    return [value.encode().decode() for value in values]  # half a surrogate pair raises a ValueError


async def _read(page_request: PageRequest, edit: _Edit) -> list[Any]:
    stored: list[Any] = []
    for start in range(0, len(edit.names), _READS_AT_ONCE):
        calls = (page_request.call(edit.kind.get(name=name)) for name in edit.names[start : start + _READS_AT_ONCE])
        stored += (getattr(answer, edit.noun) for answer in await asyncio.gather(*calls))
    if edit.noun == "streamer":
        stored[0].ClearField("status")
    return stored


async def _creation(page_request: PageRequest, edit: _Edit) -> Proposal:
    blank = edit.kind.message(name=edit.names[0])
    new = _edited(edit, blank)
    try:
        await page_request.call(edit.kind.get(name=new.name))
    except RefusalError as error:
        if error.code is not grpc.StatusCode.NOT_FOUND:
            raise
    else:
        raise invalid("name", f"there is already a {edit.noun} named {new.name!r}")
    change = PreviewChangeRequest()
    getattr(change, f"{edit.noun}s").append(new)
    write = edit.kind.create(**{edit.noun: new})
    return Proposal("new", [change], [write], _streams(edit), _differences(edit, blank, new), {})


def _update(edit: _Edit, stored: Sequence[Any], etag: str) -> Proposal:
    edited = [_edited(edit, each) for each in stored]
    rows = [row for before, after in zip(stored, edited, strict=True) for row in _differences(edit, before, after)]
    if edit.noun == "streamer":
        change = [PreviewChangeRequest(streamers=edited, as_updates=True)]
    else:
        parts = in_parts(list(map(without_masks, edited)))
        change = [PreviewChangeRequest(streams=part, as_updates=True) for part in parts]
    if edit.many:
        applies = [api.ApplyRequest(streams=part, as_updates=True) for part in in_parts(edited)]
        return Proposal(etag, change, applies, _streams(edit), rows, {})
    write = edit.kind.update(**{edit.noun: edited[0]}, update_mask={"paths": edit.paths})
    before = {path: _shown(stored[0], path) for path in edit.paths}
    return Proposal(etag, change, [write], _streams(edit), rows, {"before": before})


def _deletion(edit: _Edit, stored: Sequence[Any], etag: str) -> Proposal:
    change = PreviewChangeRequest()
    getattr(change, f"delete_{edit.noun}s").extend(edit.names)
    if edit.many:
        write = api.ApplyRequest(delete_streams=[api.Deletion(name=each.name, etag=each.etag) for each in stored])
    else:
        write = edit.kind.delete(name=stored[0].name, etag=etag)
    rows = [row for each in stored for row in differences(edit.kind.from_proto(each), None)]
    return Proposal(etag, [change], [write], frozenset(), rows, {})


def _streams(edit: _Edit) -> frozenset[str]:
    return frozenset(edit.names if edit.noun == "stream" else ())


def _differences(edit: _Edit, before: Any, after: Any) -> list[Json]:
    return differences(edit.kind.from_proto(before), edit.kind.from_proto(after))


def _edited(edit: _Edit, stored: Any) -> Any:
    """Returns a copy with the edit applied. The refusal has one line for each fault, so a form can mark them all."""
    entity = copy.deepcopy(stored)
    violations: list[Violation] = []
    try:
        set_all(entity, edit.settings)
    except InvalidError as error:
        violations += error.violations
    labels = [label for label in entity.labels if label not in edit.remove_labels]
    for index, label in enumerate(edit.add_labels):
        try:
            labels.append(valid_label(label))
        except ValueError as error:
            violations.append(Violation(f"add_labels[{index}]", str(error)))
    if edit.add_labels or edit.remove_labels:
        entity.labels[:] = dict.fromkeys(labels)
    try:
        if edit.noun == "stream":
            checked_stream(without_masks(entity), stored.sources)
        else:
            checked_streamer(entity)
    except InvalidError as error:
        violations += error.violations
    if violations:
        where = f" (in {stored.name})" if edit.many else ""
        lines = (f"{each}{where}" for each in violations[: bounds.MAX_REPORTED_VIOLATIONS])
        raise RefusalError(grpc.StatusCode.INVALID_ARGUMENT, "\n".join(lines))
    return stated(entity)


def _shown(entity: Any, path: str) -> object:
    """Returns the value at a path as JSON, without secrets."""
    group, _, field = path.rpartition(".")
    value = to_json(getattr(entity, group) if group else entity).get(field)
    if value and path == "sources":
        return list(map(redacted_source, value))
    if value and field == "referer":
        return redacted_referer(value)
    return HIDDEN if value and path in ("play_token", "publish_key") else value

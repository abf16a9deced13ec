"""Previews a proposed write, and saves it. Every change that a page makes goes through these two steps.

The console keeps no state, so a save builds its proposal again from the same body. It is refused unless the proposal
has the etag of the preview.
"""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import grpc

from headend.console.page_request import Json, PageRequest, to_json
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError, invalid, unavailable
from headend.v1.explanation_pb2 import WARNING_KIND_UNKNOWN_LABEL
from headend.v1.inventory_pb2 import ApplyRequest, GetClusterRequest
from headend.v1.layout_pb2 import Change
from headend.v1.placement_pb2 import PreviewChangeRequest, PreviewChangeResponse, SummarizeLayoutRequest
from headend.v1.stream_pb2 import Stream

ROWS_SHOWN = 200
WARNINGS_SHOWN = 3  # of each kind


@dataclass(frozen=True, slots=True)
class Proposal:
    """One write, with what placement needs to preview it."""

    etag: str  # changes when anything that the write would replace does
    change: Sequence[PreviewChangeRequest]  # the parts of one call
    write: Sequence[Any]  # one request to inventory, or the parts of an apply
    streams: Set[str]  # those that it names
    differences: Sequence[Json]
    more: Json  # further fields of the preview's answer


Propose = Callable[[PageRequest, Json], Awaitable[Proposal]]


async def preview(propose: Propose, page_request: PageRequest) -> Json:
    """Returns what a proposal would change, move or leave unmet, and the etag with which to save it."""
    proposal = await propose(page_request, await _body(page_request))
    answer = await _ask_placement(page_request, proposal)
    # The answer holds every demand that would be unmet, and those that this edit has no part in would bury its own.
    touched = {*(change.stream for change in answer.changes), *proposal.streams}
    demands = {
        "unmet_demands": [demand for demand in answer.unmet_demands if demand.stream in touched],
        "staying_roles": answer.staying_roles,
    }
    changes = {"changes": _first_moves(answer.changes), "later_changes": _first_moves(answer.later_changes)}
    lists = {name: (rows[:ROWS_SHOWN], max(0, len(rows) - ROWS_SHOWN)) for name, rows in demands.items()} | changes
    warnings: dict[str, list[str]] = {}
    for warning in (*answer.warnings, *answer.advice):
        warnings.setdefault(str(to_json(warning)["kind"]), []).append(warning.message)
    return {
        "etag": proposal.etag,
        **proposal.more,
        "differences": proposal.differences[:ROWS_SHOWN],
        "warnings": [
            {"kind": kind, "count": len(its), "examples": its[:WARNINGS_SHOWN]} for kind, its in warnings.items()
        ],
        "harm": _harm(answer),
        **{name: list(map(to_json, shown)) for name, (shown, _) in lists.items()},
        "omitted": {name: omitted for name, (_, omitted) in lists.items()}
        | {"differences": max(0, len(proposal.differences) - ROWS_SHOWN)},
        "later_time": answer.later_time.ToJsonString() if answer.HasField("later_time") else None,
        "staying_archives": len(answer.staying_archives),
    }


async def save(propose: Propose, page_request: PageRequest) -> Json:
    """Stores a proposal, unless its subject has changed since the preview, or it would do harm that was not shown.

    A body with a `request_id` may be sent again. If it was stored, the answer says so and nothing changes.
    """
    body = await _body(page_request)
    # The id covers the whole body, so that one which is used again for another edit cannot pass that edit off as saved.
    request_id = digest(body) if body.get("request_id") else ""
    try:
        saved = await _store(page_request, await propose(page_request, body), body, request_id)
    except RefusalError:
        # After the first attempt the etag is stale, a new name is taken, and a deleted stream is not found.
        if not (request_id and await _was_stored(page_request, request_id)):
            raise
        saved = {"revision": (await page_request.call(GetClusterRequest())).revision}
    with suppress(RefusalError):  # it is saved, whether or not placement has caught up
        await page_request.call(SummarizeLayoutRequest(min_revision=saved["revision"]))
    return saved


def digest(value: object) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def in_parts(streams: Sequence[Stream]) -> Iterator[list[Stream]]:
    """Splits streams into lists that each fit in a message. There is always at least one."""
    part: list[Stream] = []
    size = 0
    for stream in streams:
        if size > CHUNK_BYTES:
            yield part
            part, size = [], 0
        part.append(stream)
        size += stream.ByteSize()
    yield part


async def _body(page_request: PageRequest) -> Json:
    if page_request.http.content_type != "application/json":
        raise invalid("Content-Type", "must be application/json")
    with suppress(ValueError, LookupError, RecursionError):
        if isinstance(body := await page_request.http.json(), dict):
            return body
    raise invalid("request", "must be a JSON object")


async def _store(page_request: PageRequest, proposal: Proposal, body: Json, request_id: str) -> Json:
    if not body.get("etag"):
        raise invalid("etag", "is required: it comes with the preview")
    if str(body["etag"]) != proposal.etag:
        raise RefusalError(
            grpc.StatusCode.ABORTED, "what the edit changes has changed since it was read: read it again"
        )
    if body.get("harm") is not None and _harm(await _ask_placement(page_request, proposal)) not in ("", body["harm"]):
        raise RefusalError(
            grpc.StatusCode.FAILED_PRECONDITION, "the edit would now do harm that its preview did not show"
        )
    first = proposal.write[0]
    first.request_id = request_id
    if not isinstance(first, ApplyRequest):
        answer = await page_request.call(first)
        entity = getattr(answer, "stream", None) or getattr(answer, "streamer", None)
        return {"revision": answer.revision, "etag": entity and entity.etag}
    applied = await page_request.submit(*proposal.write)
    if applied.streams.deleted != len(first.delete_streams):
        raise unavailable("inventory is too old to delete several streams at once: upgrade it")
    return {"revision": applied.revision}


async def _was_stored(page_request: PageRequest, request_id: str) -> bool:
    """Asks inventory whether a write had this id, with an apply that can store nothing: no revision is negative.

    Inventory looks at the id first, and refuses one that another request has used as invalid. If it cannot be asked,
    that is raised, because the page must not be told that nothing was saved.
    """
    try:
        await page_request.submit(ApplyRequest(request_id=request_id, preview_revision=-1))
    except RefusalError as error:
        if error.code is grpc.StatusCode.UNAVAILABLE:
            raise
        return error.code is grpc.StatusCode.INVALID_ARGUMENT
    return False


async def _ask_placement(page_request: PageRequest, proposal: Proposal) -> PreviewChangeResponse:
    proposal.change[0].min_revision = (await page_request.call(GetClusterRequest())).revision
    answer: PreviewChangeResponse = await page_request.exchange(*proposal.change)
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

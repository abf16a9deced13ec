"""Calls to placement."""

from collections.abc import AsyncIterator

from headend.cli.output import Row, assignment_row, change_row, unmet_row
from headend.cli.remote.link import Link
from headend.cli.remote.words import word
from headend.v1.layout_pb2 import Assignment, Change, UnmetDemand
from headend.v1.placement_pb2 import ListAssignmentsRequest, ListUnmetDemandsRequest, WatchAssignmentsRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.wire.layout import ACTION_FROM_PROTO, CAUSE_FROM_PROTO, REASON_FROM_PROTO, ROLE_FROM_PROTO

# With the longest names, a page of this size is still under gRPC's limit on a message.
_PAGE_SIZE = 5000


async def wait_until_planned(link: Link, revision: int) -> None:
    stub = PlacementServiceStub(link.channel)
    await link.call(lambda: stub.ListAssignments(ListAssignmentsRequest(page_size=1, min_revision=revision)))


async def list_assignments(link: Link) -> list[Row]:
    stub = PlacementServiceStub(link.channel)
    request = ListAssignmentsRequest(page_size=_PAGE_SIZE)
    rows: list[Row] = []
    while True:
        page = await link.call(lambda: stub.ListAssignments(request))
        rows += map(_assignment, page.assignments)
        if not page.next_page_token:
            return rows
        request.page_token = page.next_page_token


async def list_unmet(link: Link, min_revision: int = 0, enough: int | None = None) -> list[Row]:
    """All of them, or as soon as there are `enough`, those."""
    stub = PlacementServiceStub(link.channel)
    request = ListUnmetDemandsRequest(page_size=enough or _PAGE_SIZE, min_revision=min_revision)
    rows: list[Row] = []
    while True:
        page = await link.call(lambda: stub.ListUnmetDemands(request))
        rows += map(_unmet, page.unmet_demands)
        if not page.next_page_token or (enough and len(rows) >= enough):
            return rows
        request.page_token = page.next_page_token


async def layout_updates(link: Link) -> AsyncIterator[Row]:
    """A snapshot with its `assignments` after every connect, then `changes`. Each is whole."""
    stub = PlacementServiceStub(link.channel)
    rows: list[Row] = []
    async for chunk in link.follow(lambda: stub.WatchAssignments(WatchAssignmentsRequest())):
        if chunk is None:
            rows = []
            continue
        if chunk.snapshot:
            rows += (_assignment(assignment) for layout in chunk.layouts for assignment in layout.assignments)
        else:
            rows += map(_change, chunk.changes)
        if chunk.last_chunk and (rows or chunk.snapshot):
            field = "assignments" if chunk.snapshot else "changes"
            yield {"snapshot": chunk.snapshot, "revision": chunk.revision, field: rows}
            rows = []


def _assignment(message: Assignment) -> Row:
    return assignment_row(message.stream, message.streamer, word(ROLE_FROM_PROTO, message.role))


def _change(message: Change) -> Row:
    action, role = word(ACTION_FROM_PROTO, message.action), word(ROLE_FROM_PROTO, message.role)
    return change_row(action, message.stream, message.streamer, role, word(CAUSE_FROM_PROTO, message.cause))


def _unmet(message: UnmetDemand) -> Row:
    reasons = {word(REASON_FROM_PROTO, count.reason): count.streamers for count in message.reasons}
    return unmet_row(message.stream, word(ROLE_FROM_PROTO, message.role), message.streamer, message.missing, reasons)

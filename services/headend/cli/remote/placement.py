"""Calls to placement."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from headend.cli.remote.client import ServiceClient
from headend.cli.remote.enum_names import enum_name
from headend.cli.terminal.layout import assignment_row, change_row, unmet_row
from headend.cli.terminal.output import Row
from headend.v1.layout_pb2 import (
    STAGE_APPLIED,
    STAGE_ASSIGNED,
    STAGE_LIVE,
    Assignment,
    Change,
    Handover,
    StreamLayout,
    UnmetDemand,
)
from headend.v1.placement_pb2 import (
    ListAssignmentsRequest,
    ListCriticalStreamersRequest,
    ListHistoryRequest,
    ListUnmetDemandsRequest,
    WatchAssignmentsRequest,
)
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.wire.layout import ACTION_FROM_PROTO, CAUSE_FROM_PROTO, REASON_FROM_PROTO, ROLE_FROM_PROTO

# With the longest names, a page of this size is still under gRPC's limit on a message.
_PAGE_SIZE = 5000
_STAGES: dict[int, str] = {STAGE_ASSIGNED: "assigned", STAGE_APPLIED: "applied", STAGE_LIVE: "live"}


class Listing(NamedTuple):
    """The assignments that match a filter, with their stages and handovers."""

    assignments: list[Row]
    stages: list[Row]  # one for each assignment, in the same order
    handovers: list[Row]


async def wait_until_planned(client: ServiceClient, revision: int) -> None:
    stub = PlacementServiceStub(client.channel)
    await client.call(lambda: stub.ListAssignments(ListAssignmentsRequest(page_size=1, min_revision=revision)))


async def list_assignments(client: ServiceClient, where: str = "") -> Listing:
    stub = PlacementServiceStub(client.channel)
    request = ListAssignmentsRequest(page_size=_PAGE_SIZE, filter=where)
    listing = Listing([], [], [])
    async for page in client.pages(stub.ListAssignments, request):
        listing.assignments.extend(map(_assignment, page.assignments))
        listing.stages.extend(map(_stage, page.assignments))
        listing.handovers.extend(map(_handover, page.handovers))
    return listing


async def list_unmet(
    client: ServiceClient, min_revision: int = 0, enough: int | None = None, where: str = ""
) -> list[Row]:
    """Lists the unmet demands that match the filter `where`. With `enough`, it stops paging at that many."""
    stub = PlacementServiceStub(client.channel)
    request = ListUnmetDemandsRequest(page_size=enough or _PAGE_SIZE, min_revision=min_revision, filter=where)
    rows: list[Row] = []
    async for page in client.pages(stub.ListUnmetDemands, request):
        rows += map(unmet_of, page.unmet_demands)
        if enough and len(rows) >= enough:
            break
    return rows


async def list_history(client: ServiceClient, stream: str) -> Sequence[Change]:
    stub = PlacementServiceStub(client.channel)
    answer = await client.call(lambda: stub.ListHistory(ListHistoryRequest(stream=stream)))
    return list(answer.changes)


async def list_critical(client: ServiceClient) -> Row:
    stub = PlacementServiceStub(client.channel)
    answer = await client.call(lambda: stub.ListCriticalStreamers(ListCriticalStreamersRequest()))
    rows = [
        {"streamer": one.streamer, "streams_off_air": one.streams_off_air, "examples": list(one.examples)}
        for one in answer.streamers
    ]
    return {"critical_streamers": rows, "revision": answer.revision}


async def layout_updates(client: ServiceClient) -> AsyncIterator[Row]:
    """Yields a snapshot with `assignments` after every connect, and then updates with `changes`.

    Chunks are joined, so each is complete. A snapshot's `handovers` are those under way, and an update's are those that
    have reached another step.
    """
    stub = PlacementServiceStub(client.channel)
    rows: list[Row] = []
    steps: list[Row] = []
    under_way: dict[str, list[Row]] = {}
    snapshot_begins = True
    async for chunk in client.follow(lambda: stub.WatchAssignments(WatchAssignmentsRequest())):
        if chunk is None:
            rows, steps, snapshot_begins = [], [], True
            continue
        if chunk.snapshot and snapshot_begins:
            under_way.clear()
        snapshot_begins = chunk.last_chunk
        for layout in chunk.layouts:
            steps += _new_steps(layout, under_way)
        if chunk.snapshot:
            rows += (_assignment(assignment) for layout in chunk.layouts for assignment in layout.assignments)
        else:
            rows += map(change_of, chunk.changes)
        if chunk.last_chunk and (rows or steps or chunk.snapshot):
            field = "assignments" if chunk.snapshot else "changes"
            yield {"snapshot": chunk.snapshot, "revision": chunk.revision, field: rows, "handovers": steps}
            rows, steps = [], []


def _new_steps(layout: StreamLayout, under_way: dict[str, list[Row]]) -> list[Row]:
    """Returns the stream's handovers that have begun, advanced or ended, and updates `under_way` to match."""
    before, now = under_way.pop(layout.stream, []), list(map(_handover, layout.handovers))
    if now:
        under_way[layout.stream] = now
    ended = [row | {"step": "ended"} for row in before if all(row["from"] != other["from"] for other in now)]
    return ended + [row for row in now if row not in before]


def _handover(message: Handover) -> Row:
    return {
        "stream": message.stream,
        "role": enum_name(ROLE_FROM_PROTO, message.role),
        "from": message.from_streamer,
        "to": message.to_streamer,
        "step": "turning" if message.turning else "starting",
    }


def _stage(message: Assignment) -> Row:
    stage = enum_name(_STAGES, message.stage)
    return {"stream": message.stream, "streamer": message.streamer, "stage": stage, "error": message.error}


def _assignment(message: Assignment) -> Row:
    return assignment_row(message.stream, message.streamer, enum_name(ROLE_FROM_PROTO, message.role))


def timed_change_of(message: Change) -> Row:
    time = message.change_time.ToDatetime().isoformat(timespec="milliseconds")
    return {"time": f"{time}Z", **change_of(message)}


def change_of(message: Change) -> Row:
    action, role = enum_name(ACTION_FROM_PROTO, message.action), enum_name(ROLE_FROM_PROTO, message.role)
    return change_row(action, message.stream, message.streamer, role, enum_name(CAUSE_FROM_PROTO, message.cause))


def unmet_of(message: UnmetDemand) -> Row:
    reasons = {enum_name(REASON_FROM_PROTO, count.reason): count.streamers for count in message.reasons}
    return unmet_row(
        message.stream, enum_name(ROLE_FROM_PROTO, message.role), message.streamer, message.missing, reasons
    )

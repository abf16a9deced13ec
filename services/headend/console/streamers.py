"""What the fleet's page and a streamer's page show."""

import asyncio

from headend.console.page_request import Json, PageRequest, to_json
from headend.console.search import STREAMER_FIELDS, or_search_problem, search_filter
from headend.model.streamer import Connection
from headend.serving.filters import literal
from headend.v1.inventory_pb2 import GetClusterRequest, GetStreamerRequest, ListStreamersRequest
from headend.v1.layout_pb2 import ROLE_INGEST
from headend.v1.placement_pb2 import (
    GetDrainRequest,
    ListAssignmentsRequest,
    ListUnmetDemandsRequest,
    SummarizeLayoutRequest,
    SummarizeLayoutResponse,
)
from headend.v1.streamer_pb2 import STREAM_STATE_FAILING, Streamer

PAGE_SIZE = 50
UNMET_SHOWN = 5


async def fleet(page_request: PageRequest) -> Json:
    """Returns one page of streamers, with the fleet's totals and its first unmet demands."""

    async def find() -> Json:
        wanted, token = search_filter(page_request.query("search"), STREAMER_FIELDS), page_request.query("page")
        found = await page_request.call(ListStreamersRequest(filter=wanted, page_size=PAGE_SIZE, page_token=token))
        return {"streamers": found.streamers, "total_size": found.total_size, "next_page_token": found.next_page_token}

    page, (cluster, summary, unmet, *counts) = await asyncio.gather(
        or_search_problem(page_request, find(), {"streamers": []}),
        page_request.try_calls(
            GetClusterRequest(),
            SummarizeLayoutRequest(count_failing=True, count_standbys=True, with_advice=True),
            ListUnmetDemandsRequest(page_size=UNMET_SHOWN),
            *(ListStreamersRequest(filter=f"connection={state.value}", page_size=1) for state in Connection),
        ),
    )
    rows = _rows(page["streamers"], summary)
    demands = [*unmet.unmet_demands] if unmet else []
    # Placement finds them by looking at every stream that waits, so it is asked only when there are some.
    if summary and summary.streams_off_air:
        (off_air,) = await page_request.try_calls(ListUnmetDemandsRequest(filter="role=ingest", page_size=UNMET_SHOWN))
        if off_air:
            demands = [*off_air.unmet_demands, *(demand for demand in demands if demand.role != ROLE_INGEST)]
    if summary is not None:
        summary.ClearField("streamers")
    return {
        **page,
        "streamers": rows,
        "connections": {
            state.value: count.total_size for state, count in zip(Connection, counts, strict=True) if count is not None
        },
        "cluster": to_json(cluster),
        "summary": to_json(summary),
        "unmet": list(map(to_json, demands[:UNMET_SHOWN])),
    }


async def streamer(page_request: PageRequest) -> Json:
    """Returns one streamer, with the progress of its drain if it has one."""
    found = (await page_request.call(GetStreamerRequest(name=page_request.query("name")))).streamer
    asks_drain = [GetDrainRequest(streamer=found.name)] if found.draining else []
    summary, *drain = await page_request.try_calls(SummarizeLayoutRequest(with_advice=True), *asks_drain)
    return {"streamer": _rows([found], summary)[0], "drain": to_json(drain[0]) if drain else None}


async def assignments(page_request: PageRequest) -> Json:
    """Returns one streamer, with one page of its assignments."""
    its = f"streamer={literal(page_request.query('name'))}"
    request = ListAssignmentsRequest(filter=its, page_size=PAGE_SIZE, page_token=page_request.query("page"))
    shown, (page,) = await asyncio.gather(streamer(page_request), page_request.try_calls(request))
    return {**shown, **(to_json(page) or {})}


def _rows(streamers: list[Streamer], summary: SummarizeLayoutResponse | None) -> list[Json]:
    """Joins streamers with their planned load.

    A status can list thousands of streams and archives, so only their counts are sent.
    """
    names = {each.name for each in streamers}
    planned = {load.streamer: load for load in summary.streamers if load.streamer in names} if summary else {}
    rows = []
    for each in streamers:
        counts = {
            "failing": sum(entry.state == STREAM_STATE_FAILING for entry in each.status.streams.entries),
            "archives": len(each.status.archives.names),
        }
        for field in ("streams", "archives", "changed_since_load"):
            each.status.ClearField(field)
        rows.append(to_json(each) | counts | {"planned": to_json(planned.get(each.name))})
    return rows

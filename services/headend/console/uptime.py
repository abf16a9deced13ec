"""What the pages about uptime show, and their CSV."""

from datetime import UTC, datetime, timedelta

from headend.console.page_request import Json, PageRequest
from headend.console.search import as_filter, or_search_problem, search_terms
from headend.model import bounds
from headend.model.duration import parse_duration
from headend.rpc.refusal import checked, invalid
from headend.serving.filters import literal
from headend.v1.uptime_pb2 import ListUptimeRequest, ListUptimeResponse
from headend.wire.uptime import time_to_json, to_csv, uptime_to_json

PAGE_SIZE = 25

_FIELDS = ("name", "namespace", "labels")


async def uptime(page_request: PageRequest) -> Json:
    """Returns one page of streams' uptime, or with `name` one stream's with its interruptions."""

    async def read() -> Json:
        page = await _page(page_request, PAGE_SIZE, interruptions=bool(page_request.query("name")))
        return {"streams": list(map(uptime_to_json, page.streams)), **_place(page)}

    return await or_search_problem(page_request, read(), {"streams": []})


async def uptime_csv(page_request: PageRequest) -> Json:
    """Returns one part of the CSV file. The page asks for the next with the same `from` and `to`, and joins them."""
    interruptions = bool(page_request.query("outages"))
    page = await _page(page_request, bounds.MAX_NAMES_PER_CALL, interruptions=interruptions)
    place, heading = _place(page), not page_request.query("page")
    rows = map(uptime_to_json, page.streams)
    return {"csv": to_csv(rows, place["from"], place["to"], interruptions=interruptions, heading=heading), **place}


async def _page(page_request: PageRequest, size: int, *, interruptions: bool) -> ListUptimeResponse:
    query = page_request.query
    name = query("name")
    request = ListUptimeRequest(
        filter=f"stream={literal(name)}" if name else as_filter(search_terms(query("search"), _FIELDS)),
        page_size=size,
        page_token=query("page"),
        with_interruptions=interruptions,
        troubled_only=bool(query("troubled")),
    )
    if query("from"):
        request.start_time.FromDatetime(checked("from", query("from"), _time))
        request.end_time.FromDatetime(checked("to", query("to"), _time))
    else:
        length = checked("last", query("last") or "1d", parse_duration)
        if not timedelta(seconds=1) <= length <= bounds.UPTIME_RETENTION:
            raise invalid("last", f"must be from 1s to {bounds.UPTIME_RETENTION.days}d")
        request.start_time.FromDatetime(datetime.now(UTC) - length)
    page: ListUptimeResponse = await page_request.call(request)
    return page


def _time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None or not 1970 <= time.year < 2100:
        raise ValueError("must be a time with its zone, such as 2030-01-31T12:00:00Z")
    return time


def _place(page: ListUptimeResponse) -> Json:
    start, end = time_to_json(page.start_time), time_to_json(page.end_time)
    return {"from": start, "to": end, "next_page_token": page.next_page_token}

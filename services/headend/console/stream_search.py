"""Finds one page of streams. Inventory knows their settings and placement their states, so a search may need both."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import grpc

from headend.console.page_request import PageRequest
from headend.console.search import STREAM_FIELDS, as_filter, search_terms
from headend.rpc.refusal import RefusalError
from headend.serving.filters import literal
from headend.v1.health_pb2 import HealthState
from headend.v1.inventory_pb2 import ListStreamsRequest
from headend.v1.placement_pb2 import ListStreamHealthRequest
from headend.v1.stream_pb2 import Stream
from headend.wire.health import state_name

_STATES = [state_name(state) for state in HealthState.values() if state]
_BATCH = 1_000
_MOST_BATCHES = 10  # for one page. If they hold too few matches, the next page looks further


class Found(NamedTuple):
    """One page of streams. The total is None where it would take a look at every stream."""

    streams: Sequence[Stream]
    total_size: int | None
    next_page_token: str


async def find_streams(page_request: PageRequest, size: int) -> Found:
    """Returns the page that the request's `search` and `page` ask for."""
    terms, token = search_terms(page_request.query("search"), STREAM_FIELDS), page_request.query("page")
    states = {value for field, value in terms if field == "state"}
    wanted = as_filter([term for term in terms if term[0] != "state"])
    if not states <= set(_STATES):
        raise RefusalError(grpc.StatusCode.INVALID_ARGUMENT, f"state must be one of {', '.join(_STATES)}")
    if not states:
        page = await page_request.call(ListStreamsRequest(filter=wanted, page_size=size, page_token=token))
        return Found(page.streams, page.total_size, page.next_page_token)
    if states == {"failing"} and not wanted:
        return await _failing(page_request, size, token)
    return await _in_state(page_request, states, ListStreamsRequest(filter=wanted, page_token=token), size)


async def _failing(page_request: PageRequest, size: int, token: str) -> Found:
    """Placement lists these without a look at the healthy ones."""
    page = await page_request.call(ListStreamHealthRequest(failing_only=True, page_size=size, page_token=token))
    lists = (ListStreamsRequest(filter=f"name={literal(each.stream)}") for each in page.streams)
    answers = await asyncio.gather(*map(page_request.call, lists))
    return Found([stream for answer in answers for stream in answer.streams], None, page.next_page_token)


async def _in_state(page_request: PageRequest, states: set[str], request: ListStreamsRequest, size: int) -> Found:
    found: list[Stream] = []
    for _ in range(_MOST_BATCHES):
        request.page_size = _BATCH
        batch = await page_request.call(request)
        matching = await _names_in_state(page_request, states, [each.name for each in batch.streams])
        for position, stream in enumerate(batch.streams):
            if stream.name not in matching:
                continue
            if len(found) == size:
                if position:  # only inventory can make the token that leads here
                    request.page_size = position
                    request.page_token = (await page_request.call(request)).next_page_token
                return Found(found, None, request.page_token)
            found.append(stream)
        request.page_token = batch.next_page_token
        if not request.page_token:
            break
    return Found(found, None, request.page_token)


async def _names_in_state(page_request: PageRequest, states: set[str], names: Sequence[str]) -> set[str]:
    matching: set[str] = set()
    request = ListStreamHealthRequest(streams=names)
    while names:
        page = await page_request.call(request)
        matching.update(each.stream for each in page.streams if {state_name(each.state)} == states)
        request.page_token = page.next_page_token
        if not request.page_token:
            break
    return matching

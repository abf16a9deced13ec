"""What the pages about streams show."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

import grpc

from headend.archive import Span, read_timeline
from headend.console.audit import history_with_actors
from headend.console.page_request import Json, PageRequest, to_json
from headend.console.search import or_search_problem
from headend.console.stream_search import find_streams
from headend.model.duration import parse_duration
from headend.model.names import HIDDEN
from headend.model.urls import redacted_referer, redacted_source
from headend.rpc.refusal import RefusalError, checked, invalid, not_found
from headend.rpc.tokens import TokenRole
from headend.serving.filters import literal, pattern
from headend.v1.inventory_pb2 import GetStreamRequest
from headend.v1.placement_pb2 import (
    ExplainStreamRequest,
    ListAssignmentsRequest,
    ListHistoryRequest,
    ListStreamHealthRequest,
    ListStreamHealthResponse,
    ListUnmetDemandsRequest,
    SummarizeLayoutRequest,
)
from headend.v1.renderer_pb2 import LocateArchiveRequest
from headend.v1.stream_pb2 import Stream
from headend.web.auth_middleware import CALLER
from headend.wire.health import health_to_json, media_in_words
from headend.wire.unreadable import unreadable_text, why_unreadable

PAGE_SIZE = 25
VERDICTS_SHOWN = 25

_ARCHIVE_TIMEOUT_SECONDS = 5.0
_LONGEST_TIMELINE = timedelta(days=366)


async def streams(page_request: PageRequest) -> Json:
    """Returns one page of streams, each with its ingest and its health, and how many are failing in all."""
    page, summaries = await asyncio.gather(
        or_search_problem(page_request, _page_of_streams(page_request), {"streams": []}),
        page_request.try_calls(SummarizeLayoutRequest(count_failing=True, counts_only=True)),
    )
    [summary] = summaries
    return {**page, "failing": summary.streams_failing if summary else None}


async def _page_of_streams(page_request: PageRequest) -> Json:
    page = await find_streams(page_request, PAGE_SIZE)
    answer, *ingests = await page_request.try_calls(
        ListStreamHealthRequest(streams=[each.name for each in page.streams], page_size=len(page.streams) or 1),
        *(ListAssignmentsRequest(filter=f"{_filter_for(each)} role=ingest") for each in page.streams),
    )
    health = _health_by_name(answer)
    return {
        "streams": [
            {"stream": _redacted(each), "layout": to_json(ingest), "health": health.get(each.name)}
            for each, ingest in zip(page.streams, ingests, strict=True)
        ],
        "total_size": page.total_size,
        "next_page_token": page.next_page_token,
    }


async def unmet(page_request: PageRequest) -> Json:
    """Returns one page of unmet demands, and the required labels that look mistyped."""
    terms = [pattern(word) for word in page_request.query("search").split()]
    if role := page_request.query("role"):
        terms.append(f"role={literal(role)}")
    request = ListUnmetDemandsRequest(
        filter=" ".join(terms), page_size=PAGE_SIZE, page_token=page_request.query("page"), count_streams=True
    )
    page, summaries = await asyncio.gather(
        or_search_problem(page_request, page_request.call_as_json(request), {"unmet_demands": [], "total_streams": 0}),
        page_request.try_calls(SummarizeLayoutRequest()),
    )
    [summary] = summaries
    return {**page, "warnings": [to_json(warning) for warning in summary.warnings] if summary else []}


async def stream(page_request: PageRequest) -> Json:
    """Returns one stream, with its layout, unmet demands, history and explanation. A viewer gets only its state."""
    if page_request.http[CALLER].role is TokenRole.VIEWER:
        return await _stream_for_viewer(page_request)
    found = await _stream_named(page_request, page_request.query("name"))
    layout, demands, history, explanation, health = await page_request.try_calls(
        ListAssignmentsRequest(filter=_filter_for(found), page_size=10_000),
        ListUnmetDemandsRequest(filter=_filter_for(found)),
        ListHistoryRequest(stream=found.name),
        ExplainStreamRequest(stream=found.name, max_verdicts=VERDICTS_SHOWN),
        ListStreamHealthRequest(streams=[found.name]),
    )
    return {
        "play_token": "" if found.play_token == HIDDEN else found.play_token,
        "stream": _redacted(found),
        "layout": to_json(layout),
        "unmet": to_json(demands),
        "history": await history_with_actors(page_request, found.name, history),
        "explanation": to_json(explanation),
        "health": _health_by_name(health).get(found.name),
    }


async def _stream_for_viewer(page_request: PageRequest) -> Json:
    found = (await page_request.call(GetStreamRequest(name=page_request.query("name")))).stream
    [health] = await page_request.try_calls(ListStreamHealthRequest(streams=[found.name]))
    return {"stream": to_json(found), "health": _health_by_name(health).get(found.name)}


async def timeline(page_request: PageRequest) -> Json:
    """Returns which streamer holds which part of a stream's recent archive."""
    length = checked("last", page_request.query("last"), parse_duration)
    if not timedelta(seconds=1) <= length <= _LONGEST_TIMELINE:
        raise invalid("last", f"must be from 1s to {_LONGEST_TIMELINE.days}d")
    name, end = page_request.query("name"), datetime.now(UTC)
    located = await page_request.call(LocateArchiveRequest(name=name))
    if located.archive_key == HIDDEN:
        return {"locked": True, "unreachable": _unreachable(why_unreadable(located.unreadable_archives))}
    found = await read_timeline(name, located, end - length, end, timeout=_ARCHIVE_TIMEOUT_SECONDS)
    return {
        "range": _milliseconds(Span(found.start, found.end)),
        "machines": [{"streamer": name, "spans": list(map(_milliseconds, its))} for name, its in found.spans.items()],
        "stretches": [_milliseconds(Span(part.start, part.end)) for part in found.stretches],
        "unreachable": _unreachable(found.unreachable),
    }


def _unreachable(reasons: Mapping[str, str]) -> list[Json]:
    return [{"streamer": name, "why": why} for name, why in reasons.items()]


async def _stream_named(page_request: PageRequest, name: str) -> Stream:
    """Returns a stream. The refusal of a deleted one says where its footage still is."""
    try:
        found: Stream = (await page_request.call(GetStreamRequest(name=name))).stream
    except RefusalError as error:
        if error.code is grpc.StatusCode.NOT_FOUND:
            [explanation] = await page_request.try_calls(ExplainStreamRequest(stream=name))
            if explanation:
                raise not_found("stream", name, unreadable_text(name, explanation.unreadable_archives)) from None
        raise
    return found


def _health_by_name(answer: ListStreamHealthResponse | None) -> dict[str, Json]:
    rows = map(health_to_json, answer.streams if answer else ())
    return {row["stream"]: row | {"in_words": media_in_words(row)} for row in rows}


def _filter_for(stream: Stream) -> str:
    return f"stream={literal(stream.name)}"


def _redacted(stream: Stream) -> Json:
    """Returns a stream as JSON without its secrets.

    No page needs a camera's password, so not even an admin's browser gets one.
    """
    shown = to_json(stream)
    if referer := stream.source_options.referer:
        shown["source_options"]["referer"] = redacted_referer(referer)
    return shown | {
        "sources": [redacted_source(source) for source in stream.sources],
        "play_token": stream.play_token and HIDDEN,
        "publish_key": stream.publish_key and HIDDEN,
    }


def _milliseconds(span: Span) -> tuple[int, int]:
    return round(span.start.timestamp() * 1000), round(span.end.timestamp() * 1000)

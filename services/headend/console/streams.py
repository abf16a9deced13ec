"""What the pages about streams show."""

from datetime import UTC, datetime, timedelta

from headend.archive import Span, read_timeline
from headend.console.search import search_filter
from headend.console.visit import Json, Visit, to_json
from headend.model.duration import parse_duration
from headend.model.names import HIDDEN
from headend.model.urls import redacted_source
from headend.rpc.refusal import checked, invalid
from headend.serving.filters import literal
from headend.v1.inventory_pb2 import GetStreamRequest, ListStreamsRequest
from headend.v1.placement_pb2 import (
    ExplainStreamRequest,
    ListAssignmentsRequest,
    ListHistoryRequest,
    ListUnmetDemandsRequest,
)
from headend.v1.renderer_pb2 import LocateArchiveRequest
from headend.v1.stream_pb2 import Stream

PAGE_SIZE = 25
VERDICTS_SHOWN = 25

_ARCHIVE_PATIENCE_SECONDS = 5.0
_LONGEST_TIMELINE = timedelta(days=366)


async def streams(visit: Visit) -> Json:
    wanted = search_filter(visit.asked("search"))
    page = await visit.call(ListStreamsRequest(filter=wanted, page_size=PAGE_SIZE, page_token=visit.asked("page")))
    ingests = await visit.try_calls(
        *(ListAssignmentsRequest(filter=f"{_only(each)} role=ingest") for each in page.streams)
    )
    return {
        "streams": [
            {"stream": _shown(each), "layout": to_json(ingest)}
            for each, ingest in zip(page.streams, ingests, strict=True)
        ],
        "total_size": page.total_size,
        "next_page_token": page.next_page_token,
    }


async def unmet(visit: Visit) -> Json:
    wanted = visit.asked("role") and f"role={literal(visit.asked('role'))}"
    request = ListUnmetDemandsRequest(filter=wanted, page_size=PAGE_SIZE, page_token=visit.asked("page"))
    return await visit.shown(request)


async def stream(visit: Visit) -> Json:
    found = (await visit.call(GetStreamRequest(name=visit.asked("name")))).stream
    layout, demands, history, explanation = await visit.try_calls(
        ListAssignmentsRequest(filter=_only(found), page_size=10_000),
        ListUnmetDemandsRequest(filter=_only(found)),
        ListHistoryRequest(stream=found.name),
        ExplainStreamRequest(stream=found.name, max_verdicts=VERDICTS_SHOWN),
    )
    return {
        "play_token": "" if found.play_token == HIDDEN else found.play_token,
        "stream": _shown(found),
        "layout": to_json(layout),
        "unmet": to_json(demands),
        "history": to_json(history),
        "explanation": to_json(explanation),
    }


async def timeline(visit: Visit) -> Json:
    length = checked("last", visit.asked("last"), parse_duration)
    if not timedelta(seconds=1) <= length <= _LONGEST_TIMELINE:
        raise invalid("last", f"must be from 1s to {_LONGEST_TIMELINE.days}d")
    name, end = visit.asked("name"), datetime.now(UTC)
    located = await visit.call(LocateArchiveRequest(name=name))
    if located.archive_key == HIDDEN:
        return {"locked": True}
    found = await read_timeline(name, located, end - length, end, timeout=_ARCHIVE_PATIENCE_SECONDS)
    return {
        "range": _milliseconds(Span(found.start, found.end)),
        "machines": [{"streamer": name, "spans": list(map(_milliseconds, its))} for name, its in found.spans.items()],
        "stretches": [_milliseconds(Span(part.start, part.end)) for part in found.stretches],
        "unreachable": [{"streamer": name, "why": why} for name, why in found.unreachable.items()],
    }


def _only(stream: Stream) -> str:
    return f"stream={literal(stream.name)}"


def _shown(stream: Stream) -> Json:
    """No page needs a camera's password, so not even an admin's browser gets one."""
    return to_json(stream) | {
        "sources": [redacted_source(source) for source in stream.sources],
        "play_token": stream.play_token and HIDDEN,
        "publish_key": stream.publish_key and HIDDEN,
    }


def _milliseconds(span: Span) -> tuple[int, int]:
    return round(span.start.timestamp() * 1000), round(span.end.timestamp() * 1000)

"""One page of streams' uptime."""

from collections.abc import Iterable, Sequence

from google.protobuf.timestamp_pb2 import Timestamp

from headend.model import bounds
from headend.model.stream import Stream
from headend.placement.api.view import Read
from headend.placement.uptime.history import KEPT_MS, History
from headend.placement.uptime.recorder import Recorder
from headend.placement.uptime.report import DOWN, Range, report
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import invalid
from headend.serving.filters import TEXT, Term, parse_filter
from headend.serving.paging import key_after, page_size, page_token
from headend.v1.uptime_pb2 import ListUptimeRequest, ListUptimeResponse, UptimeChange

_FIELDS = dict.fromkeys((TEXT, "stream", "name", "namespace", "labels"))
_MOST_REPORTS = 5_000  # for one page, which may then be short
_YEAR_2100 = 4_102_444_800


async def list_uptime(recorder: Recorder, request: ListUptimeRequest, now: float) -> ListUptimeResponse:
    """Return one page."""
    terms, kept_since = parse_filter(request.filter, _FIELDS), int(now * 1000) - KEPT_MS
    start = _milliseconds("start_time", request.start_time) if request.HasField("start_time") else kept_since
    end = _milliseconds("end_time", request.end_time) if request.HasField("end_time") else None
    if end is not None and end < start:
        raise invalid("end_time", "must not be before start_time")
    history, periods, until = await recorder.current()
    end = max(start, min(int(until * 1000), _YEAR_2100 * 1000 if end is None else end))
    over = Range(start, end, periods, kept_since)
    return await recorder.view.read(_page(recorder, history, request, terms, over))


def _page(
    recorder: Recorder, history: History, request: ListUptimeRequest, terms: Sequence[Term], over: Range
) -> Read[ListUptimeResponse]:
    most, scope = bounds.MAX_NAMES_PER_CALL, f"uptime:{request.filter}:{request.troubled_only}"
    wanted, after = page_size(request.page_size, most, most), key_after(request.page_token, scope)
    page, size, reports = ListUptimeResponse(), 0, 0
    page.start_time.FromMilliseconds(over.start)
    page.end_time.FromMilliseconds(over.end)
    names: Iterable[str] = [term.value for term in terms if term.field in ("stream", "name") and not term.pieces][:1]
    for name in names or recorder.order.starting_at(after, history.parts):
        yield
        stream = recorder.view.planner.state.streams.get(name)
        settings = stream.settings if stream else None
        if name <= after or not all(_matches(term, name, settings) for term in terms):
            continue
        changes = history.changes(name, over.start)
        if request.troubled_only and not _may_be_troubled(changes, over):
            continue
        if reports == _MOST_REPORTS:
            page.next_page_token = page_token(after, scope)
            break
        reports, after = reports + 1, name
        uptime = report(changes, over, with_interruptions=request.with_interruptions)
        if uptime is None:
            continue
        if request.troubled_only and not (uptime.video.HasField("down") or uptime.recording.HasField("down")):
            continue
        if len(page.streams) == wanted or size >= CHUNK_BYTES:
            page.next_page_token = page_token(page.streams[-1].stream, scope)
            break
        uptime.stream, uptime.title, uptime.deleted = name, settings.title if settings else "", settings is None
        page.streams.append(uptime)
        size += uptime.ByteSize()
    return page


def _may_be_troubled(changes: Sequence[UptimeChange], over: Range) -> bool:
    for change in reversed(changes):
        if change.time_ms < over.end and DOWN in (change.video, change.recording):
            return True
        if change.time_ms <= over.start:
            break
    return False


def _matches(term: Term, name: str, settings: Stream | None) -> bool:
    if term.field == TEXT:
        pieces = [piece.casefold() for piece in term.pieces or [term.value]]
        return term._replace(pieces=("", *pieces, "")).matches(name.casefold())
    if term.field == "namespace":
        return settings is not None and term.matches(settings.namespace)
    if term.field == "labels":
        return settings is not None and any(map(term.matches, settings.labels))
    return term.matches(name)


def _milliseconds(field: str, time: Timestamp) -> int:
    if not (0 <= time.seconds < _YEAR_2100 and 0 <= time.nanos < 10**9):
        raise invalid(field, "must lie in the years 1970 to 2099")
    return time.ToMilliseconds()

"""One page of streams' health."""

from collections.abc import Iterator
from heapq import merge

from headend.access.callers import TRUSTED, Caller
from headend.model import bounds
from headend.placement.api.assessing import assessor_of, totals_of
from headend.placement.api.health import Health
from headend.placement.api.standbys import standbys_to_proto
from headend.placement.api.view import Read, View
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import exhausted
from headend.serving.paging import key_after, page_size, page_token
from headend.v1.health_pb2 import HEALTH_STATE_FAILING, StreamHealth
from headend.v1.placement_pb2 import ListStreamHealthRequest, ListStreamHealthResponse
from headend.wire.layout import ROLE_TO_PROTO

MAX_FAILURES = 100
MAX_WARNINGS = 16

_NAMES_PER_SORT = 5_000
_STANDBY_BYTES = 1_000  # two names, and the reasons why it has no place


def list_health(
    view: View, request: ListStreamHealthRequest, now: float, caller: Caller = TRUSTED
) -> Read[ListStreamHealthResponse]:
    """Return one page of the streams that the caller may see."""
    most = bounds.MAX_NAMES_PER_CALL
    if len(request.streams) > most:
        raise exhausted(f"streams: has {len(request.streams):,} names; the limit is {most:,}")
    scope = f"{request.DESCRIPTOR.name}:{request.troubled_only}{':failing' if request.failing_only else ''}"
    wanted, after = page_size(request.page_size, most, most), key_after(request.page_token, scope)
    assessor = yield from assessor_of(view, now)
    few = request.troubled_only or request.failing_only
    if request.streams or few:
        ordered = yield from _in_order(list(set(request.streams) or (yield from totals_of(view, now)).troubled), after)
    else:
        ordered = view.streams_from(after + "\0")
    page, size = ListStreamHealthResponse(revision=view.revision), 0
    viewers = view.reported.viewers
    standbys = []
    for name in ordered:
        yield
        health = assessor.assess(name) if caller.may_see(name) else None
        if health is None or (request.troubled_only and not (health.failures or health.warners)):
            continue
        if request.failing_only and health.state != HEALTH_STATE_FAILING:
            continue
        if len(page.streams) == wanted or size >= CHUNK_BYTES:
            page.next_page_token = page_token(page.streams[-1].stream, scope)
            break
        page.streams.append(message := _to_proto(name, health, viewers[name]))
        size += message.ByteSize()
        if standby := assessor.standby(name):
            standbys.append(standby)
            size += len(standby.detail.encode()) + _STANDBY_BYTES
    by_stream = {each.stream: each for each in (yield from standbys_to_proto(view.planner, standbys))}
    for message in page.streams:
        if message.stream in by_stream:
            message.standby.CopyFrom(by_stream[message.stream])
    return page


def _in_order(names: list[str], after: str) -> Read[Iterator[str]]:
    """Sort the names that come after this one, a part at a time."""
    parts = []
    for start in range(0, len(names), _NAMES_PER_SORT):
        parts.append(sorted(name for name in names[start : start + _NAMES_PER_SORT] if name > after))
        yield
    return merge(*parts)


def _to_proto(name: str, health: Health, viewers: int) -> StreamHealth:
    message = StreamHealth(stream=name, state=health.state, detail=health.detail, ingest=health.ingest)
    message.viewers = min(viewers, bounds.MAX_INT32)
    if health.entry and health.entry.HasField("media"):
        message.media.CopyFrom(health.entry.media)
    if health.entry and health.entry.HasField("processing"):
        message.processing.CopyFrom(health.entry.processing)
    for streamer, role, error in health.failures[:MAX_FAILURES]:
        message.failures.add(streamer=streamer, role=ROLE_TO_PROTO[role], error=error)
    seen: set[tuple[str, str]] = set()
    for streamer, role, entry in health.warners:
        for warning in entry.warnings:
            if (warning.code, warning.message) not in seen and len(seen) < MAX_WARNINGS:
                seen.add((warning.code, warning.message))
                message.warnings.add(streamer=streamer, role=ROLE_TO_PROTO[role], warning=warning)
    return message

"""Placement's calls. Each finds the view at its revision, and leaves the work to a module of its own."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from headend.access.callers import CURRENT_CALLER
from headend.audit.sender import AuditSender
from headend.placement.api.capacity.calls import CapacityCalls
from headend.placement.api.explain.explanation import explain, is_known
from headend.placement.api.health_listing import list_health
from headend.placement.api.listing import Query, count_waiting, list_assignments, list_unmet_demands
from headend.placement.api.operator_moves import get_drain, rebalance
from headend.placement.api.preview.previews import Previews
from headend.placement.api.summary import Summaries, counts, with_health
from headend.placement.api.view import NOT_LEADING, Read, View
from headend.placement.api.watching import Watch
from headend.placement.uptime.listing import list_uptime
from headend.placement.uptime.recorder import Recorder
from headend.rpc.refusal import invalid, not_found, unavailable
from headend.v1 import placement_pb2 as api
from headend.v1.capacity_pb2 import GetCapacityRequest, GetCapacityResponse
from headend.v1.layout_pb2 import StreamLayout
from headend.v1.placement_pb2_grpc import PlacementServiceServicer
from headend.v1.uptime_pb2 import ListUptimeRequest, ListUptimeResponse


class PlacementServicer(PlacementServiceServicer):
    """Implements `headend.v1.PlacementService`. `view_at` waits for a revision and returns the view."""

    def __init__(
        self,
        view_at: Callable[[int], Awaitable[View]],
        clock: Callable[[], float] = time.time,
        uptime: Callable[[], Recorder | None] = lambda: None,
        audit: AuditSender | None = None,
    ) -> None:
        self._audit = audit or AuditSender()
        self._uptime = uptime
        self._clock = clock
        self._view_at = view_at
        self._summaries = Summaries()
        self._previews = Previews(view_at, clock)
        self._capacity = CapacityCalls(view_at)

    async def ListAssignments(self, request: api.ListAssignmentsRequest, context: Any) -> api.ListAssignmentsResponse:
        query = Query(request)
        view = await self._view_at(request.min_revision)
        return await view.read(list_assignments(view, query), needs_planner=False)

    async def ListUnmetDemands(
        self, request: api.ListUnmetDemandsRequest, context: Any
    ) -> api.ListUnmetDemandsResponse:
        query = Query(request)
        view = await self._view_at(request.min_revision)
        page = await view.read(list_unmet_demands(view, query))
        if request.count_streams:
            page.total_streams = await view.read(count_waiting(view, query))
        return page

    async def WatchAssignments(
        self, request: api.WatchAssignmentsRequest, context: Any
    ) -> AsyncIterator[api.WatchAssignmentsResponse]:
        view = await self._view_at(request.min_revision)
        watch = Watch(request.stream)
        view.watches.add(watch)
        try:
            while not view.closed:
                watch.wakeup.clear()
                if watch.needs_snapshot:
                    chunks = await view.read(_snapshot(view, watch, request.stream), needs_planner=False)
                else:
                    chunks = watch.difference(view.revision)
                while (chunk := await view.read(_next(chunks), needs_planner=False)) is not None:
                    yield chunk
                await watch.wakeup.wait()
            raise unavailable(NOT_LEADING)
        finally:
            view.watches.discard(watch)

    async def SummarizeLayout(self, request: api.SummarizeLayoutRequest, context: Any) -> api.SummarizeLayoutResponse:
        view = await self._view_at(request.min_revision)
        summary = await (view.read(counts(view)) if request.counts_only else self._summaries.of(view))
        if not (request.count_copies or request.count_failing or request.count_standbys or request.with_advice):
            return summary
        return await view.read(with_health(view, summary, request, self._clock()))

    async def ListHistory(self, request: api.ListHistoryRequest, context: Any) -> api.ListHistoryResponse:
        view = await self._view_at(request.min_revision)
        async with view.read_lock():
            if request.stream not in view.layouts and not is_known(view.planner.state, request.stream):
                raise not_found("stream", request.stream)
            layout = StreamLayout.FromString(view.layouts.get(request.stream, b""))
            return api.ListHistoryResponse(changes=layout.changes, revision=view.revision)

    async def ListStreamHealth(
        self, request: api.ListStreamHealthRequest, context: Any
    ) -> api.ListStreamHealthResponse:
        view = await self._view_at(request.min_revision)
        return await view.read(list_health(view, request, self._clock(), CURRENT_CALLER.get()))

    async def ListUptime(self, request: ListUptimeRequest, context: Any) -> ListUptimeResponse:
        await self._view_at(0)
        if (recorder := self._uptime()) is None:
            raise unavailable(NOT_LEADING)
        return await list_uptime(recorder, request, self._clock())

    async def ExplainStream(self, request: api.ExplainStreamRequest, context: Any) -> api.ExplainStreamResponse:
        if request.max_verdicts < 0:
            raise invalid("max_verdicts", "must not be negative")
        view = await self._view_at(request.min_revision)
        async with view.read_lock():
            if not is_known(view.planner.state, request.stream):
                raise not_found("stream", request.stream)
            answer = explain(view.planner.state, request.stream, request.max_verdicts)
            answer.revision = view.revision
            return answer

    async def PreviewChange(
        self, request_iterator: AsyncIterator[api.PreviewChangeRequest], context: Any
    ) -> AsyncIterator[api.PreviewChangeResponse]:
        for part in await self._previews.preview(request_iterator):
            yield part

    async def ListCriticalStreamers(
        self, request: api.ListCriticalStreamersRequest, context: Any
    ) -> api.ListCriticalStreamersResponse:
        return await self._previews.critical_streamers(request.min_revision)

    async def GetCapacity(self, request: GetCapacityRequest, context: Any) -> GetCapacityResponse:
        return await self._capacity.answer(request)

    async def GetDrain(self, request: api.GetDrainRequest, context: Any) -> api.GetDrainResponse:
        return await get_drain(await self._view_at(request.min_revision), request.streamer)

    async def Rebalance(self, request: api.RebalanceRequest, context: Any) -> api.RebalanceResponse:
        return await rebalance(await self._view_at(request.min_revision), request, self._audit)


def _snapshot(view: View, watch: Watch, stream: str) -> Read[Iterator[api.WatchAssignmentsResponse]]:
    """Copy the layouts in a turn of its own, and return their chunks."""
    yield
    names = [stream] if stream else view.names_from("")
    return watch.snapshot(filter(None, map(view.layouts.get, names)), view.revision)


def _next(chunks: Iterator[api.WatchAssignmentsResponse]) -> Read[api.WatchAssignmentsResponse | None]:
    """Build one chunk in a turn of its own, so that many watchers cannot fill the event loop."""
    yield
    return next(chunks, None)

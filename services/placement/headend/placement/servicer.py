"""Placement's calls. Each finds the view at its revision, and leaves the work to a module of its own."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from headend.placement.listing import Query, list_assignments, list_unmet_demands
from headend.placement.view import NOT_LEADING, View
from headend.placement.watching import Watch
from headend.rpc.refusal import unavailable
from headend.v1 import placement_pb2 as api
from headend.v1.placement_pb2_grpc import PlacementServiceServicer


class Servicer(PlacementServiceServicer):
    def __init__(self, view_at: Callable[[int], Awaitable[View]]) -> None:
        self._view_at = view_at

    async def ListAssignments(self, request: api.ListAssignmentsRequest, context: Any) -> api.ListAssignmentsResponse:
        query = Query(request)
        return list_assignments(await self._view_at(request.min_revision), query)

    async def ListUnmetDemands(
        self, request: api.ListUnmetDemandsRequest, context: Any
    ) -> api.ListUnmetDemandsResponse:
        query = Query(request)
        view = await self._view_at(request.min_revision)
        async with view.at_rest():
            return await list_unmet_demands(view, query)

    async def WatchAssignments(
        self, request: api.WatchAssignmentsRequest, context: Any
    ) -> AsyncIterator[api.WatchAssignmentsResponse]:
        view = await self._view_at(request.min_revision)
        watch = Watch(request.stream)
        view.watches.add(watch)
        try:
            while not view.closed:
                watch.stirred.clear()
                if watch.needs_snapshot:
                    names = [request.stream] if request.stream else view.names_from("")
                    chunks = watch.snapshot(filter(None, map(view.layouts.get, names)), view.revision)
                else:
                    chunks = watch.difference(view.revision)
                for chunk in chunks:
                    yield chunk
                await watch.stirred.wait()
            raise unavailable(NOT_LEADING)
        finally:
            view.watches.discard(watch)

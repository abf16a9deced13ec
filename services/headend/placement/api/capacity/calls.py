"""Takes the calls of `GetCapacity` in turn, each on a copy of the planner's inputs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Final

from headend.model.cluster import Cluster
from headend.model.layout import Assignment
from headend.placement.api.capacity.asking import ask, check_size, checked_request
from headend.placement.api.view import View
from headend.placement.planner.state.planner_state import State
from headend.rpc.refusal import exhausted
from headend.v1.capacity_pb2 import GetCapacityRequest, GetCapacityResponse

MAX_OPEN_CALLS: Final = 4
MAX_SECONDS: Final = 50  # under the minute for which a command waits, so that it hears why


class CapacityCalls:
    """Answers one call at a time. Previews have a queue of their own, so no write waits behind these."""

    def __init__(self, view_at: Callable[[int], Awaitable[View]]) -> None:
        self._view_at = view_at
        self._turn = asyncio.Lock()
        self._open = 0

    async def answer(self, request: GetCapacityRequest) -> GetCapacityResponse:
        question = checked_request(request)
        view = await self._view_at(request.min_revision)
        if self._open >= MAX_OPEN_CALLS:
            raise exhausted(f"too many questions about capacity at once: the limit is {MAX_OPEN_CALLS}")
        self._open += 1
        try:
            async with asyncio.timeout(MAX_SECONDS), self._turn:
                async with view.read_lock():
                    state = view.planner.state
                    check_size(len(state.streamers), len(state.streams))
                    revision, inputs = view.revision, PlannerInputs(state)
                response = await ask(await asyncio.to_thread(inputs.cluster), question)
        except TimeoutError:
            raise exhausted(
                f"capacity was not worked out within {MAX_SECONDS} s. Ask about one stream or one streamer at a time"
            ) from None
        finally:
            self._open -= 1
        response.revision = revision
        return response


class PlannerInputs:
    """Copies as little as keeps the planner's inputs from changing, because planning waits meanwhile."""

    def __init__(self, state: State) -> None:
        self._streams = [stream.settings for stream in state.streams.values()]
        self._streamers = [
            (each.settings, each.status, each.running, each.held.copy()) for each in state.streamers.values()
        ]

    def cluster(self) -> Cluster:
        """Returns the inputs as a cluster file would hold them. It needs no lock."""
        return Cluster(
            [settings for settings, *_ in self._streamers],
            self._streams,
            {settings.name: replace(status, running=running) for settings, status, running, _ in self._streamers},
            [Assignment(name, each.name, role) for each, *_, held in self._streamers for name, role in held.items()],
        )

"""The layout's counts. Consoles and metrics poll for them, so they are worked out once for each outcome."""

import asyncio
from collections.abc import Collection
from weakref import ref

from headend.model.layout import Role
from headend.model.stream import Stream
from headend.placement.api.explain.labels import unknown_labels
from headend.placement.api.view import Read, View
from headend.placement.planner.queries.verdicts import projection
from headend.placement.planner.rules.demands import StreamState
from headend.v1.placement_pb2 import SummarizeLayoutResponse


class Summaries:
    """Caches the summary of the latest outcome."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._outcome: tuple[ref[View], int] | None = None
        self._summary = SummarizeLayoutResponse()

    async def of(self, view: View) -> SummarizeLayoutResponse:
        """Return the view's summary. Callers share the message, and must not change it."""
        asked = ref(view), view.outcomes
        async with self._lock:
            if self._outcome not in (asked, (ref(view), view.outcomes)):
                outcome = ref(view), view.outcomes
                summary = await view.read(_counts(view))
                async with view.read_lock():
                    state = view.planner.state
                    streams = list(state.streams.values())
                    streamers = [streamer.settings for streamer in state.streamers.values()]
                summary.warnings.extend(await asyncio.to_thread(lambda: unknown_labels(_settings(streams), streamers)))
                self._outcome, self._summary = outcome, summary
            return self._summary


def _settings(streams: Collection[StreamState]) -> list[Stream]:
    return [stream.settings for stream in streams]


def _counts(view: View) -> Read[SummarizeLayoutResponse]:
    state = view.planner.state
    summary = SummarizeLayoutResponse(
        revision=view.revision,
        streams=len(state.streams),
        streams_waiting=len(view.planner.waiting()),
        handovers=view.scheduler.moves.handovers,
    )
    for name in list(state.waiting.blocked[Role.INGEST]):
        if stream := state.streams.get(name):
            summary.streams_off_air += state.off_air(stream)
        yield
    for name in sorted(state.streamers):
        if streamer := state.streamers.get(name):
            entry = summary.streamers.add()
            entry.streamer, entry.streams = name, len(streamer.held)
            entry.network_kbps, entry.cpu_percent = projection(streamer)
        yield
    return summary

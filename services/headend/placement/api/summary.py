"""The layout's counts. Consoles and metrics poll for them, so they are worked out once for each outcome."""

import asyncio
from weakref import ref

from headend.model.layout import Role
from headend.placement.api.advice import Together, advise
from headend.placement.api.assessing import assessor_now, totals_of
from headend.placement.api.explain.labels import Lacking, label_warnings, lacking_labels
from headend.placement.api.standbys import count_standbys
from headend.placement.api.view import Read, View
from headend.placement.planner.queries.verdicts import projection
from headend.v1.health_pb2 import HEALTH_STATE_FAILING
from headend.v1.placement_pb2 import SummarizeLayoutRequest, SummarizeLayoutResponse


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
                summary, lacking = await view.read(_whole(view))
                summary.warnings.extend(await label_warnings(lacking))
                self._summary, self._outcome = summary, outcome
            return self._summary


def with_health(
    view: View, plain: SummarizeLayoutResponse, request: SummarizeLayoutRequest, now: float
) -> Read[SummarizeLayoutResponse]:
    """Return a copy of the summary, with the counts and the advice that the request asks for."""
    summary = SummarizeLayoutResponse()
    summary.MergeFrom(plain)
    totals = yield from totals_of(view, now)
    for tally, count in totals.counts():
        summary.streams_short_of_copies += count * (request.count_copies and tally.short_of_copies)
        summary.streams_failing += count * (request.count_failing and tally.state == HEALTH_STATE_FAILING)
    shared = totals.together.items() if request.with_advice else ()
    together = {Together(zone, archive, name) for name, zones in shared for zone, archive in zones}
    if request.count_standbys:
        yield from count_standbys(view.planner, assessor_now(view, now), totals, summary)
    if request.with_advice:
        yield from advise(view.planner.state, together, summary)
    return summary


def counts(view: View) -> Read[SummarizeLayoutResponse]:
    """Return the summary without its streamers and warnings."""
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
    return summary


def _whole(view: View) -> Read[tuple[SummarizeLayoutResponse, list[Lacking]]]:
    """Return the summary without its warnings, and the labels to warn of."""
    state, summary = view.planner.state, (yield from counts(view))
    for name in sorted(state.streamers):
        if streamer := state.streamers.get(name):
            entry = summary.streamers.add()
            entry.streamer, entry.streams = name, len(streamer.held)
            entry.network_kbps, entry.cpu_percent = projection(streamer)
        yield
    labels = yield from view.labels()
    return summary, lacking_labels(labels, view.planner.state.fleet)

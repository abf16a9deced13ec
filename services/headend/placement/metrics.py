"""Placement's span and metrics."""

import logging
import time
from collections import Counter
from contextlib import nullcontext

from headend.eventlog.log import Writer
from headend.model.layout import Action, Cause
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner import Planner
from headend.placement.scheduler.scheduler import Outcome
from headend.telemetry.metrics import MOVES, PLAN, Gauge, Reading
from headend.telemetry.spans import next_trace_context, span
from headend.telemetry.trace_context import TRACEPARENT

log = logging.getLogger(__name__)

_NO_MOVE = {
    Cause.DEMAND,
    Cause.NO_DEMAND,
    Cause.STREAM_REMOVED,
    Cause.STREAM_RENAMED,
    Cause.REMNANT,
    Cause.ORPHAN,
    Cause.ARCHIVE_GONE,
}
_ADD, _DEMAND = Action.ADD, Cause.DEMAND


def start_counting() -> None:
    """Create each series of moves at 0, since Prometheus sees no increase in one that begins higher."""
    for cause in set(Cause) - _NO_MOVE:
        MOVES.add(0, {"cause": cause.value})


async def store_plan(writer: Writer, outcome: Outcome, start_ns: int) -> None:
    """Append the outcome's records, and record the plan's span and metrics.

    A plan that no call prompted begins a trace only if it changes a layout.
    """
    *records, end = outcome.records
    trace_context = end.headers or {}
    counts = {"headend.revision": outcome.revision, "headend.layouts": len(outcome.layouts)}
    traced = TRACEPARENT in trace_context or outcome.layouts
    with span("placement.plan", trace_context, counts, start_ns=start_ns) if traced else nullcontext():
        await writer.append([*records, end._replace(headers=next_trace_context(trace_context))])
        PLAN.record(max(0, time.time_ns() - start_ns) / 1e9)
        for cause, count in _moves(outcome).items():
            MOVES.add(count, {"cause": cause.value})
            log.info("moves for %s at revision %d: %d", cause.value, outcome.revision, count)


def unmet_readings(planner: Planner) -> list[Reading]:
    """Count the unmet demands. This is done after each step, so that a scrape never waits for a plan."""
    blocked = planner.state.waiting.blocked
    return [
        *(Reading(Gauge.UNMET_DEMANDS, len(blocked[role]), {"role": role.value}) for role in COUNTED_ROLES),
        Reading(Gauge.UNMET_REMNANTS, len(planner.state.unmet_remnants)),
    ]


def _moves(outcome: Outcome) -> Counter[Cause]:
    return Counter(
        cause
        for action, _, _, role, cause in outcome.changes.each_listed()
        if cause is not _DEMAND and action is _ADD and role in COUNTED_ROLES and cause is not Cause.STREAM_RENAMED
    )

"""Follows a write over its last stretch: from the step that changed a config until a watch has sent it."""

import time
from collections.abc import Hashable, Iterable

from headend.telemetry.metrics import DELIVERY
from headend.telemetry.spans import span
from headend.telemetry.trace_context import TRACEPARENT, WRITE_TIME, TraceContext, joined, write_time_in

# One write can change every config. All are timed, and only this many get spans.
MAX_SPANS = 20

Debt = tuple[TraceContext, int]  # and since when it is owed, in nanoseconds


class Deliveries:
    def __init__(self) -> None:
        self._owed: dict[Hashable, Debt] = {}

    def owe(self, watches: Iterable[Hashable], trail: TraceContext) -> None:
        now = time.time_ns()
        untraced = {WRITE_TIME: trail[WRITE_TIME]} if WRITE_TIME in trail else {}
        for count, watch in enumerate(watches):
            older, since = self._owed.get(watch, ({}, now))
            self._owed[watch] = joined([older, trail if count < MAX_SPANS else untraced]), since

    def take(self, watch: Hashable) -> Debt | None:
        """Before the config is read, so that a later step is owed anew."""
        return self._owed.pop(watch, None)


def delivered(debt: Debt, streamer: str, revision: int) -> None:
    trail, since = debt
    if (written := write_time_in(trail)) is not None:
        DELIVERY.record(max(0, time.time() - written))
    if TRACEPARENT in trail:
        attributes: dict[str, str | int] = {"headend.revision": revision, "headend.streamer": streamer}
        with span("renderer.deliver", trail, attributes, start_ns=since):
            pass

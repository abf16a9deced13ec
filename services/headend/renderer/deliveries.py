"""Times and traces the last part of a write: from the step that changed a config until a watch has sent it."""

import time
from collections.abc import Hashable, Iterable

from headend.telemetry.metrics import DELIVERY
from headend.telemetry.spans import span
from headend.telemetry.trace_context import TRACEPARENT, WRITE_TIME, TraceContext, joined, write_time_in

# One write can change every config. All are timed, and only this many get spans.
MAX_SPANS = 20

PendingDelivery = tuple[TraceContext, int]  # the write's trace, and when its config changed, in nanoseconds


class Deliveries:
    """Remembers, for each watch, the writes that it has not sent yet."""

    def __init__(self) -> None:
        self._pending: dict[Hashable, PendingDelivery] = {}

    def add(self, watches: Iterable[Hashable], trace: TraceContext) -> None:
        """Records that these watches have a write to send."""
        now = time.time_ns()
        untraced = {WRITE_TIME: trace[WRITE_TIME]} if WRITE_TIME in trace else {}
        for count, watch in enumerate(watches):
            older, since = self._pending.get(watch, ({}, now))
            self._pending[watch] = joined([older, trace if count < MAX_SPANS else untraced]), since

    def take(self, watch: Hashable) -> PendingDelivery | None:
        """Removes and returns a watch's pending writes. Call it before reading the config, or one may be missed."""
        return self._pending.pop(watch, None)


def record_delivery(pending: PendingDelivery, streamer: str, revision: int) -> None:
    """Records the delay and the span of writes that a watch has sent."""
    trace, since = pending
    if (written := write_time_in(trace)) is not None:
        DELIVERY.record(max(0, time.time() - written))
    if TRACEPARENT in trace:
        attributes: dict[str, str | int] = {"headend.revision": revision, "headend.streamer": streamer}
        with span("renderer.deliver", trace, attributes, start_ns=since):
            pass

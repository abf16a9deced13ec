"""Wakes the open watches, and times and traces the last part of a write: from a step until a watch has sent it."""

import asyncio
import time
from collections.abc import Iterable

from headend.telemetry.metrics import DELIVERY
from headend.telemetry.spans import span
from headend.telemetry.trace_context import TRACEPARENT, WRITE_TIME, TraceContext, joined, write_time_in

# One write can change every config. All are timed, and only this many get spans.
MAX_SPANS = 20

PendingDelivery = tuple[TraceContext, int]  # the write's trace, and when its config changed, in nanoseconds


class Watch:
    """Remembers the writes that one watch has not sent yet. It is far smaller than an `asyncio.Event`."""

    __slots__ = ("_pending", "woken")

    def __init__(self) -> None:
        self._pending: PendingDelivery | None = None
        self.woken: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def wake(self, delivery: PendingDelivery) -> None:
        older = self._pending
        self._pending = (joined([older[0], delivery[0]]), older[1]) if older else delivery
        if not self.woken.done():
            self.woken.set_result(None)

    def take(self) -> PendingDelivery | None:
        """Returns the pending writes, and begins to wait for the next. Read the config with no pause after it."""
        if self.woken.done():
            self.woken = self.woken.get_loop().create_future()
        pending, self._pending = self._pending, None
        return pending


class Watches:
    """Holds the open watches by streamer."""

    def __init__(self) -> None:
        self._by_streamer: dict[str, list[Watch]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._by_streamer.values()))

    def open(self, streamer: str) -> Watch:
        self._by_streamer.setdefault(streamer, []).append(watch := Watch())
        return watch

    def close(self, streamer: str, watch: Watch) -> None:
        self._by_streamer[streamer].remove(watch)
        if not self._by_streamer[streamer]:
            del self._by_streamer[streamer]

    def streamers(self) -> Iterable[str]:
        return self._by_streamer.keys()

    def wake(self, streamers: Iterable[str], trace: TraceContext) -> None:
        """Tells these streamers' watches that they have a write to send."""
        now, count = time.time_ns(), 0
        traced, untraced = (trace, now), ({WRITE_TIME: trace[WRITE_TIME]} if WRITE_TIME in trace else {}, now)
        for streamer in streamers:
            for watch in self._by_streamer.get(streamer, ()):
                watch.wake(traced if count < MAX_SPANS else untraced)
                count += 1


def record_delivery(pending: PendingDelivery, streamer: str, revision: int) -> None:
    """Records the delay and the span of writes that a watch has sent."""
    trace, since = pending
    if (written := write_time_in(trace)) is not None:
        DELIVERY.record(max(0, time.time() - written))
    if TRACEPARENT in trace:
        attributes: dict[str, str | int] = {"headend.revision": revision, "headend.streamer": streamer}
        with span("renderer.deliver", trace, attributes, start_ns=since):
            pass

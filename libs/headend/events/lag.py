"""How far a consumer is behind a topic. It asks the log, because a consumer that is stuck would not know."""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from headend.eventlog.log import EventLog, LogError
from headend.events.commits import checkpoint_in
from headend.telemetry.metrics import Gauge, Reading


async def lags(events: EventLog, consumer: str, revision: Callable[[], int], *topics: str) -> AsyncIterator[Reading]:
    """Yield, for each topic, how many revisions the consumer is behind. Yields nothing while the log is down."""
    with suppress(LogError):
        for topic in topics if events.reachable else ():
            if head := checkpoint_in(await events.last(topic)):
                labels = {"consumer": consumer, "topic": topic}
                yield Reading(Gauge.CONSUMER_LAG, max(0, head.revision - revision()), labels)

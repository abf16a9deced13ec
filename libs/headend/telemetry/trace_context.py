"""The headers that follow a write through the outbox and both topics: its trace, and when it was made.

Any of them may be missing or garbled, and no decision depends on them.
"""

import math
from collections.abc import Iterable, Mapping

TraceContext = Mapping[str, str]

TRACEPARENT = "traceparent"
LINKS = "headend-links"  # the traceparents of the writes that were batched with it, joined by commas
WRITE_TIME = "headend-write-time"  # seconds since the epoch

MAX_LINKS = 32


def joined(trails: Iterable[TraceContext]) -> TraceContext:
    """The trail of a batch. One trace goes on, the others become links, and the oldest write gives the time."""
    parts = [trail for trail in trails if trail]
    if len(parts) < 2:
        return parts[0] if parts else {}
    batch = dict(max(parts, key=_claim))
    others = dict.fromkeys(each for trail in parts for each in (trail.get(TRACEPARENT), *links_in(trail)))
    if links := [each for each in others if each and each != batch.get(TRACEPARENT)]:
        batch[LINKS] = ",".join(links[:MAX_LINKS])
    if times := [time for time in map(write_time_in, parts) if time is not None]:
        batch[WRITE_TIME] = repr(min(times))
    return batch


def links_in(trail: TraceContext) -> list[str]:
    return trail[LINKS].split(",")[:MAX_LINKS] if LINKS in trail else []


def write_time_in(trail: TraceContext) -> float | None:
    try:
        time = float(trail[WRITE_TIME])
    except (KeyError, ValueError):
        return None
    return time if math.isfinite(time) else None


def _claim(trail: TraceContext) -> tuple[bool, bool]:
    """A sampled trace goes before one that is not."""
    parent = trail.get(TRACEPARENT, "")
    return bool(parent), parent.endswith(tuple("13579bdf"))

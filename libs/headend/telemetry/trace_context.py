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


def joined(trace_contexts: Iterable[TraceContext]) -> TraceContext:
    """Returns the trace context of a batch of writes.

    One trace continues, the others become links, and the oldest write gives the time.
    """
    parts = [trace_context for trace_context in trace_contexts if trace_context]
    if len(parts) < 2:
        return parts[0] if parts else {}
    batch = dict(max(parts, key=_precedence))
    others = dict.fromkeys(
        each for trace_context in parts for each in (trace_context.get(TRACEPARENT), *links_in(trace_context))
    )
    if links := [each for each in others if each and each != batch.get(TRACEPARENT)]:
        batch[LINKS] = ",".join(links[:MAX_LINKS])
    if times := [time for time in map(write_time_in, parts) if time is not None]:
        batch[WRITE_TIME] = repr(min(times))
    return batch


def links_in(trace_context: TraceContext) -> list[str]:
    return trace_context[LINKS].split(",")[:MAX_LINKS] if LINKS in trace_context else []


def write_time_in(trace_context: TraceContext) -> float | None:
    try:
        time = float(trace_context[WRITE_TIME])
    except (KeyError, ValueError):
        return None
    return time if math.isfinite(time) else None


def _precedence(trace_context: TraceContext) -> tuple[bool, bool]:
    """Ranks the trace contexts of a batch, so that a sampled trace continues rather than one that is not."""
    parent = trace_context.get(TRACEPARENT, "")
    return bool(parent), parent.endswith(tuple("13579bdf"))

"""Spans. A process that exports none still gives each trace an id, passes it on, and names it in its log.

A span holds names and counts, never a setting's value or an exception's text: either could quote a camera's password.
"""

import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from headend.telemetry.trace_context import TRACEPARENT, WRITE_TIME, TraceContext, links_in

log = logging.getLogger(__name__)

_W3C = TraceContextTextMapPropagator()
_tracer: trace.Tracer | None = None


def record_with(tracer: trace.Tracer | None) -> None:
    """Sets the tracer that records spans. With None, spans have ids and are not recorded."""
    global _tracer
    _tracer = tracer


@contextmanager
def span(
    name: str,
    trace_context: TraceContext,
    attributes: Mapping[str, str | int],
    *,
    kind: SpanKind = SpanKind.INTERNAL,
    start_ns: int | None = None,
) -> Iterator[Span]:
    """Opens a span that continues `trace_context`, or begins a trace. Do not hold one across a generator's `yield`."""
    parent = _context(trace_context.get(TRACEPARENT, ""))
    if _tracer is not None:
        links = [Link(trace.get_current_span(_context(each)).get_span_context()) for each in links_in(trace_context)]
        own = _tracer.start_span(name, parent, kind, attributes, links, start_ns)
    elif not (own := trace.get_current_span(parent)).get_span_context().is_valid:
        own = NonRecordingSpan(SpanContext(secrets.randbits(128), secrets.randbits(64), is_remote=False))
    with trace.use_span(own, end_on_exit=True, record_exception=False, set_status_on_exception=False):
        try:
            yield own
        except Exception as error:
            if kind is not SpanKind.SERVER:  # a call that is refused is no fault of the server
                own.set_status(StatusCode.ERROR, type(error).__name__)
            raise
        log.debug("%s %s", name, attributes or "done")


def new_trace_context(write_time: float) -> TraceContext:
    """Returns the trace context of a new write: its time, and the current span if there is one."""
    return next_trace_context({WRITE_TIME: repr(write_time)})


def next_trace_context(trace_context: TraceContext) -> TraceContext:
    """Returns the trace context to pass to the next step. Call it within the span that continues `trace_context`."""
    if _tracer is None and TRACEPARENT in trace_context:
        return trace_context
    after = {WRITE_TIME: trace_context[WRITE_TIME]} if WRITE_TIME in trace_context else {}
    _W3C.inject(after)
    return after


@lru_cache(maxsize=16)  # each step of a write parses the same text
def _context(traceparent: str) -> Context:
    return _W3C.extract({TRACEPARENT: traceparent})

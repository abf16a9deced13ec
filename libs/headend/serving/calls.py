"""What telemetry is told of calls. Every write has a span, a read only if its caller traces it, a heartbeat never."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import grpc
from opentelemetry.trace import SpanKind, StatusCode

from headend.access.rules import OWN_REPORT, Rule
from headend.rpc.refusal import RefusalError
from headend.rpc.tokens import TokenRole
from headend.telemetry.metrics import RPC_ERRORS
from headend.telemetry.spans import span
from headend.telemetry.trace_context import TRACEPARENT, TraceContext

_OUR_FAULT = (grpc.StatusCode.INTERNAL, grpc.StatusCode.UNAVAILABLE)
_STATUS = "rpc.response.status_code"


def call_span(method: str, rule: Rule, context: Any) -> AbstractContextManager[None]:
    """Return the call's span, if it gets one. Admit the caller first, so that nobody else can fill the collector."""
    if rule is OWN_REPORT:
        return nullcontext()
    trace_context = {key: value for key, value in context.invocation_metadata() or () if key == TRACEPARENT}
    if not trace_context and TokenRole.READ_ONLY in rule.roles:
        return nullcontext()
    return _serving(method.removeprefix("/"), trace_context)


def count_error(method: str, error: Exception) -> None:
    RPC_ERRORS.add(1, {"method": method.removeprefix("/"), "code": _code(error).name})


@contextmanager
def _serving(name: str, trace_context: TraceContext) -> Iterator[None]:
    with span(name, trace_context, {"rpc.system.name": "grpc", "rpc.method": name}, kind=SpanKind.SERVER) as own:
        try:
            yield
        except Exception as error:
            own.set_attribute(_STATUS, _code(error).name)
            if _code(error) in _OUR_FAULT:
                own.set_status(StatusCode.ERROR)
            raise
        own.set_attribute(_STATUS, "OK")


def _code(error: Exception) -> grpc.StatusCode:
    return error.code if isinstance(error, RefusalError) else grpc.StatusCode.INTERNAL

"""Sets up the SDK for one process: metrics to be scraped, and OTLP if it is configured.

Exporters work on their own threads from bounded queues, so a collector that is down loses spans and delays nothing.
"""

import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.metrics import set_meter_provider
from opentelemetry.sdk.metrics import AlwaysOffExemplarFilter, MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from headend.tasks.retries import repeat
from headend.telemetry.destinations import Protocol, protocol_for
from headend.telemetry.metrics import measure
from headend.telemetry.spans import record_with

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

_FLUSH_SECONDS = 1.0
_MEASURE_EVERY_SECONDS = 5.0


class TelemetryError(Exception):
    """An OTEL_* variable cannot be used."""


@contextmanager
def exporting(service_name: str) -> Iterator[None]:
    """Sets up the SDK, and flushes it when the block ends. Enter it once in a process, before making services."""
    logging.getLogger("opentelemetry.exporter").setLevel(logging.ERROR)  # it warns of every retry
    logging.getLogger("opentelemetry.util.re").addFilter(_without_the_header)
    providers: list[MeterProvider | TracerProvider] = []
    try:
        traces, metrics = protocol_for("TRACES", os.environ), protocol_for("METRICS", os.environ)
        ours = Resource.create({"service.name": service_name, "service.version": version("headend")})
        resource = ours.merge(OTELResourceDetector().detect())
        readers: list[MetricReader] = [PrometheusMetricReader(scope_info_enabled=False)]
        if metrics:
            readers.append(_metric_sender(metrics))
        providers.append(meters := MeterProvider(readers, resource, AlwaysOffExemplarFilter(), shutdown_on_exit=False))
        set_meter_provider(meters)
        if traces:
            providers.append(tracers := _span_sender(traces, resource))
            record_with(tracers.get_tracer("headend"))
    except (ValueError, OSError) as error:
        raise TelemetryError(f"cannot set up telemetry: {error}") from None
    try:
        yield
    finally:
        record_with(None)
        # The SDK's own time-outs do not cover an export that has begun.
        flushes = [threading.Thread(target=provider.shutdown, daemon=True) for provider in providers]
        deadline = time.monotonic() + _FLUSH_SECONDS
        for flush in flushes:
            flush.start()
        for flush in flushes:
            flush.join(max(0, deadline - time.monotonic()))


async def keep_measuring(services: Sequence[object]) -> None:
    """Keep the gauges fresh for OTLP. Returns at once if metrics are not sent: a scrape takes its own readings."""
    if protocol_for("METRICS", os.environ):
        await repeat(lambda: measure(services), pause=_MEASURE_EVERY_SECONDS)


def _channel_options() -> Any:
    """Return the options that keep gRPC from the web's proxies. The SDK's type admits no number, which gRPC needs."""
    return (("grpc.enable_http_proxy", int(bool(os.environ.get("grpc_proxy")))),)  # noqa: SIM112


def _metric_sender(protocol: Protocol) -> MetricReader:
    if protocol is Protocol.GRPC:
        from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter as GrpcExporter

        return PeriodicExportingMetricReader(GrpcExporter(channel_options=_channel_options()))
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter as HttpExporter

    return PeriodicExportingMetricReader(HttpExporter())


def _span_sender(protocol: Protocol, resource: Resource) -> "TracerProvider":
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    if protocol is Protocol.GRPC:
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter

        provider.add_span_processor(BatchSpanProcessor(GrpcExporter(channel_options=_channel_options())))
    else:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter

        provider.add_span_processor(BatchSpanProcessor(HttpExporter()))
    return provider


def _without_the_header(record: logging.LogRecord) -> bool:
    # The SDK quotes a header that it cannot parse, and with it the collector's key.
    record.msg, record.args = "ignored a part of OTEL_EXPORTER_OTLP_HEADERS that is not NAME=VALUE", ()
    return True

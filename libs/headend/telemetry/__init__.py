"""Traces, metrics and logs, through OpenTelemetry.

Services record through `spans` and `metrics`, which use only OpenTelemetry's API. A write's `TraceContext` travels with
it through the outbox and both topics, so one trace follows it to the streamer. `exporting` sets up the SDK once in a
process, and `scraping` serves `/metrics`.

Invariants:

- Nothing is sent anywhere unless an OTEL_* variable names a collector, and a collector that is down delays nothing.
- No span holds a setting's value, and no metric's label holds a name that a user chose.
- No decision depends on telemetry.
- Metric names and labels are public (docs/compatibility.md).
"""

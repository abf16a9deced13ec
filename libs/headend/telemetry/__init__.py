"""Traces, metrics and logs, through OpenTelemetry. Only `exporting` sends anything anywhere."""

"""The log on standard error, as text or as one JSON object a line. Within a trace, a line names it."""

import json
import logging
from datetime import UTC, datetime

from opentelemetry import trace


def start_logging(level: str, *, as_json: bool) -> None:
    """Sends the log to standard error, with Headend's own loggers at `level`.

    Libraries stay at warnings, because their debug lines quote what they send.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("headend").setLevel(level.upper())
    logging.getLogger("aiohttp.server").addFilter(_quotes_no_request)
    logging.captureWarnings(True)


def _quotes_no_request(record: logging.LogRecord) -> bool:
    """Tells whether a web server's line may be logged. That of a malformed request quotes it, with its token."""
    from aiohttp.http import HttpProcessingError  # not at the top, since it is slow to import

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


class TextFormatter(logging.Formatter):
    """Formats a record as a line of text, with the trace's id if there is one."""

    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatMessage(self, record: logging.LogRecord) -> str:
        line, ids = super().formatMessage(record), _ids()
        return f"{line} trace_id={ids['trace_id']}" if ids else line


class JsonFormatter(logging.Formatter):
    """Formats a record as one JSON object, with the ids of the trace and the span if there are any."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_ids(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _ids() -> dict[str, str]:
    context = trace.get_current_span().get_span_context()
    if not context.is_valid:
        return {}
    return {"trace_id": trace.format_trace_id(context.trace_id), "span_id": trace.format_span_id(context.span_id)}

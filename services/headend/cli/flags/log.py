"""The flags for the log, which the servers and the agent share."""

from enum import StrEnum
from typing import Annotated

from headend.cli.flags.options import option


class LogFormat(StrEnum):
    """The values of --log-format."""

    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    """The values of --log-level."""

    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


LogFormatFlag = Annotated[LogFormat, option("log-format", "How to write the log.", case_sensitive=False)]
LogLevelFlag = Annotated[LogLevel, option("log-level", "The least that is worth a line.", case_sensitive=False)]


def start_log(log_format: LogFormat, level: LogLevel) -> None:
    from headend.telemetry.logs import start_logging

    start_logging(level, as_json=log_format is LogFormat.JSON)

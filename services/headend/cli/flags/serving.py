"""The flags of `headend up` and `headend serve`."""

import re
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from headend.cli.flags.kafka import CODECS, codec
from headend.cli.flags.log import LogFormat, LogFormatFlag, LogLevel, LogLevelFlag
from headend.cli.flags.operations import OperationsFlags
from headend.cli.flags.options import address_option, duration_option, option
from headend.cli.flags.ports import DEFAULT_HTTP, DEFAULT_LISTEN
from headend.cli.flags.security import SecurityFlags, UpstreamFlags
from headend.cli.flags.storage import StorageFlags

_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*")


class ServiceName(StrEnum):
    """The services that `headend serve` can run."""

    INVENTORY = "inventory"
    PLACEMENT = "placement"
    RENDERER = "renderer"
    OPERATIONS = "operations"
    CONSOLE = "console"


@dataclass(frozen=True, slots=True)
class Hosting(OperationsFlags, StorageFlags, SecurityFlags):
    """The flags of `headend up`, which `headend serve` takes too."""

    data: Annotated[Path, option("data", "The folder for the SQLite files.", "DIR")] = Path("headend-data")
    key_file: Annotated[
        Path | None, option("key-file", "Encrypt stored passwords and keys: see `headend key-file`.", "FILE")
    ] = None
    listen: Annotated[
        str | None, address_option("listen", f"The gRPC port.  [default: {DEFAULT_LISTEN}]", any_port=True)
    ] = None
    http: Annotated[
        str | None,
        address_option("http", f"The web port. Those that need one take {DEFAULT_HTTP} if it is free.", any_port=True),
    ] = None
    allowed_hosts: Annotated[
        str,
        option("allowed-hosts", "Host names, besides its own address, under which the console answers.", "NAME,..."),
    ] = ""
    kafka_session_timeout: Annotated[
        timedelta,
        duration_option("kafka-session-timeout", "Silence after which a standby replaces a leader, 2s to 10s.", "8s"),
    ] = timedelta(seconds=8)
    kafka_compression: Annotated[
        str, option("kafka-compression", f"For the core topics: {', '.join(CODECS)}.", "CODEC", parser=codec)
    ] = "zstd"
    signal_lost_after: Annotated[
        timedelta, duration_option("signal-lost-after", "Silence after which a streamer's work is frozen.", "6s")
    ] = timedelta(seconds=6)
    offline_after: Annotated[
        timedelta, duration_option("offline-after", "Silence after which a streamer's work moves.", "20s")
    ] = timedelta(seconds=20)
    mass_offline_after: Annotated[
        timedelta, duration_option("mass-offline-after", "The same, when most of the fleet is silent at once.", "5m")
    ] = timedelta(minutes=5)
    handover_timeout: Annotated[
        timedelta, duration_option("handover-timeout", "How long a planned move waits for the new machine.", "10s")
    ] = timedelta(seconds=10)
    moves_in_flight: Annotated[
        int, option("moves-in-flight", "How many streams drains and rebalances may move at once.", "N", min=1)
    ] = 10
    alert_after: Annotated[
        timedelta, duration_option("alert-after", "How long a problem must last before its alert.", "5s")
    ] = timedelta(seconds=5)
    alert_clear_after: Annotated[
        timedelta, duration_option("alert-clear-after", "How long it must stay away before its end is told.", "30s")
    ] = timedelta(seconds=30)
    archive_grace: Annotated[
        timedelta,
        duration_option(
            "archive-grace",
            "How long an archive outlives its stream's recording, and a shortened retention waits.",
            "1d",
        ),
    ] = timedelta(days=1)
    audit_retention: Annotated[
        timedelta, duration_option("audit-retention", "How long inventory keeps the audit log.", "400d")
    ] = timedelta(days=400)
    restored: Annotated[
        bool, option("restored", "The database has just been restored from a backup: hold all deleting of archives.")
    ] = False
    log_format: LogFormatFlag = LogFormat.TEXT
    log_level: LogLevelFlag = LogLevel.INFO

    def __post_init__(self) -> None:
        self.check_operations()
        if self.offline_after <= self.signal_lost_after:
            raise typer.BadParameter("must be longer than --signal-lost-after", param_hint="'--offline-after'")
        # It must span two of a consumer's heartbeats, and end within one request to the broker.
        if not 2 <= self.kafka_session_timeout.total_seconds() <= 10:
            raise typer.BadParameter("must be from 2s to 10s", param_hint="'--kafka-session-timeout'")
        if not all(map(_HOST.fullmatch, self.host_names)):
            message = "must be names with no scheme, port or wildcard, such as headend.example.com"
            raise typer.BadParameter(message, param_hint="'--allowed-hosts'")

    @property
    def host_names(self) -> list[str]:
        return [name.strip("[]") for name in self.allowed_hosts.lower().replace(",", " ").split()]


@dataclass(frozen=True)
class Serving(UpstreamFlags, Hosting):
    """The flags of `headend serve`: those of `up`, and the addresses of the other services."""

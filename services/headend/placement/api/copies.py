"""Finds the streams with backups that have fewer whole copies than they ask for. Pure."""

from collections.abc import Mapping

from headend.model.layout import Role
from headend.model.roles import COPY_ROLES
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.scheduler.inputs import Machine
from headend.wire.health import COPY_INCOMPLETE


def is_short(stream: StreamState, machines: Mapping[str, Machine]) -> bool:
    """Tell whether a copy has no place, is not being written, or is still catching up."""
    if (dvr := stream.settings.dvr) is None or not dvr.backups or not stream.ingests:
        return False
    ingest_writes = not stream.wanted(Role.DVR_RECORD)
    whole = sum(
        _is_whole(machines.get(streamer), stream.name, role)
        for streamer, role in stream.holders.items()
        if role in COPY_ROLES or (role is INGEST and ingest_writes)
    )
    return whole <= dvr.backups


def _is_whole(machine: Machine | None, name: str, role: Role) -> bool:
    if machine is None or not machine.online or machine.reports is None:
        return False
    report = machine.reports.by_stream.get(name)
    if report is None or report.role is not role or not report.live:
        return False
    return all(warning.code != COPY_INCOMPLETE for warning in machine.reports.entry(report).warnings)

"""Finds the streams with backups that have fewer whole copies than they ask for. Pure."""

from collections.abc import Iterator, Mapping

from headend.model.layout import Role
from headend.model.roles import COPY_ROLES
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.scheduler.inputs import Machine
from headend.wire.health import COPY_INCOMPLETE


def short_of_copies(streams: Mapping[str, StreamState], machines: Mapping[str, Machine]) -> Iterator[str]:
    """Yield the name of each stream of which a copy has no place, is not being written, or is still catching up."""
    for name, stream in streams.items():
        if (dvr := stream.settings.dvr) is None or not dvr.backups or not stream.ingests:
            continue
        ingest_writes = not stream.wanted(Role.DVR_RECORD)
        whole = sum(
            _is_whole(machines.get(streamer), name, role)
            for streamer, role in stream.holders.items()
            if role in COPY_ROLES or (role is INGEST and ingest_writes)
        )
        if whole <= dvr.backups:
            yield name


def _is_whole(machine: Machine | None, name: str, role: Role) -> bool:
    if machine is None or not machine.online or machine.reports is None:
        return False
    report = machine.reports.by_stream.get(name)
    if report is None or report.role is not role or not report.live:
        return False
    return all(warning.code != COPY_INCOMPLETE for warning in machine.reports.entry(report).warnings)

"""Reports to inventory, and logs, how the machine and its streams are doing."""

import logging
from collections.abc import Mapping

from headend.agent.archive import Archives
from headend.agent.control.wire import archives_to_report, statuses_to_proto
from headend.agent.machine import read_counters
from headend.agent.reconcile.load import LoadMeter
from headend.agent.reconcile.paths import State
from headend.agent.reconcile.reconciler import Status
from headend.client import Config, Reporter
from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.v1.streamer_pb2 import CleanupStatus, Endpoints, Hardware, Load

log = logging.getLogger(__name__)


class StatusReports:
    """Keeps the reporter's content up to date. The long lists are rebuilt only when they change."""

    def __init__(self, reporter: Reporter, archives: Archives, gpus: int) -> None:
        self._reporter, self._archives, self._gpus = reporter, archives, gpus
        self._meter = LoadMeter()
        self._config_error = ""
        self._statuses: Mapping[str, Status] | None = None
        self._counted: dict[str, Role] = {}
        self._archive_names: frozenset[str] | None = None

    @property
    def has_load(self) -> bool:
        """Whether the load has been measured under the current roles."""
        return self._meter.load is not None

    async def run(self) -> None:
        """Send reports until cancelled."""
        await self._reporter.run()

    def update_endpoints(self, endpoints: Endpoints) -> None:
        self._reporter.update(endpoints=endpoints)

    def update_streams(self, statuses: Mapping[str, Status], applied: Config | None, now: float) -> None:
        """Set the streams' statuses and log their changes. `applied` is None while the config is not in force."""
        if statuses != self._statuses:
            _log_changes(self._statuses or {}, statuses)
            self._statuses = statuses
            counted = {name: status.role for name, status in statuses.items() if status.role in COUNTED_ROLES}
            if counted != self._counted:
                self._counted = counted
                self._meter.restart(now)
            self._reporter.update(streams=statuses_to_proto(statuses))
        self._reporter.update(applied=applied)

    def update_config_error(self, error: str) -> None:
        if error != self._config_error:
            self._config_error = error
            self._reporter.update(config_error=error)

    def update_archives(self) -> None:
        if self._archives.names != self._archive_names:
            self._archive_names = self._archives.names
            self._reporter.update(archives=archives_to_report(self._archive_names))

    def _cleanup_status(self) -> CleanupStatus:
        cleanup = self._archives.cleanup
        # Never -0.0: inventory spends least on a report that repeats the one before.
        status = CleanupStatus(clock_skew_seconds=cleanup.clock.skew_seconds or 0.0)
        for reason, deleted in cleanup.deleter.totals.items():
            status.deletions.add(reason=reason, segments=deleted.segments, size_bytes=deleted.size)
        return status

    def update_machine(self, now: float) -> None:
        """Set the hardware, and the load once it has been measured under the current roles."""
        self._reporter.update(cleanup=self._cleanup_status())
        hardware = Hardware(gpus=self._gpus, knows_standby=True)
        hardware.MergeFrom(self._archives.hardware)
        self._reporter.update(hardware=hardware)
        if now >= self._meter.due:
            self._meter.count(read_counters(), now)
        if (load := self._meter.load) is not None:
            cpu, network = round(load.cpu_percent, 1), round(load.network_kbps)
            self._reporter.update(
                load=Load(cpu_percent=cpu, network_kbps=network, dvr_percent=self._archives.dvr_percent)
            )


def _log_changes(before: Mapping[str, Status], after: Mapping[str, Status]) -> None:
    for name, status in after.items():
        old = before.get(name)
        for loss in status.warnings:
            if old is None or loss not in old.warnings:
                log.warning("%s (%s): %s", name, status.role, "; ".join(filter(None, [loss.message, loss.cure])))
        if status.error and (old is None or old.error != status.error):
            log.warning("%s (%s): %s", name, status.role, status.error)
        elif status.state is State.LIVE and (old is None or (old.state, old.ingest) != (status.state, status.ingest)):
            log.info("%s (%s): live%s", name, status.role, status.ingest and f" from {status.ingest}")

"""Tells inventory, and the log, how the machine and its streams are doing."""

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
from headend.v1.streamer_pb2 import Hardware, Load

log = logging.getLogger(__name__)


class Reports:
    def __init__(self, reporter: Reporter, archives: Archives, gpus: int) -> None:
        self._reporter, self._archives, self._gpus = reporter, archives, gpus
        self._meter = LoadMeter()
        self._statuses: Mapping[str, Status] | None = None
        self._counted: dict[str, Role] = {}
        self._archive_names: frozenset[str] | None = None

    def tell_streams(self, statuses: Mapping[str, Status], applied: Config | None, now: float) -> None:
        if statuses != self._statuses:
            _log_changes(self._statuses or {}, statuses)
            self._statuses = statuses
            counted = {name: status.role for name, status in statuses.items() if status.role in COUNTED_ROLES}
            if counted != self._counted:
                self._counted = counted
                self._meter.restart(now)
            self._reporter.update(streams=statuses_to_proto(statuses))
        self._reporter.update(applied=applied)

    def tell_archives(self) -> None:
        if self._archives.names != self._archive_names:
            self._archive_names = self._archives.names
            self._reporter.update(archives=archives_to_report(self._archive_names))

    def tell_machine(self, now: float) -> None:
        self._reporter.update(hardware=Hardware(gpus=self._gpus, archive_disks=self._archives.disks))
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
        if status.error and (old is None or old.error != status.error):
            log.warning("%s (%s): %s", name, status.role, status.error)
        elif status.state is State.LIVE and (old is None or (old.state, old.ingest) != (status.state, status.ingest)):
            log.info("%s (%s): live%s", name, status.role, status.ingest and f" from {status.ingest}")

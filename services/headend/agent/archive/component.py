"""Connects the archives to the agent's loop."""

from collections.abc import Callable
from dataclasses import replace

from headend.agent.archive.archives import Archives
from headend.agent.component import Component
from headend.agent.control.config_lease import ConfigLease
from headend.agent.control.deletion_permit import DeletionPermit
from headend.agent.control.desired_config import DesiredConfig
from headend.agent.control.reports import StatusReports
from headend.agent.reconcile.paths import Observations
from headend.agent.settings import Settings
from headend.client import Update


class ArchiveComponent(Component):
    """Runs the archives with the agent's config, lease and permit, and reports their names and errors."""

    def __init__(
        self,
        archives: Archives,
        settings: Settings,
        lease: ConfigLease,
        permit: DeletionPermit,
        reports: StatusReports,
        desired: DesiredConfig,
        changed: Callable[[], None],
    ) -> None:
        self._archives, self._settings, self._lease, self._permit = archives, settings, lease, permit
        self._reports, self._desired, self._changed = reports, desired, changed
        self._disks = archives.hardware, archives.recording_paths

    async def run(self) -> None:
        host, port = self._settings.host, self._settings.ports.archive
        await self._archives.run(
            host, port, current=self._lease.is_valid, may_delete=self._permit.may_delete, changed=self._report_change
        )

    def configure(self, update: Update) -> None:
        self._archives.configure(update.config)

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, archive_errors=self._archives.errors)

    def _report_change(self) -> None:
        if self._disks != (disks := (self._archives.hardware, self._archives.recording_paths)):
            self._disks = disks
            self._desired.choose_folders_again()
        self._reports.update_archives()
        self._changed()

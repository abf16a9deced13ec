"""Keeps the latest config on disk, so that a restarted agent runs its streams without the control plane."""

import asyncio
import logging
from dataclasses import replace

from headend.agent.component import Component
from headend.agent.control.data_folder import ConfigFile
from headend.agent.reconcile.paths import Observations
from headend.client import Watch
from headend.tasks.retries import retry

log = logging.getLogger(__name__)

_RETRY_SECONDS = 5.0


class ConfigSaver(Component):
    """Saves the watch's config in the background, so that a slow or full disk delays no stream."""

    def __init__(self, file: ConfigFile, watch: Watch) -> None:
        self._file, self._watch = file, watch
        self._unsaved = asyncio.Event()
        self._error = ""

    def request_save(self) -> None:
        """Have the config saved soon. Requests that come during one save share the next."""
        self._unsaved.set()

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, save_error=self._error)

    async def run(self) -> None:
        while await self._unsaved.wait():
            await retry(self._save, on=OSError, pause=_RETRY_SECONDS, on_error=self._note_failure)
            self._error = ""

    async def _save(self) -> None:
        self._unsaved.clear()
        await asyncio.to_thread(self._file.save, self._watch.config)

    def _note_failure(self, error: Exception) -> None:
        log.error("cannot save the config: %s", error)
        why = error.strerror if isinstance(error, OSError) else error
        self._error = f"cannot save the config to the --data folder, so a restart would begin with an old one: {why}"

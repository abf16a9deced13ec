"""Proves that a config is up to date. To follow a renderer is no proof: without Kafka or placement, it lags."""

import time
from collections.abc import Callable

from headend.client import Reporter, Watch

_LASTS_INTERVALS = 2
_LASTS_AT_LEAST_SECONDS = 3.0


class ConfigLease:
    def __init__(self, watch: Watch, reporter: Reporter) -> None:
        self._watch, self._reporter = watch, reporter
        self._version, self._until = "", 0.0

    def is_proven(self) -> bool:
        return bool(self._version) and self._version == self._watch.config.version and time.monotonic() < self._until

    async def run(self, wanted: Callable[[], bool]) -> None:
        """Renews the proof after each report, while it is `wanted`."""
        while True:
            revision = await self._reporter.next_cluster_revision()
            if wanted():
                # Counted from inventory's word, so that a renderer that answers late proves nothing.
                until = time.monotonic() + max(_LASTS_INTERVALS * self._reporter.interval, _LASTS_AT_LEAST_SECONDS)
                self._version, self._until = await self._watch.version_at(revision), until

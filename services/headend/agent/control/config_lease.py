"""Confirms that the config is up to date, which the deletion of a whole archive requires."""

import time
from collections.abc import Callable

from headend.agent.component import Component
from headend.client import Reporter, Watch

_LEASE_INTERVALS = 2
_SHORTEST_LEASE_SECONDS = 3.0


class ConfigLease(Component):
    """Confirms for a few seconds at a time that the agent's config is the current one.

    It takes the cluster's revision from inventory, and asks the renderer for the config's version at that revision. A
    connection to a renderer is not enough, because a renderer lags while Kafka or placement is down.
    """

    def __init__(self, watch: Watch, reporter: Reporter, needed: Callable[[], bool]) -> None:
        self._watch, self._reporter, self._needed = watch, reporter, needed
        self._version, self._until = "", 0.0

    def is_valid(self) -> bool:
        """Return whether the config that the agent holds is the confirmed one, and the lease has not expired."""
        return bool(self._version) and self._version == self._watch.config.version and time.monotonic() < self._until

    async def run(self) -> None:
        """Renew the lease after each report, while it is needed."""
        while True:
            revision = await self._reporter.next_cluster_revision()
            if self._needed():
                # Counted from inventory's response, so that a renderer that answers late proves nothing.
                until = time.monotonic() + max(_LEASE_INTERVALS * self._reporter.interval, _SHORTEST_LEASE_SECONDS)
                self._version, self._until = await self._watch.version_at(revision), until

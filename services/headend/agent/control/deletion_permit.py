"""Says whether the agent may delete recordings."""

import time

from headend.agent.component import Component
from headend.agent.reconcile.deletion_guard import DeletionGuard
from headend.client import Reporter, Watch


class DeletionPermit(Component):
    """Gives a `DeletionGuard`, which holds the rule, the time and the state of the connections."""

    def __init__(self, watch: Watch, reporter: Reporter) -> None:
        self._watch, self._reporter = watch, reporter
        self._guard = DeletionGuard(time.monotonic())

    def may_delete(self) -> bool:
        return self._guard.allows_deletion(
            time.monotonic(),
            connected=not (self._watch.problem or self._reporter.problem),
            duplicate=self._reporter.duplicate,
            report_interval=self._reporter.interval,
        )

    def in_touch(self) -> bool:
        """Return whether the agent would have heard of a new hold. Any thread may ask."""
        return self._guard.in_touch

    def check(self) -> None:
        self.may_delete()  # so that the guard does not take a slow scan of the disks for a pause of the agent

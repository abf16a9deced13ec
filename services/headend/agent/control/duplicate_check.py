"""Keeps two agents that were started under one name from both running its streams."""

import logging

from headend.agent.component import Component
from headend.agent.control.desired_config import DesiredConfig
from headend.client import Reporter, Watch

log = logging.getLogger(__name__)


class DuplicateCheck(Component):
    """Suspends the config while inventory says that another agent holds this name, since the config is that agent's."""

    def __init__(self, watch: Watch, reporter: Reporter, desired: DesiredConfig) -> None:
        self._watch, self._reporter, self._desired = watch, reporter, desired

    def check(self) -> None:
        if self._desired.suspended == self._reporter.duplicate:
            return
        if self._reporter.duplicate:
            log.error(
                "another agent already runs as %s, so this one runs and deletes nothing: stop one, or change --name",
                self._reporter.streamer,
            )
            self._desired.suspend()
        else:
            log.info("the other agent is gone, and this one now runs as %s", self._reporter.streamer)
            self._desired.resume(self._watch.config)

"""Logs what goes wrong between the agent and the control plane."""

import logging
from pathlib import Path

from headend.agent.component import Component
from headend.client import Reporter, Watch

log = logging.getLogger(__name__)

_MAX_LOGGED = 100  # in one outage


class ProblemLog(Component):
    """Logs each distinct problem of an outage once.

    The client logs only how an outage began, and the server that answers later may be of another cluster.
    """

    def __init__(self, watch: Watch, reporter: Reporter, config_file: Path) -> None:
        self._watch, self._reporter, self._config_file = watch, reporter, config_file
        self._logged = {watch.problem, reporter.problem}

    def check(self) -> None:
        watch, reporter = self._watch, self._reporter
        if not (watch.problem or reporter.problem):
            self._logged.clear()
        # Inventory comes first: another cluster's renderer does not answer at all while its revision is behind.
        if reporter.wrong_cluster or watch.wrong_cluster:
            if self._is_new(problem := reporter.problem if reporter.wrong_cluster else watch.problem):
                advice = f"Check --server or, to join that cluster, stop the agent and remove {self._config_file}"
                log.error("the server is of another cluster, so the config stays as it is (%s). %s", problem, advice)
            return
        if self._is_new(watch.problem):
            log.warning("the config may be out of date: %s", watch.problem)
        if self._is_new(reporter.problem):
            log.warning("reports do not arrive: %s", reporter.problem)

    def _is_new(self, problem: str) -> bool:
        """Return whether to log `problem`, and if so count it as logged."""
        if not problem or problem in self._logged or len(self._logged) >= _MAX_LOGGED:
            return False
        self._logged.add(problem)
        return True

"""Whether an agent may delete yet.

A config from before a restart or a pause may hold a retention that has since been raised, and the one from the
renderer may be meant for another machine of the same name.
"""

# Inventory takes up to two and a half report intervals to tell a second agent from a restarted one.
PROBATION_INTERVALS = 3
SHORTEST_PROBATION_SECONDS = 5.0  # however short the interval, a call may be slow
PATIENCE_SECONDS = 600.0  # after this the control plane counts as down, and the disks must not fill
PAUSE_SECONDS = 30.0


class DeletionGuard:
    def __init__(self, now: float) -> None:
        self._due, self._asked = now + PATIENCE_SECONDS, now
        self._heard_since: float | None = None

    def granted(self, now: float, *, heard: bool, duplicate: bool, report_interval: float) -> bool:
        """`heard` is whether a renderer is followed and inventory takes the reports.

        Ask every few seconds: a longer silence means that the agent was paused, and its connections may be dead.
        """
        if now - self._asked > PAUSE_SECONDS:
            self._due, self._heard_since = now + PATIENCE_SECONDS, None
        self._asked = now
        if not heard or duplicate:
            self._heard_since = None
        elif self._heard_since is None:
            self._heard_since = now
        elif now - self._heard_since >= max(PROBATION_INTERVALS * report_interval, SHORTEST_PROBATION_SECONDS):
            self._due = now
        return not duplicate and now >= self._due

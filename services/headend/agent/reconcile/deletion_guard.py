"""Decides whether an agent may delete recordings yet."""

# Inventory takes up to two and a half report intervals to tell a second agent from a restarted one.
DUPLICATE_CHECK_INTERVALS = 3
SHORTEST_DUPLICATE_CHECK_SECONDS = 5.0  # however short the interval, a call may be slow
OUTAGE_SECONDS = 600.0  # after this the control plane counts as down, and the disks must not fill
PAUSE_SECONDS = 30.0


class DeletionGuard:
    """Forbids deletion after a start or a pause, until the config can be trusted.

    A config from before may hold a retention that has since been raised, and the renderer's may be meant for another
    machine of the same name. So deletion waits until the agent has been connected for long enough to be detected as a
    duplicate, or until `OUTAGE_SECONDS` have passed. A duplicate never deletes.
    """

    def __init__(self, now: float) -> None:
        self._due, self._asked = now + OUTAGE_SECONDS, now
        self._connected_since: float | None = None
        self.in_touch = False  # connected for long enough to have heard of any new hold, as of the last call

    def allows_deletion(self, now: float, *, connected: bool, duplicate: bool, report_interval: float) -> bool:
        """Return whether to delete. `connected` means that a renderer is followed and inventory takes the reports.

        Call it every few seconds: a longer gap means that the agent was paused, and its connections may be dead.
        """
        if now - self._asked > PAUSE_SECONDS:
            self._due, self._connected_since = now + OUTAGE_SECONDS, None
        self._asked = now
        check_seconds = max(DUPLICATE_CHECK_INTERVALS * report_interval, SHORTEST_DUPLICATE_CHECK_SECONDS)
        self.in_touch = False
        if not connected or duplicate:
            self._connected_since = None
        elif self._connected_since is None:
            self._connected_since = now
        elif now - self._connected_since >= check_seconds:
            self._due, self.in_touch = now, True
        return not duplicate and now >= self._due

"""Decides from silence which streamers have lost signal or are offline. Pure: time is an argument.

    online       -> signal_lost   silent for `signal_lost_after`
    signal_lost  -> offline       silent for `offline_after`
    any          -> online        a report

Silence counts only while inventory could have heard a report and acted on it. Reports queue unseen in front of a busy
process, so inventory takes itself for overloaded when it is busy and much of the online fleet is overdue at once.

A slow database keeps back the heartbeats that other replicas heard, until their next sweep. So a sweep that it made
late counts as one report interval, however long it took: failover is slower then, but it comes.
"""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from headend.model.streamer import Connection

# The brake is for a silence that is likelier to be our own network's fault than theirs. Half the fleet, which may be
# one site of two, does not set it off, and neither does a pair of machines.
BRAKE_SHARE = 0.6
BRAKE_LEAST = 3
# A few overdue streamers among punctual ones prove that we hear, however busy we are.
OVERLOAD_SHARE = 0.1
OVERLOAD_LEAST = 3


@dataclass(frozen=True, slots=True)
class Timeouts:
    """The lengths of silence after which a streamer's connection changes, in seconds from its last report."""

    signal_lost_after: float = 6
    offline_after: float = 20
    mass_offline_after: float = 300

    @property
    def report_interval(self) -> float:
        return self.signal_lost_after / 3

    @property
    def overdue_after(self) -> float:
        return 1.5 * self.report_interval

    @property
    def longest_overload_grace(self) -> float:
        """How much silence our own overload may discount. Without a bound, load would delay failover for ever."""
        return 3 * self.offline_after

    @property
    def sweep_interval(self) -> float:
        return min(0.5, self.signal_lost_after / 8)


class LastReport(NamedTuple):
    """When a streamer last reported, and its stored connection state."""

    name: str
    connection: Connection
    report_time: float
    approved: bool


class Liveness:
    """Decides connection states, and remembers between sweeps when inventory itself could not listen or act.

    `braking` is true while most of the fleet is silent at once. Those streamers then stay at signal lost until
    `mass_offline_after`, because the fault is more likely in inventory's own network.
    """

    def __init__(self, timeouts: Timeouts) -> None:
        self.braking = False
        self._timeouts = timeouts
        self._swept = -math.inf
        self._listening_since = -math.inf
        self._acting_since = -math.inf
        self._released = -math.inf
        self._overloaded = -math.inf
        # The spans that do not count as silence. After this many, even the longest time-out has run out.
        longest = max(timeouts.mass_offline_after, timeouts.offline_after)
        self._stalls: deque[tuple[float, float]] = deque(maxlen=math.ceil(longest / timeouts.report_interval) + 1)

    def note_missed_reports(self) -> None:
        """Note that reports were refused or lost, so that silence counts afresh from the next sweep."""
        self._swept = -math.inf

    def sweep(
        self,
        last_reports: Collection[LastReport],
        now: float,
        *,
        punctual: int = 0,
        can_act: bool = True,
        busy: bool = False,
        waited: float = 0,
    ) -> dict[str, Connection]:
        """The connections that change.

        Approved streamers that are online and not overdue may be left out of `last_reports`, and counted in `punctual`.
        `can_act` is false while the event log is down. `busy` says that we worked hard since the last sweep, and
        `waited` for how many seconds of that time we were running and taking reports, but waiting for the database.
        """
        timeouts, gap = self._timeouts, now - self._swept
        present = [last for last in last_reports if last.connection is not Connection.OFFLINE]
        late = gap > timeouts.signal_lost_after / 2
        if busy and 0 <= gap < math.inf:
            if late or self._many_are_overdue(present, punctual, now):
                self._overloaded = now
        elif late and gap - waited <= timeouts.signal_lost_after / 2:
            self._stalls.append((self._swept + timeouts.report_interval, now))
        elif late or gap < 0:
            # We were paused, starved or cut off, or the clock was set.
            self._listening_since = self._acting_since = now
            self._overloaded = -math.inf
            self._stalls.clear()
        if not can_act:
            self._acting_since = now
        self._swept = now

        silent = [last for last in present if self._is_silent(last, now)]
        missing = sum(last.approved for last in silent)
        fleet = punctual + sum(last.approved for last in present)
        self.braking = missing >= BRAKE_LEAST and missing > BRAKE_SHARE * fleet
        if self.braking:
            # A fleet comes back machine by machine, so the last ones get a full time-out once the brake is off.
            self._released = now

        changes = {}
        for last in silent:
            heard = max(self._silent_since(last), self._acting_since)
            silence = self._silence(heard if self.braking else max(heard, self._released), now)
            held = self.braking and silence < timeouts.mass_offline_after
            if not held and silence >= timeouts.offline_after:
                changes[last.name] = Connection.OFFLINE
            elif last.connection is Connection.ONLINE:
                changes[last.name] = Connection.SIGNAL_LOST
        return changes

    def _many_are_overdue(self, present: Collection[LastReport], punctual: int, now: float) -> bool:
        online = [last for last in present if last.approved and last.connection is Connection.ONLINE]
        overdue = sum(now - last.report_time > self._timeouts.overdue_after for last in online)
        return overdue >= OVERLOAD_LEAST and overdue > OVERLOAD_SHARE * (punctual + len(online))

    def _silent_since(self, last: LastReport) -> float:
        """Return the time from which the streamer's silence counts, which our own overload moves later."""
        return max(last.report_time, min(self._overloaded, last.report_time + self._timeouts.longest_overload_grace))

    def _is_silent(self, last: LastReport, now: float) -> bool:
        # Overload undoes no change of state, so it cannot release the brake.
        heard = self._silent_since(last) if last.connection is Connection.ONLINE else last.report_time
        return self._silence(max(heard, self._listening_since), now) >= self._timeouts.signal_lost_after

    def _silence(self, since: float, now: float) -> float:
        """Return the seconds between the two times, without those lost to a slow database."""
        return now - since - sum(end - max(start, since) for start, end in self._stalls if end > since)

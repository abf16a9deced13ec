"""Decides from silence which streamers have lost signal or are offline. Pure: time is an argument.

    online       -> signal_lost   silent for `signal_lost_after`
    signal_lost  -> offline       silent for `offline_after`
    any          -> online        a report

Silence counts only while inventory could have heard a report and acted on it.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from headend.model.streamer import Connection

# The brake is for a silence that is likelier to be our own network's fault than theirs. Half the fleet, which may be
# one site of two, does not set it off, and neither does a pair of machines.
BRAKE_SHARE = 0.6
BRAKE_LEAST = 3


@dataclass(frozen=True, slots=True)
class Timeouts:
    """In seconds, counted from the last report."""

    signal_lost_after: float = 6
    offline_after: float = 20
    mass_offline_after: float = 300

    @property
    def report_interval(self) -> float:
        return self.signal_lost_after / 3

    @property
    def sweep_interval(self) -> float:
        return min(0.5, self.signal_lost_after / 8)


class Pulse(NamedTuple):
    name: str
    connection: Connection
    report_time: float
    approved: bool


class Liveness:
    def __init__(self, timeouts: Timeouts) -> None:
        self.braking = False
        self._timeouts = timeouts
        self._swept = -math.inf
        self._listening_since = -math.inf
        self._acting_since = -math.inf
        self._released = -math.inf

    def deaf(self) -> None:
        """Reports were refused or lost since the last sweep."""
        self._swept = -math.inf

    def sweep(self, pulses: Collection[Pulse], now: float, *, can_act: bool = True) -> dict[str, Connection]:
        """The connections that change. `can_act` is false while the event log is down."""
        timeouts = self._timeouts
        # A late sweep means that we were paused, starved or cut off, or that the clock was set.
        if not 0 <= now - self._swept <= timeouts.signal_lost_after / 2:
            self._listening_since = self._acting_since = now
        if not can_act:
            self._acting_since = now
        self._swept = now

        present = [pulse for pulse in pulses if pulse.connection is not Connection.OFFLINE]
        silent = [p for p in present if now - max(p.report_time, self._listening_since) >= timeouts.signal_lost_after]
        missing = sum(pulse.approved for pulse in silent)
        self.braking = missing >= BRAKE_LEAST and missing > BRAKE_SHARE * sum(pulse.approved for pulse in present)
        if self.braking:
            # A fleet comes back machine by machine, so the last ones get a full time-out once the brake is off.
            self._released = now

        changes = {}
        for pulse in silent:
            heard = max(pulse.report_time, self._acting_since)
            held = self.braking and now - heard < max(timeouts.mass_offline_after, timeouts.offline_after)
            since = heard if self.braking else max(heard, self._released)
            if not held and now - since >= timeouts.offline_after:
                changes[pulse.name] = Connection.OFFLINE
            elif pulse.connection is Connection.ONLINE:
                changes[pulse.name] = Connection.SIGNAL_LOST
        return changes

"""Waits for machines that come online together, or the first would take every waiting stream and keep it.

An arrival opens a window, which later arrivals do not extend. In it, placement expects the offline machines that
would compete with the arrival, and that were last heard of lately or at about the same time as it was.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping, Set
from math import inf, nextafter
from typing import NamedTuple

from headend.model.streamer import Connection, Kind
from headend.placement.scheduler.inputs import Machine

TOGETHER_SECONDS = 600.0


class _Absence(NamedTuple):
    """An offline machine. The order of the fields sorts together those that one arrival makes expected."""

    namespace: str
    kind: Kind
    heard: float
    name: str


class StartupDelay:
    """Tracks which offline machines are expected to come online soon, and until when to wait for them.

    An arrival visits only the machines that it makes expected, since a whole fleet may arrive one by one.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._opened = self.until = 0.0
        self._absent: dict[str, _Absence] = {}
        # Each absent machine is in one of these two.
        self._expected: dict[str, set[str]] = {}  # by namespace
        self._unexpected: list[_Absence] = []  # sorted
        self._arrived: set[str] = set()

    def notice(
        self, names: Iterable[str], before: Mapping[str, Machine | None], machines: Mapping[str, Machine], now: float
    ) -> None:
        """Take in the machines that have just changed, and open a window if one of them came online.

        `before` holds the state at the last plan of all machines that have changed since.
        """
        is_open = self._opened <= now < self.until
        if self._expected and not is_open:
            self._expected, self._unexpected = {}, sorted(self._absent.values())
        last_heard: set[tuple[str, Kind, float]] = set()
        for name in names:
            earlier, machine = before[name], machines.get(name)
            self._update(name, machine)
            if machine and name not in self._arrived and self._has_arrived(earlier, machine, now):
                self._arrived.add(name)
                heard = _last_heard(earlier) if earlier else machine.create_time or 0.0
                last_heard.update((*_pool_of(machine), time) for time in (heard, now))
        if last_heard and not is_open:
            self._opened, self.until = now, now + self._seconds
        for absence in [absence for heard_of in last_heard for absence in self._take_around(*heard_of)]:
            if _is_present(before.get(absence.name)):  # it has only just gone
                insort(self._unexpected, absence)
            else:
                self._expected.setdefault(absence.namespace, set()).add(absence.name)

    def namespaces(self, now: float) -> Set[str]:
        """Return the namespaces in which more machines are still expected."""
        return {namespace for namespace, names in self._expected.items() if names and self._opened <= now < self.until}

    def planned(self) -> None:
        """Note that a plan has taken in the arrivals so far."""
        self._arrived.clear()

    def _update(self, name: str, machine: Machine | None) -> None:
        expected = False
        if old := self._absent.pop(name, None):
            if expected := name in self._expected.get(old.namespace, ()):
                self._expected[old.namespace].remove(name)
            else:
                del self._unexpected[bisect_left(self._unexpected, old)]
        if machine and _is_absent(machine):
            new = self._absent[name] = _Absence(*_pool_of(machine), _last_heard(machine), name)
            if expected:
                self._expected.setdefault(new.namespace, set()).add(name)
            else:
                insort(self._unexpected, new)

    def _take_around(self, namespace: str, kind: Kind, time: float) -> list[_Absence]:
        """Remove and return the unexpected machines of this pool that were last heard near `time`."""
        start = bisect_left(self._unexpected, (namespace, kind, time - TOGETHER_SECONDS))
        end = bisect_left(self._unexpected, (namespace, kind, nextafter(time + TOGETHER_SECONDS, inf)))
        taken, self._unexpected[start:end] = self._unexpected[start:end], []
        return taken

    def _has_arrived(self, earlier: Machine | None, machine: Machine, now: float) -> bool:
        if not _is_present(machine) or machine.status.connection is not Connection.ONLINE:
            return False
        if earlier is None:
            # After a restart every machine looks new, and only the time of its report tells otherwise.
            return machine.report_time is not None and now - machine.report_time < self._seconds
        return not _is_present(earlier)


def _takes_work(machine: Machine) -> bool:
    streamer = machine.streamer
    return streamer.approved and not (streamer.cordoned or streamer.draining) and streamer.kind is not Kind.EDGE


def _is_absent(machine: Machine) -> bool:
    return _takes_work(machine) and machine.status.connection is Connection.OFFLINE


def _is_present(machine: Machine | None) -> bool:
    if machine is None or machine.streamer.kind is Kind.EDGE:
        return False
    return machine.streamer.approved and machine.status.connection is not Connection.OFFLINE


def _pool_of(machine: Machine) -> tuple[str, Kind]:
    """Return the key that is equal for machines that compete for the same roles."""
    return machine.streamer.namespace, machine.streamer.kind


def _last_heard(machine: Machine) -> float:
    return machine.report_time or machine.create_time or 0.0

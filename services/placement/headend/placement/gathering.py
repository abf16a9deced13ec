"""Waits for machines that come online together, or the first would take every waiting stream and keep it.

An arrival opens a window, which later arrivals do not extend. In it, placement expects the offline machines that
would compete with the arrival, and that were last heard of lately or at about the same time as it was.
"""

from collections.abc import Mapping, Set

from headend.model.streamer import Connection, Kind
from headend.placement.inputs import Machine

TOGETHER_SECONDS = 600.0


class Gathering:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._opened = self.until = 0.0
        self._expected: set[str] = set()
        self._arrived: set[str] = set()

    def notice(self, before: Mapping[str, Machine | None], machines: Mapping[str, Machine], now: float) -> None:
        """`before` holds the earlier state of the machines that changed. Telling of one twice does no harm."""
        if not self._opened <= now < self.until:
            self._expected.clear()
        last_heard: dict[tuple[str, Kind], set[float]] = {}
        for name, earlier in before.items():
            machine = machines.get(name)
            if machine and name not in self._arrived and self._has_arrived(earlier, machine, now):
                self._arrived.add(name)
                heard = _last_heard(earlier) if earlier else machine.create_time or 0.0
                last_heard.setdefault(_rivalry(machine), {now}).add(heard)
            if not (machine and _is_absent(machine)):
                self._expected.discard(name)
        if not last_heard:
            return
        if not self._opened <= now < self.until:
            self._opened, self.until = now, now + self._seconds
        for name, machine in machines.items():
            if _is_absent(machine) and not _is_present(before.get(name)):
                heard = _last_heard(machine)
                if any(abs(heard - time) <= TOGETHER_SECONDS for time in last_heard.get(_rivalry(machine), ())):
                    self._expected.add(name)

    def namespaces(self, machines: Mapping[str, Machine], now: float) -> Set[str]:
        """Where more machines are still expected."""
        if not self._opened <= now < self.until:
            return frozenset()
        return {machines[name].streamer.namespace for name in self._expected}

    def planned(self) -> None:
        self._arrived.clear()

    def _has_arrived(self, earlier: Machine | None, machine: Machine, now: float) -> bool:
        if not _is_present(machine) or machine.status.connection is not Connection.ONLINE:
            return False
        if earlier is None:
            # After a restart every machine looks new, and only the time of its report tells otherwise.
            return machine.report_time is not None and now - machine.report_time < self._seconds
        return not _is_present(earlier)


def _takes_work(machine: Machine) -> bool:
    streamer = machine.streamer
    return streamer.approved and not streamer.cordoned and streamer.kind is not Kind.EDGE


def _is_absent(machine: Machine) -> bool:
    return _takes_work(machine) and machine.status.connection is Connection.OFFLINE


def _is_present(machine: Machine | None) -> bool:
    if machine is None or machine.streamer.kind is Kind.EDGE:
        return False
    return machine.streamer.approved and machine.status.connection is not Connection.OFFLINE


def _rivalry(machine: Machine) -> tuple[str, Kind]:
    return machine.streamer.namespace, machine.streamer.kind


def _last_heard(machine: Machine) -> float:
    return machine.report_time or machine.create_time or 0.0

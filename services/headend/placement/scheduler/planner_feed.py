"""Keeps the planner's picture of the cluster in step with inventory's records."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner import Planner
from headend.placement.planner.plan_changes import PlanChanges
from headend.placement.recovery.quarantine import Quarantine
from headend.placement.scheduler.inputs import Edits, Inputs, Machine
from headend.placement.scheduler.layout_store import LayoutStore
from headend.placement.scheduler.layouts import assignments_in, counted_roles_at
from headend.placement.scheduler.measurements import Measurements


class PlannerFeed:
    """Builds the planner and passes it each edit, with measurements added and unreadable records held back."""

    def __init__(self, inputs: Inputs, measurements: Measurements) -> None:
        self.planner = Planner(())
        self.quarantine = Quarantine(inputs)
        self.started = False
        self._inputs = inputs
        self._measurements = measurements
        self._measuring: set[str] = set()  # the machines that report figures of some stream
        # For a machine that reports a load and not what it runs: its measurement, and the counted roles it held then.
        self._measured_roles: dict[str, tuple[object, Mapping[str, Role]]] = {}

    def needs_start(self) -> bool:
        """Whether a new planner must be built: there is none yet, or the set of unreadable records has changed."""
        return not (self.started and self.quarantine.is_current(self._inputs))

    def reset(self) -> None:
        """Forget the planner and all measurements, because the input is of another cluster."""
        self.started, self._measured_roles = False, {}
        for name in self._measurements.names():
            self._measurements.forget(name)

    def start(self, store: LayoutStore) -> Edits:
        """Build a planner from the layouts, and return the whole cluster as the edits to pass to `put`."""
        inputs, layouts, replayed = self._inputs, store.current, store.take_replayed()
        self.started, self.quarantine, self._measuring = True, Quarantine(inputs), set()
        if replayed is None or self.quarantine.streams or self.quarantine.machines:
            self.planner = Planner(self.quarantine.filter(assignments_in(layouts)))
        else:
            self.planner = Planner(replayed)
        for streamer, status in self.quarantine.placeholders(inputs):
            self.planner.put_streamer(streamer, status)
        self.recall_measured_roles(layouts)
        streams = dict.fromkeys(chain(inputs.streams, layouts, self._measurements.names()))
        for name in self.quarantine.streams:
            streams.pop(name, None)
        return Edits(streams, dict.fromkeys(inputs.machines))

    def follow(self, edits: Edits, store: LayoutStore, changed: Iterable[str]) -> None:
        """Give the planner the edits and the `changed` layouts. Nothing is decided, and nothing measured."""
        inputs, layouts = self._inputs, store.current
        if self.needs_start():
            edits, changed = self.start(store), ()
        for name in edits.machines:
            self._put_machine(name)
        for name in edits.streams:
            if stream := inputs.streams.get(name):
                self.planner.put_stream(self._measurements.applied_to(stream))
            else:
                self.planner.remove_stream(name)
        roles: dict[str, dict[str, Role]] = {name: {} for name in changed}
        for name, streamer, role in assignments_in({name: layouts[name] for name in roles if name in layouts}):
            roles[name][streamer] = role
        self.planner.follow(roles)

    def take_over(self, edits: Edits, layouts: Mapping[str, bytes]) -> Edits:
        """After `follow`, return the edits to pass to `put`: those of `start`, less the streams that need nothing.

        Before `put`, call `recall_measured_roles` or `start`.
        """
        inputs = self._inputs
        self._measured_roles = {}
        gone = [name for name in chain(layouts, self._measurements.names()) if name not in inputs.streams]
        streams = dict.fromkeys([*gone, *inputs.renamed]) | edits.streams
        return Edits(streams, dict.fromkeys(inputs.machines) | edits.machines)

    def put(self, edits: Edits) -> list[str]:
        """Give the planner the edited streams and streamers, and return the names of the streams that are gone."""
        streams, planner = self._inputs.streams, self.planner
        remeasured, removed = [], []
        for name in edits.machines:
            if machine := self._put_machine(name):
                remeasured += [
                    stream for stream in {**machine.bitrates, **machine.processing} if self._measure(stream, name)
                ]
        measured = self._measurements.applied_to if self._measurements else None
        for name in chain(edits.streams, remeasured):
            if stream := streams.get(name):
                planner.put_stream(measured(stream) if measured else stream)
            else:
                planner.remove_stream(name)
                self._measurements.forget(name)
                removed.append(name)
        return removed

    def remeasure(self, changes: PlanChanges) -> bool:
        """Give the planner the figures that the new ingests in `changes` have already reported. True if any is new."""
        if not self._measuring:
            return False
        remeasured = [stream for stream, streamer in changes.new_ingests() if self._measure(stream, streamer)]
        for name in remeasured:
            self.planner.put_stream(self._measurements.applied_to(self._inputs.streams[name]))
        return bool(remeasured)

    def _put_machine(self, name: str) -> Machine | None:
        """Give the planner the machine as it is now, and return it unless it is gone."""
        machine = self._inputs.machines.get(name)
        (self._measuring.add if machine and (machine.bitrates or machine.processing) else self._measuring.discard)(name)
        if machine:
            status, running = self.quarantine.masked(machine.status), self._running(name, machine)
            if running is not status.running:
                status = replace(status, running=running)
            self.planner.put_streamer(machine.streamer, status)
        else:
            self.planner.remove_streamer(name)
            self._measured_roles.pop(name, None)
        return machine

    def recall_measured_roles(self, layouts: Mapping[str, bytes]) -> None:
        """Find in the layouts what each machine held at its last measurement, if it does not say and is not known."""
        machines = self._inputs.machines
        times = {
            name: machine.report_time or math.inf
            for name, machine in machines.items()
            if machine.status.running is None and name not in self._measured_roles
        }
        for name, roles in counted_roles_at(layouts, times).items():
            self._measured_roles[name] = _measurement_of(machines[name]), roles

    def _running(self, name: str, machine: Machine) -> Mapping[str, Role]:
        """Return the roles that the machine's measured load includes.

        If the machine does not list them, they are the ones that it held when the measurement was first seen. A role
        that came or went later must not count as part of it when the same record is read again.
        """
        if machine.status.running is not None:
            self._measured_roles.pop(name, None)
            running, renamed = machine.status.running, self._inputs.renamed
            # Until the machine has heard of a rename, its load includes the stream under the old name.
            behind = [old for old in running.keys() & renamed.keys() if running[old] in COUNTED_ROLES]
            if not behind:
                return running
            return {old: role for old, role in running.items() if old not in behind} | {
                renamed[old]: running[old] for old in behind
            }
        measurement = _measurement_of(machine)
        if name not in self._measured_roles or self._measured_roles[name][0] != measurement:
            counted = {stream: role for stream, role in self.planner.roles_on(name).items() if role in COUNTED_ROLES}
            self._measured_roles[name] = measurement, counted
        return self._measured_roles[name][1]

    def _measure(self, stream: str, streamer: str) -> bool:
        """Store the figures that the streamer reports, if it is the stream's ingest. True if any changed."""
        machine = self._inputs.machines.get(streamer)
        if machine is None or (stream not in machine.bitrates and stream not in machine.processing):
            return False
        if stream not in self._inputs.streams:
            return False
        figures = machine.bitrates.get(stream), machine.processing.get(stream)
        if not self._measurements.differ(stream, *figures):
            return False
        if self.planner.layout_of(stream).get(streamer) is not Role.INGEST:
            return False
        self._measurements.note(stream, *figures)
        return True


def _measurement_of(machine: Machine) -> object:
    """Return a value that is equal for two records of a machine only if they hold the same measurement."""
    return machine.report_time, machine.status.cpu_percent, machine.status.network_kbps

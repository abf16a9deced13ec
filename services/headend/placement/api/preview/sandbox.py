"""A second planner that starts where the leading one stands, and on which anything may be tried."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

from headend.model.layout import Change
from headend.model.stream import Stream
from headend.model.streamer import Connection
from headend.placement.api.view import View
from headend.placement.planner import Planner
from headend.placement.planner.steps.move_limit import MoveLimit
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.layouts import assignments_in


class PlannerSandbox:
    """A copy of the planner's inputs, from which a second planner is built.

    Create it under `view.read_lock`, which takes a moment. Its methods are slow, need no lock, and belong on a thread.
    """

    def __init__(self, view: View) -> None:
        state = view.planner.state
        self.revision = view.revision
        self.pending_streamers = view.scheduler.pending_streamers.names()
        self._streams = list(state.streams.values())  # a change of settings makes a new one
        self._streamers = [(each.settings, each.status, each.running) for each in state.streamers.values()]
        self.renamed = dict(view.scheduler.renamed)
        self._layouts = dict(view.layouts)
        self.draining = {settings.name for settings, _, _ in self._streamers if settings.draining}
        self._backoff = view.scheduler.backoff.copy()
        self.has_holds = self._backoff.next_release() is not None
        self._overdue = view.scheduler.moves.overdue()
        self._measurements = view.scheduler.measurements.copy()
        self._pinned, self._exempt, self._flapping = set(state.pinned), set(state.relief_exempt), set(state.flapping)

    @cached_property
    def streams(self) -> dict[str, Stream]:
        return {stream.name: stream.settings for stream in self._streams}

    @cached_property
    def machines(self) -> dict[str, Machine]:
        return {each.name: Machine(each, replace(status, running=running)) for each, status, running in self._streamers}

    def start(self) -> Planner:
        """Build a planner in the state of the real one, with its drains paused."""
        planner = Planner(assignments_in(self._layouts))
        for machine in self.machines.values():
            planner.put_streamer(machine.streamer, machine.status)
        for stream in self.streams.values():
            planner.put_stream(stream)
        holds = (
            (planner.pin, self._pinned),
            (planner.exempt_from_relief, self._exempt),
            (planner.mark_flapping, self._flapping),
        )
        for hold, names in holds:
            for name in names:
                hold(name, True)
        planner.limit_moves(MoveLimit(0, set()))
        planner.plan()
        return planner

    def apply(
        self, planner: Planner, streams: Mapping[str, Stream], machines: Mapping[str, Machine], lost: Iterable[str]
    ) -> list[Change]:
        """Return what a started planner changes for this cluster, with every drain taken as far as it goes."""
        for name in self.streams.keys() - streams.keys():
            planner.remove_stream(name)
        for name, stream in streams.items():
            if stream is not self.streams.get(name):
                planner.put_stream(self._measurements.applied_to(stream))
        for name in self.machines.keys() - machines.keys():
            planner.remove_streamer(name)
        for machine in machines.values():
            planner.put_streamer(machine.streamer, machine.status)
        for machine in map(machines.__getitem__, lost):
            planner.put_streamer(machine.streamer, replace(machine.status, connection=Connection.OFFLINE))
        planner.limit_moves(None)
        changes = planner.plan()
        for move in self._overdue:
            changes += planner.reassign_failed(move)
        return changes

    def end_holds(self, planner: Planner) -> Iterator[tuple[float, list[Change]]]:
        """End the holds on relief in their order, and yield each time with what the planner then changes."""
        backoff = self._backoff.copy()
        while (time := backoff.next_release()) is not None:
            backoff.apply_holds(planner, time)
            yield time, planner.plan()

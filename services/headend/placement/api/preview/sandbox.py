"""Planners that start where the leading one stands, and on which a change may be tried."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from headend.model.layout import Change
from headend.model.stream import Stream
from headend.model.streamer import Connection
from headend.placement.api.preview.proposal import Proposal
from headend.placement.api.view import View
from headend.placement.planner import Planner
from headend.placement.planner.state.overlay import TooLargeError
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.move_limit import MoveLimit
from headend.placement.planner.trial import Trial
from headend.placement.scheduler.inputs import Machine
from headend.placement.scheduler.layouts import assignments_in


class Sandbox(ABC):
    """Plans proposals as the scheduler would. Create it under `view.read_lock`."""

    real_state: State | None = None  # if it stays as it is while the sandbox is in use

    def __init__(self, view: View) -> None:
        self.revision = view.revision
        self.renamed = view.scheduler.renamed
        self.draining = set(view.planner.state.fleet.draining)
        self._backoff = view.scheduler.backoff.copy()
        self.has_holds = self._backoff.next_release() is not None
        self._overdue = view.scheduler.moves.overdue()
        self._measurements = view.scheduler.measurements

    @abstractmethod
    def start(self) -> Planner:
        """Return a new planner in the state of the real one, with its drains paused."""

    def apply(self, planner: Planner, proposal: Proposal) -> list[Change]:
        """Return what a started planner changes for a proposal, with every drain taken as far as it goes."""
        for name, stream in proposal.streams.items():
            if stream is None:
                planner.remove_stream(name)
            else:
                planner.put_stream(self._measurements.applied_to(stream))
        for name, machine in proposal.machines.items():
            if machine is None:
                planner.remove_streamer(name)
            else:
                planner.put_streamer(machine.streamer, machine.status)
        for machine in proposal.lost:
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


class TrialSandbox(Sandbox):
    """Tries edits of streams on the real planner's state, under the lock. Its methods may raise TooLargeError."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._real, self.real_state = view.planner, view.planner.state

    def start(self) -> Planner:
        planner = Trial(self._real)
        planner.limit_moves(MoveLimit(0, set()))
        if planner.plan():  # the real planner has work left, so its state is not the one to compare with
            raise TooLargeError
        return planner


class CopySandbox(Sandbox):
    """A copy of the planner's inputs, from which a second planner is built, and on which anything may be tried.

    Creating it takes a moment. Its methods are slow, need no lock, and belong on a thread.
    """

    def __init__(self, view: View) -> None:
        super().__init__(view)
        state = view.planner.state
        self.renamed, self._measurements = dict(self.renamed), self._measurements.copy()
        self.pending_streamers = view.scheduler.pending_streamers.names()
        self._streams = list(state.streams.values())  # a change of settings makes a new one
        self._streamers = [(each.settings, each.status, each.running) for each in state.streamers.values()]
        self._layouts, self._stream_edits = dict(view.layouts), view.stream_edits
        self._pinned, self._exempt, self._flapping = set(state.pinned), set(state.relief_exempt), set(state.flapping)

    @cached_property
    def streams(self) -> dict[str, Stream]:
        return {stream.name: stream.settings for stream in self._streams}

    @cached_property
    def machines(self) -> dict[str, Machine]:
        return {each.name: Machine(each, replace(status, running=running)) for each, status, running in self._streamers}

    def reduced(self, proposal: Proposal, most: int) -> Proposal | None:
        return proposal.reduced(self.streams, self.machines, self._measurements.applied_to, most)

    def has_settings_of(self, view: View) -> bool:
        """Tell whether no settings have changed since the copy was made. It needs the lock."""
        streamers = [each.settings for each in view.planner.state.streamers.values()]
        return view.stream_edits == self._stream_edits and streamers == [each[0] for each in self._streamers]

    def start(self) -> Planner:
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

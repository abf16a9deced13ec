"""Tries edits of a few streams without a copy of the whole planner.

A trial is a planner like any other, whose state starts as that of the real one. It copies each stream and streamer when
it first looks at it, so it costs what the real change would, and the real planner stays as it is. That must not plan
while the trial is in use, so a trial gives up with TooLargeError once it has made `MAX_COPIES`.
"""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import Final

from headend.model.layout import Role, UnmetDemand
from headend.placement.planner.planner import Planner
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.layout import DerivedRoles, Layout
from headend.placement.planner.state.overlay import TooLargeError, overlay
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.role_index import RoleIndex
from headend.placement.planner.state.trial_ranking import TrialRanking
from headend.placement.planner.steps.draining import Draining
from headend.placement.planner.steps.preemption import Preempting

MAX_COPIES: Final = 1_000

_COPIES_PER_STREAMER: Final = 5  # since every later search has to pass over it


class Trial(Planner):
    """Plans as `real` would. Put no streamer into it."""

    def __init__(self, real: Planner) -> None:
        super().__init__()
        self._state = self._trial_state = state = _TrialState(real.state)
        self._relief = real._relief.copy_for(state)
        self._draining, self._preempting = Draining(state), Preempting(state)
        state.changed_streamers |= state.fleet.draining

    def unmet(self, streams: Iterable[str] | None = None) -> Iterator[UnmetDemand]:
        if self.waiting():
            self._trial_state.put_copies_in_pools()
        return super().unmet(streams)


class _TrialLayout(Layout):
    """Leaves the real layout's sets of derived roles alone, and so cannot list those of a streamer."""

    def __init__(self, real: Layout) -> None:
        super().__init__()
        self.counted_of, self.counted_on = overlay(real.counted_of, _copy_roles), overlay(real.counted_on, _copy_roles)
        self.derived_of = overlay(real.derived_of)

    def set_derived(self, stream: str, roles: Mapping[str, Role]) -> None:
        self.derived_of.pop(stream, None)
        if roles:
            self.derived_of[stream] = DerivedRoles(frozenset(roles.items()))

    def derived_on(self, streamer: str) -> dict[str, Role]:
        raise TooLargeError


class _TrialState(State):
    """Shares with the real state only what no edit of a stream can change."""

    def __init__(self, real: State) -> None:
        super().__init__(_TrialLayout(real.layout))
        self._real, self._copies = real, 0
        fleet = self.fleet
        self.streams = overlay(real.streams, self._copy_stream)
        vars(fleet).update(vars(real.fleet))
        self.streamers = fleet.streamers = overlay(real.streamers, self._copy_streamer)
        self._streamer_copies: list[StreamerState] = []
        self.ranking = TrialRanking(fleet, real.ranking)
        self.dvr_namespaces, self.edge_namespaces = real.dvr_namespaces, real.edge_namespaces
        self.pinned, self.relief_exempt, self.flapping = set(real.pinned), set(real.relief_exempt), set(real.flapping)
        self.room_before, self.changed_streamers = dict(real.room_before), set(real.changed_streamers)
        self._count(len(real.unmet_remnants))
        self.unmet_remnants = set(real.unmet_remnants)
        if sum(map(len, real.waiting.blocked.values())) > MAX_COPIES:
            raise TooLargeError
        for role, blocked in real.waiting.blocked.items():
            for name in blocked:
                self.waiting.block(self.streams[name], role)

    def put_copies_in_pools(self) -> None:
        """Has the pools show the trial's loads. They are read only to say why a demand is unmet."""
        self.fleet.pools = {node_class: pool.copy() for node_class, pool in self._real.fleet.pools.items()}
        for streamer in self._streamer_copies:
            self.fleet.pools[streamer.node_class][streamer.name] = streamer

    def role_index(self) -> RoleIndex:
        raise TooLargeError  # pre-emption looks at every role

    def _count(self, copies: int) -> None:
        self._copies += copies
        if self._copies > MAX_COPIES:
            raise TooLargeError

    def _copy_stream(self, name: str, real: StreamState) -> StreamState:
        self._count(1)
        stream = copy(real)
        stream.holders = self.layout.counted_of[name]
        return stream

    def _copy_streamer(self, name: str, real: StreamerState) -> StreamerState:
        self._count(_COPIES_PER_STREAMER)
        streamer = copy(real)
        streamer.held = self.layout.counted_on[name]
        self._streamer_copies.append(streamer)
        self.ranking.add(streamer)
        return streamer


def _copy_roles(_: str, roles: dict[str, Role]) -> dict[str, Role]:
    return roles.copy()

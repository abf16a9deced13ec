"""Moves the counted roles off draining streamers. It never stops a stream.

Roles go in one fixed order, and a pause never changes it. So a drain under a move limit ends where one made at once
would.
"""

from collections.abc import Iterable
from typing import NamedTuple

from headend.model.layout import Cause, UnmetDemand
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.queries.unmet import ReasonCounts
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import Constraints, fit_failure, most_constrained_first
from headend.placement.planner.rules.load import Room, StreamerState
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.move_limit import MoveLimit


class Drain(NamedTuple):
    """Reports the progress of one streamer's drain."""

    remaining: int
    stuck: int
    examples: list[UnmetDemand]  # of the stuck roles
    next: str | None  # the stream whose role moves next


class Draining:
    """Moves roles one at a time. It remembers those with no place, and retries them only when that may help."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.move_limit: MoveLimit | None = None
        self.paused = False  # a role has a place, and the move limit holds it back
        # By streamer: the streams still to be tried, with the next one last. None until they are put in order.
        self._untried: dict[str, list[StreamState] | None] = {}
        # By streamer: the constraints that found no place, each with its least cost in kbit/s.
        self._stuck: dict[str, dict[Constraints, int]] = {}

    def has_work(self) -> bool:
        """Tells whether there is a role to try, and the move limit has not paused the drains."""
        return bool(self._untried) and not self.paused

    def restart(self, names: Iterable[str]) -> None:
        """Starts the drains of these streamers afresh, because they or their streams have changed."""
        for name in names:
            streamer = self._state.streamers.get(name)
            self._stuck.pop(name, None)
            if streamer is not None and streamer.settings.draining and streamer.online:
                self._untried[name] = None
            else:
                self._untried.pop(name, None)

    def unblock(self, streamer: StreamerState, had: Room, has: Room) -> None:
        """Retries the stuck drains that this streamer's new room may help."""

        def may_help(name: str, least_kbps: dict[Constraints, int]) -> bool:
            source = self._state.streamers.get(name)
            if source is None or not streamer.held.keys().isdisjoint(source.held.keys()):
                return True  # a promotion needs no room
            return any(
                had.kbps_for(constraints.writes) < has.kbps_for(constraints.writes) >= kbps
                and fit_failure(constraints, streamer.node_class) is None
                for constraints, kbps in least_kbps.items()
            )

        if self._stuck:
            self.restart([name for name, least_kbps in self._stuck.items() if may_help(name, least_kbps)])

    def move_one(self) -> None:
        """Moves the next role that has a place. Call it only when no other step has work."""
        state, name = self._state, min(self._untried)
        source = state.streamers[name]
        if (untried := self._untried[name]) is None:
            untried = self._untried[name] = _in_order(state, source)[::-1]
        while untried:
            stream = untried[-1]
            role = source.held[stream.name]
            if target := state.ranking.winner_or_promotion(stream, role, leaving=name):
                self.paused = not self._begin_move(stream)
                if not self.paused:
                    state.move(untried.pop(), source, target, Cause.DRAIN)
                    state.changed_streamers.discard(name)  # or what is left would be put in order anew after every move
                return
            least_kbps, constraints, kbps = (
                self._stuck.setdefault(name, {}),
                stream.constraints[role],
                stream.cost(role)[0],
            )
            least_kbps[constraints] = min(kbps, least_kbps.get(constraints, kbps))
            untried.pop()
        del self._untried[name]

    def _begin_move(self, stream: StreamState) -> bool:
        """Counts a move against the limit, and tells whether it may begin."""
        if self.move_limit is None:
            return True
        untouched = self._state.layout.before.get(stream.name, stream.holders) == stream.holders
        return self.move_limit.drains and untouched and self.move_limit.begin(stream.name)


def drain_of(state: State, streamer: StreamerState, most_examples: int) -> Drain:
    """Reports a streamer's drain, with the reasons for some of the roles that have no place."""
    stuck, first = [], None
    for stream in _in_order(state, streamer) if streamer.settings.draining else ():
        if state.ranking.winner_or_promotion(stream, streamer.held[stream.name], leaving=streamer.name) is None:
            stuck.append(stream)
        else:
            first = first or stream.name
    counts: dict[Constraints, ReasonCounts] = {}
    examples = []
    for stream in stuck[:most_examples]:
        role = streamer.held[stream.name]
        if (constraints := stream.constraints[role]) not in counts:
            counts[constraints] = ReasonCounts(state.fleet, constraints)
        reasons = counts[constraints].reasons(stream, role)
        examples.append(UnmetDemand(stream.name, role, 1, reasons))
    return Drain(len(streamer.held), len(stuck), examples, first)


def _in_order(state: State, streamer: StreamerState) -> list[StreamState]:
    """Returns the streamer's streams in the order of placing, so that scarce room goes to the same ones."""
    places: dict[Constraints, tuple[object, ...]] = {}

    def place(stream: StreamState) -> tuple[object, ...]:
        role = streamer.held[stream.name]
        if (constraints := stream.constraints[role]) not in places:
            places[constraints] = most_constrained_first(constraints)
        kbps, cpu = stream.cost(role)
        return COUNTED_ROLES.index(role), -stream.settings.priority, places[constraints], -cpu, -kbps, stream.name

    return sorted(map(state.streams.__getitem__, streamer.held), key=place)

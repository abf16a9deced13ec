"""Moves the counted roles off draining streamers. It never stops a stream.

Roles go in one fixed order, and a pause never changes it. So a drain that is paced ends where one made at once would.
"""

from collections.abc import Iterable
from typing import NamedTuple

from headend.model.layout import Cause, UnmetDemand
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.queries.unmet import Tally
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.fit import Constraints, choosiest_first, misfit
from headend.placement.planner.rules.load import Room, StreamerState
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.move_limit import MoveLimit


class Drain(NamedTuple):
    """How far one has come."""

    remaining: int
    stuck: int
    examples: list[UnmetDemand]  # of the stuck roles
    next: str | None  # the stream whose role moves next


class Draining:
    """Remembers what is stuck, so that it is tried again only when that may help."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.pace: MoveLimit | None = None
        self.paused = False  # a role has a place, and waits for its turn
        # By streamer: the streams still to be tried, with the next one last. None until they are put in order.
        self._untried: dict[str, list[StreamState] | None] = {}
        # By streamer: the needs that found no place, each with its least cost in kbit/s.
        self._stuck: dict[str, dict[Constraints, int]] = {}

    def is_due(self) -> bool:
        return bool(self._untried) and not self.paused

    def notice(self, names: Iterable[str]) -> None:
        """These streamers, or streams that they hold, have changed."""
        for name in names:
            streamer = self._state.streamers.get(name)
            self._stuck.pop(name, None)
            if streamer is not None and streamer.settings.draining and streamer.online:
                self._untried[name] = None
            else:
                self._untried.pop(name, None)

    def wake(self, streamer: StreamerState, had: Room, has: Room) -> None:
        """A streamer's room may have grown."""

        def may_help(name: str, needs: dict[Constraints, int]) -> bool:
            source = self._state.streamers.get(name)
            if source is None or not streamer.held.keys().isdisjoint(source.held.keys()):
                return True  # a promotion needs no room
            return any(
                had.kbps_for(need.writes) < has.kbps_for(need.writes) >= kbps and misfit(need, streamer.traits) is None
                for need, kbps in needs.items()
            )

        if self._stuck:
            self.notice([name for name, needs in self._stuck.items() if may_help(name, needs)])

    def move_one(self) -> None:
        """Due only when nothing else is."""
        state, name = self._state, min(self._untried)
        source = state.streamers[name]
        if (untried := self._untried[name]) is None:
            untried = self._untried[name] = _in_order(state, source)[::-1]
        while untried:
            stream = untried[-1]
            role = source.held[stream.name]
            if target := state.ranking.winner_or_backup(stream, role):
                self.paused = not self._take_turn(stream)
                if not self.paused:
                    state.move(untried.pop(), source, target, Cause.DRAIN)
                    state.unsettled.discard(name)  # or what is left would be put in order anew after every move
                return
            needs, need, kbps = self._stuck.setdefault(name, {}), stream.need(role), stream.cost(role)[0]
            needs[need] = min(kbps, needs.get(need, kbps))
            untried.pop()
        del self._untried[name]

    def _take_turn(self, stream: StreamState) -> bool:
        if self.pace is None:
            return True
        untouched = self._state.layout.before.get(stream.name, stream.holders) == stream.holders
        return self.pace.drains and untouched and self.pace.begin(stream.name)


def drain_of(state: State, streamer: StreamerState, most_examples: int) -> Drain:
    stuck, first = [], None
    for stream in _in_order(state, streamer) if streamer.settings.draining else ():
        if state.ranking.winner_or_backup(stream, streamer.held[stream.name]) is None:
            stuck.append(stream)
        else:
            first = first or stream.name
    tallies: dict[Constraints, Tally] = {}
    examples = []
    for stream in stuck[:most_examples]:
        role = streamer.held[stream.name]
        if (need := stream.need(role)) not in tallies:
            tallies[need] = Tally(state.fleet, need)
        reasons = tallies[need].reasons(stream, role)
        examples.append(UnmetDemand(stream.name, role, 1, reasons))
    return Drain(len(streamer.held), len(stuck), examples, first)


def _in_order(state: State, streamer: StreamerState) -> list[StreamState]:
    """As open demands are filled, so that room which is short goes to the same ones."""
    places: dict[Constraints, tuple[object, ...]] = {}

    def place(stream: StreamState) -> tuple[object, ...]:
        role = streamer.held[stream.name]
        if (need := stream.need(role)) not in places:
            places[need] = choosiest_first(need)
        kbps, cpu = stream.cost(role)
        return COUNTED_ROLES.index(role), -stream.settings.priority, places[need], -cpu, -kbps, stream.name

    return sorted(map(state.streams.__getitem__, streamer.held), key=place)

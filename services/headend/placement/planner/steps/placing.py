"""Fills the open demands of one role: higher priority first, then the choosiest need, then the costliest."""

from collections import defaultdict
from heapq import heappush
from math import inf
from operator import attrgetter

from headend.model.layout import Role
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import choosiest_first
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.waiting import Group
from headend.placement.planner.steps.matching import Matching


class Placing:
    """Lives for one run."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._matching = Matching(state)
        # Groups that an ingest was left waiting in.
        self.stranded: set[Group] = set()
        # A heap of the streams that found no ingest and still hold copies: priority and name.
        self.dark: list[tuple[int, str]] = []

    def place(self, role: Role) -> None:
        waiting = self._state.waiting
        fresh: defaultdict[Group, list[StreamState]] = defaultdict(list)
        for stream in waiting.fresh[role].values():
            fresh[stream.settings.priority, stream.need(role)].append(stream)
        woken = waiting.woken[role]
        waiting.fresh[role], waiting.woken[role] = {}, {}
        self._matching.hope_again()
        for group in sorted(fresh.keys() | woken.keys(), key=lambda group: (-group[0], choosiest_first(group[1]))):
            if group in woken:
                self._retry(role, group, woken[group])
            for stream in _costliest_first(fresh.get(group, []), role):
                self._fill(stream, role)

    def _retry(self, role: Role, group: Group, floor_kbps: float) -> None:
        """Go down a group's parked demands, skipping all that are too costly for the room that is left."""
        state, need = self._state, group[1]
        start = (-inf, "")
        while stream := state.waiting.next_parked(role, group, start):
            kbps = stream.cost(role)[0]
            if kbps <= floor_kbps:
                return
            start = (-kbps, stream.name + "\0")
            if not self._fill(stream, role) and (role is not INGEST or not self._matching.may_help(need)):
                state.ranking.winner(stream, role)  # a search for room may have asked about other streams since
                start = max(start, (-state.ranking.shortlist(need).widest_kbps, ""))

    def _fill(self, stream: StreamState, role: Role) -> bool:
        state = self._state
        for _ in range(state.missing(stream, role)):
            streamer = state.ranking.winner_or_backup(stream, role)
            if role is INGEST:
                streamer = streamer or self._matching.make_room(stream)
                if streamer is None:
                    self._strand(stream)
                elif streamer.name not in stream.holders:
                    self._matching.note(stream, streamer)
            if streamer is None:
                state.waiting.park(stream, role)
                return False
            state.assign(stream, role, streamer)
        return True

    def _strand(self, stream: StreamState) -> None:
        self.stranded.add((stream.settings.priority, stream.needs.ingest))
        if stream.holders and not stream.has_ingest():
            heappush(self.dark, (stream.settings.priority, stream.name))


def _costliest_first(streams: list[StreamState], role: Role) -> list[StreamState]:
    """Equals stay in the order of their names."""
    cost = attrgetter("ingest_cpu", "ingest_kbps") if role is INGEST else attrgetter("settings.bitrate_kbps")
    return sorted(sorted(streams, key=attrgetter("name")), key=cost, reverse=True)

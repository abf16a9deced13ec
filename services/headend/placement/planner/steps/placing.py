"""Fills the open demands of one role: higher priority first, then the most constrained, then the costliest."""

from collections import defaultdict
from collections.abc import Collection
from heapq import heappush
from itertools import groupby
from math import inf
from operator import attrgetter, itemgetter

from headend.model.layout import Role
from headend.model.roles import FEEDING_ROLES, SOURCE_ROLES
from headend.model.stream import Preemption
from headend.placement.planner.queries.room.shortage import beyond_the_room
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import most_constrained_first
from headend.placement.planner.rules.load import promotion_overloads
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.waiting import Group
from headend.placement.planner.steps.matching import Matching
from headend.placement.planner.steps.preemption import Preempting

_NO_PREEMPTION = Preemption.NONE


class Placing:
    """Fills demands during one run, and remembers which ingests found no place."""

    def __init__(self, state: State, preempting: Preempting) -> None:
        self._state = state
        self._preempting = preempting
        self._matching = Matching(state)
        # Groups that an ingest was left waiting in.
        self.unplaced_groups: set[Group] = set()
        # A heap of the streams that found no ingest and still hold copies: priority and name.
        self.without_ingest: list[tuple[int, str]] = []

    def place(self, role: Role) -> None:
        """Tries every untried or unblocked demand of the role."""
        waiting = self._state.waiting
        if role is INGEST:
            self._promote_standbys()
        untried: defaultdict[Group, list[StreamState]] = defaultdict(list)
        for stream in waiting.untried[role].values():
            untried[stream.settings.priority, stream.constraints[role]].append(stream)
        unblocked = waiting.unblocked[role]
        waiting.untried[role], waiting.unblocked[role] = {}, {}
        self._matching.forget_failures()
        groups = sorted(
            untried.keys() | unblocked.keys(), key=lambda group: (-group[0], most_constrained_first(group[1]))
        )
        for priority, equals in groupby(groups, key=itemgetter(0)):
            level = list(equals)
            last = self._prepare_for(priority, [untried[group] for group in level]) if role is INGEST else ()
            for group in level:
                if group in unblocked:
                    self._retry(role, group, unblocked[group])
                streams = _costliest_first(untried[group], role)
                if role is INGEST:
                    self._fill_ingests([each for each in streams if each not in last] if last else streams, group)
                else:
                    for stream in streams:
                        self._fill(stream, role)
            if last:
                self._place_last(priority, last)

    def _prepare_for(self, priority: int, groups: list[list[StreamState]]) -> Collection[StreamState]:
        """Lets higher priorities pre-empt before this one takes the room. Returns those of its ingests to try last."""
        if self._state.waiting.preempting and self._preempting.is_urgent():
            self._preempting.place_above(priority)
        asking = [stream for group in groups for stream in group if stream.settings.preemption is not _NO_PREEMPTION]
        return beyond_the_room(self._state, asking) if len(asking) > 1 else ()

    def _place_last(self, priority: int, streams: Collection[StreamState]) -> None:
        """Tries the ingests that the network may have no room for, once room has been made for their equals."""
        ordered = sorted(streams, key=attrgetter("ingest_kbps", "name"))
        for stream in ordered:
            if self._state.missing(stream, INGEST):
                self._state.waiting.block(stream, INGEST)
        if self._preempting.is_urgent():
            self._preempting.place_above(priority - 1)
        for stream in ordered:
            self._fill(stream, INGEST)

    def _promote_standbys(self) -> None:
        """Promotes the standbys of untried ingests, before another ingest can take the network that they need."""
        state = self._state
        streams = [stream for stream in state.waiting.untried[INGEST].values() if stream.settings.standby]
        for stream in sorted(streams, key=lambda stream: (-stream.settings.priority, stream.name)):
            standby = state.ranking.standby_to_promote(stream)
            if standby is not None and not promotion_overloads(stream, standby):
                state.assign(stream, INGEST, standby)

    def _retry(self, role: Role, group: Group, floor_kbps: float) -> None:
        """Tries a group's blocked demands in order, skipping all that are too costly for the room that is left."""
        state, constraints = self._state, group[1]
        start = (-inf, "")
        while stream := state.waiting.next_blocked(role, group, start):
            kbps = stream.cost(role)[0]
            if kbps <= floor_kbps:
                return
            start = (-kbps, stream.name + "\0")
            if not self._fill(stream, role) and (role is not INGEST or not self._matching.may_help(constraints)):
                state.ranking.winner(stream, role)  # a search for room may have asked about other streams since
                start = max(start, (-state.ranking.candidates(constraints).max_free_kbps, ""))

    def _fill_ingests(self, streams: list[StreamState], group: Group) -> None:
        """Does `_fill` for each of a group's ingests. Most are of new streams, and go straight to the heap's best."""
        state, ranking, candidates = self._state, self._state.ranking, None
        for stream in streams:
            if candidates is None and not stream.holders:
                ranking.refresh()
                candidates = ranking.candidates(group[1])
            if candidates and (streamer := ranking.first_ingest(stream, candidates)):
                self._matching.note(stream, streamer)
                state.assign(stream, INGEST, streamer)
            else:
                self._fill(stream, INGEST)
                candidates = None  # that may have changed the ranking

    def _fill(self, stream: StreamState, role: Role) -> bool:
        """Assigns what the stream lacks of the role. If a place is missing, blocks the demand and returns False."""
        state = self._state
        for _ in range(state.missing(stream, role)):
            streamer = state.ranking.winner_or_promotion(stream, role)
            if role is INGEST:
                streamer = streamer or self._matching.make_room(stream)
                if streamer is None:
                    self._note_unplaced(stream)
                elif streamer.name not in stream.holders:
                    self._matching.note(stream, streamer)
            if streamer is None:
                state.waiting.block(stream, role)
                return False
            state.assign(stream, role, streamer)
        return True

    def _note_unplaced(self, stream: StreamState) -> None:
        self.unplaced_groups.add((stream.settings.priority, stream.constraints[INGEST]))
        if stream.holders and not stream.has_ingest():
            heappush(self.without_ingest, (stream.settings.priority, stream.name))


def _costliest_first(streams: list[StreamState], role: Role) -> list[StreamState]:
    """Sorts streams by the role's CPU and then its traffic, highest first. Equals go by name."""
    kbps = "ingest_kbps" if role in FEEDING_ROLES else "settings.bitrate_kbps"
    cost = attrgetter("ingest_cpu", kbps) if role in SOURCE_ROLES else attrgetter(kbps)
    return sorted(sorted(streams, key=attrgetter("name")), key=cost, reverse=True)

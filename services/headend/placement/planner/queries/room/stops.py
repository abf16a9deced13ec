"""Chooses what to stop for a waiting ingest when no move makes room for it.

Any role that the search for moves displaced may take the place of what is stopped, so a chain can end in a stop. The
least loss wins: the most valuable role that it ends counts first, then the next. Among equal losses, the fewest moves.
"""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from headend.model.layout import Role
from headend.placement.planner.queries.room.chains import Chain, Displaced, Link
from headend.placement.planner.queries.room.scope import Scope
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.state.role_index import RoleGroup, Worth, is_pushed, worth_of


class _Choice(NamedTuple):
    """Holds a complete chain, and the worth of each role that it ends, highest first."""

    loss: list[Worth]
    chain: Chain


class StopSearch:
    """Searches once, for the stream of the first displaced role. It changes nothing."""

    def __init__(self, scope: Scope, displaced: Sequence[Displaced], budget: int) -> None:
        self._scope, self._state, self._budget = scope, scope.state, budget
        self._priority = displaced[0].stream.settings.priority
        self._displaced = sorted(displaced, key=lambda role: role.chain.moves)
        self._cleared: set[tuple[StreamState, StreamerState]] = set()
        self._best: _Choice | None = None

    def run(self) -> Chain | None:
        """Returns a complete chain, or None if stopping all that may be stopped would not be enough."""
        # An ingest whose standby or backup takes over costs its stream only that role.
        losses = [
            (worth_of(lost, group.priority), group)
            for group in self._scope.roles.groups
            if group.priority < self._priority
            for lost in (group.role, group.spare)
            if lost is not None
        ]
        losses.sort(key=itemgetter(0))
        for worth, equals in groupby(losses, key=itemgetter(0)):
            if self._best is not None and self._best.loss <= [worth]:
                break
            groups = [group for _, group in equals]
            for role in self._displaced:
                for group in groups:
                    if found := self._stop_in(group, role, worth):
                        return found
        return None if self._best is None else self._best.chain

    def _stop_in(self, group: RoleGroup, role: Displaced, worth: Worth) -> Chain | None:
        """Returns a chain that loses no more than one role of this worth, and notes the best of those that do."""
        for host in self._scope.hosts(group, role):
            if (lacks := role.lacks(host)) is None:
                continue
            if self._budget <= 0 and self._best is not None:
                return None
            placed, items = role.going_to(host), group.on[host.name]
            if worth == group.worth and lacks[1] > 0 and (role.stream, host) not in self._cleared:
                # Only the waiting ingest is sure of a look at every streamer.
                if self._budget <= 0 and role.source is not None:
                    return None
                self._budget -= len(host.held)
                self._cleared.add((role.stream, host))
                self._note(self._clear(placed, host))
                if self._best is not None and self._best.loss <= [worth]:
                    return self._best.chain
            for _, name in items[bisect_left(items, (lacks[1], "")) :] if lacks[0] <= 1 else ():
                stream = self._state.streams[name]
                if not placed.changes(stream) and (link := self._ending(stream, group.role, host, placed)):
                    if worth == group.worth or link.target is not None:
                        return placed.then(link)
                    self._budget -= 1
        return None

    def _note(self, choice: _Choice | None) -> None:
        best = self._best
        if choice and (best is None or (choice.loss, choice.chain.moves) < (best.loss, best.chain.moves)):
            self._best = choice

    def _ending(self, stream: StreamState, role: Role, host: StreamerState, chain: Chain) -> Link | None:
        """Returns the change that ends a role, by a promotion if there is one. None if it would move a pushed role."""
        state = self._state
        if is_pushed(stream, role) and state.ranking.winner_or_promotion(stream, role, host.name):
            return None  # no demand stays unmet while it has a place
        if role is INGEST and len(stream.holders) > 1:
            for _, name in sorted(((worth_of(held, 0), name) for name, held in stream.holders.items()), reverse=True):
                spare = state.streamers[name]
                link = Link(stream, role, host, spare)
                if refusal(stream, role, spare) is None and chain.then(link).fits(spare):
                    return link
        return Link(stream, role, host, None)

    def _loss(self, link: Link) -> Worth:
        stream = link.stream
        return worth_of(stream.holders[link.target.name] if link.target else link.role, stream.settings.priority)

    def _clear(self, placed: Chain, host: StreamerState) -> _Choice | None:
        """Frees enough of one streamer: by moving what has a place, and by ending the least of the rest."""
        scope, state = self._scope, self._state
        held = [(state.streams[name], role) for name, role in host.held.items()]
        held = [(stream, role) for stream, role in held if not placed.changes(stream)]
        held.sort(key=lambda pair: (-pair[0].cost(pair[1])[0], pair[0].name))
        moves, stops, trial = [], [], placed
        for stream, role in held:
            if scope.may_move(stream, host, self._priority) and (
                target := Displaced(stream, role, host, trial).place(state)
            ):
                moves.append(link := Link(stream, role, host, target))
                trial = trial.then(link)
            elif stream.settings.priority < self._priority and (end := self._ending(stream, role, host, trial)):
                stops.append(end)
                trial = trial.then(end) if end.target else trial
        stops.sort(key=self._loss)
        # Start from ending everything, and spare each role that can be spared: the most valuable and smallest first.
        links = moves + stops
        slots, kbps = placed.excess(host)
        slots -= len(links)
        kbps -= sum(link.stream.cost(link.role)[0] for link in links)
        if slots > 0 or kbps > 0:
            return None
        loss = []
        for position, link in reversed(list(enumerate(links))):
            if slots < 0 and kbps + link.stream.cost(link.role)[0] <= 0:
                slots, kbps = slots + 1, kbps + link.stream.cost(link.role)[0]
            elif position < len(moves):
                placed = placed.then(link, scope.cost_of_moving(link.stream, host))
            else:
                placed = placed.then(link)
                loss.append(self._loss(link))
        return _Choice(loss, placed)

"""Searches for the fewest moves that make room for a waiting ingest.

The ingest takes the place of a role, which takes the place of another, until one finds free room. The search is
Dijkstra's: moving a running role costs 1, and moving one that is new in this run costs nothing. Roles with equal
constraints are interchangeable, so it follows one of each, which is exact while only stream limits bind.

Bitrates under a network limit make the problem bin packing, and the other roles of a stream tell equal roles apart. The
search then follows more roles, and lets several leave one streamer, on a budget. It counts steps and not time, so equal
states give equal answers.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import IntEnum, auto
from heapq import heappop, heappush
from itertools import count
from math import inf
from typing import Final

from headend.model.layout import Role
from headend.placement.planner.queries.room.chains import EMPTY_CHAIN, Chain, Displaced
from headend.placement.planner.queries.room.scope import Scope
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import Constraints
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.role_index import RoleGroup, RoleIndex

# The steps of inexact search that one search may spend on each number of moves, up to so many moves.
MOST_STEPS: Final = 2_000
_MOST_INEXACT_MOVES: Final = 5
_TRIES_PAST_BUDGET: Final = 3  # streamers for each group, so that an exact answer is not missed for want of budget


class _Task(IntEnum):
    """Names what is left to do with a displaced role. At equal moves, the first is done first."""

    FINISH = auto()
    DISPLACE_NEW = auto()
    DISPLACE_ANY = auto()
    DISPLACE_SEVERAL_NEW = auto()
    DISPLACE_SEVERAL = auto()


class MoveSearch:
    """Searches once, for one stream. It changes nothing."""

    def __init__(
        self, scope: Scope, stream: StreamState, budget: int, most_moves: float, dead_ends: Mapping[Constraints, int]
    ) -> None:
        """`dead_ends` gives the least kbit/s with which a role of some constraints is known to lead nowhere."""
        self._dead_ends = dead_ends
        self._scope, self._state, self._stream = scope, scope.state, stream
        self._priority, self._budget, self._most_moves = stream.settings.priority, budget, most_moves
        limited = scope.is_limited(stream.constraints[INGEST])
        self._most_steps = budget * (_MOST_INEXACT_MOVES + 1) if limited else inf
        self._spent = Counter[int]()  # by number of moves
        self._moves = 0  # of the task in hand
        self._tasks: list[tuple[int, _Task, int, int, Displaced | Chain]] = []
        self._order = count()
        self._reached: set[Constraints] = set()  # of the displaced roles
        self._seen: dict[tuple[Constraints, int, object], int] = {}  # with the fewest moves
        self.steps = 0  # those of exact search included
        # The least kbit/s of the displaced roles that stand for all their equals.
        self.least_kbps: dict[Constraints, int] = {}
        # The roles that were found to have no place, the waiting ingest first.
        self.displaced: list[Displaced] = []

    def run(self) -> Chain | None:
        """Returns a complete chain, whose first link places the ingest, or None if none was found."""
        waiting = Displaced(self._stream, INGEST, None, EMPTY_CHAIN)
        if target := self._state.ranking.winner_or_promotion(self._stream, INGEST):
            return waiting.going_to(target)  # an earlier chain freed more than it needed
        self._follow(waiting)
        scope = self._scope
        while self._tasks:
            self._moves, task, _, _, subject = heappop(self._tasks)
            if isinstance(subject, Chain):
                return subject
            if subject.source is not None and self.steps > self._most_steps:
                continue
            if task is _Task.DISPLACE_NEW and scope.new_roles is not None:
                found = self._displace_one(subject, scope.new_roles, 0)
            elif task is _Task.DISPLACE_ANY:
                found = self._displace_one(subject, scope.roles, 1)
            else:
                found = self._displace_several(subject, only_new=task is _Task.DISPLACE_SEVERAL_NEW)
            if found is not None:
                return found
        return None

    def _push(self, moves: int, task: _Task, subject: Displaced | Chain, kbps: int = 0) -> None:
        if moves <= self._most_moves:
            heappush(self._tasks, (moves, task, kbps, next(self._order), subject))

    def _spend(self, steps: int = 1) -> bool:
        """Spends steps of the budget for the present number of moves, and tells whether there were any."""
        if self._moves > _MOST_INEXACT_MOVES or self._spent[self._moves] >= self._budget:
            return False
        self._spent[self._moves] += steps
        self.steps += steps
        return True

    def _follow(self, role: Displaced) -> None:
        """Queues the ways in which a role that has no place could take another's."""
        stream, moves, has_new = role.stream, role.chain.moves, self._scope.new_roles is not None
        constraints, kbps = stream.constraints[role.role], stream.cost(role.role)[0]
        self.displaced.append(role)
        if self._stands_for_all(role):
            self.least_kbps[constraints] = min(kbps, self.least_kbps.get(constraints, kbps))
        # The first of each constraints comes first, and then the cheapest: it has the most places to go.
        kbps = kbps if constraints in self._reached else 0
        self._reached.add(constraints)
        if has_new:
            self._push(moves, _Task.DISPLACE_NEW, role, kbps)
        self._push(moves + 1, _Task.DISPLACE_ANY, role, kbps)
        if self._scope.is_limited(constraints):
            if has_new:
                self._push(moves, _Task.DISPLACE_SEVERAL_NEW, role, kbps)
            self._push(moves + (1 if has_new else 2), _Task.DISPLACE_SEVERAL, role, kbps)

    def _stands_for_all(self, role: Displaced) -> bool:
        """Tells whether no other role of its stream bars it from a streamer that an equal role could take."""
        holders = role.stream.holders
        if role.source is not None and len(holders) == 1:
            return True
        members = self._scope.members(role.stream.constraints[role.role])
        return not any((each := members.get(name)) and each is not role.source and each.online for name in holders)

    def _displace_one(self, role: Displaced, index: RoleIndex, cost: int) -> Chain | None:
        """Tries each role whose place this one could take. Returns a chain if one of them has somewhere to go."""
        scope = self._scope
        constraints, kbps = role.stream.constraints[role.role], role.stream.cost(role.role)[0]
        limited = scope.is_limited(constraints)
        # A single move is looked for on every streamer, whatever the budget.
        everywhere = role.source is None and cost == self._most_moves == 1
        for group in index.groups_on(scope.members(constraints)):
            if cost and (group.pushed or group.priority > self._priority):
                continue
            if self._dead_ends.get(group.constraints) == 0 and not limited:
                continue
            exact = not (limited or scope.is_limited(group.constraints))
            # The most that a role of the group can free, if it is to have a place at once.
            free = scope.rooms(group.constraints).most_with_a_slot
            useful = free > -inf and (bool(role.stream.holders) or kbps <= scope.rooms(constraints).most + free)
            if not (everywhere and useful) and group.constraints in self.least_kbps and (exact or not self._spend()):
                continue
            if everywhere and not useful and scope.new_roles is None:
                continue
            tries = _TRIES_PAST_BUDGET
            for host in scope.hosts(group, role):
                if (lacks := role.lacks(host)) is None or lacks[0] > 1:
                    continue
                if everywhere and useful and lacks[1] > free:
                    continue
                if found := self._displace_from(role, host, group, lacks[1], cost):
                    return found
                followed = group.constraints in self.least_kbps
                if followed and exact:
                    break
                if not ((everywhere and useful) or self._spend()) and (followed or not (tries := tries - 1)):
                    break
        return None

    def _displace_from(
        self, role: Displaced, host: StreamerState, group: RoleGroup, least_kbps: float, cost: int
    ) -> Chain | None:
        """Tries the group's roles on one streamer that would free enough traffic, the cheapest first."""
        items, placed, tries = group.on[host.name], None, _TRIES_PAST_BUDGET
        position = bisect_left(items, (least_kbps, ""))
        while position < len(items):
            kbps, name = items[position]
            position += 1
            stream = self._state.streams[name]
            if stream is role.stream or role.chain.changes(stream):
                continue
            if placed is None:
                placed = role.going_to(host)
                placed = Chain(placed.links, placed.added, placed.moves + cost)
            other = Displaced(stream, group.role, host, placed)
            if found := self._try(other):
                return found
            if self._stands_for_all(other):
                if not self._scope.is_limited(group.constraints):
                    break
                position = bisect_left(items, (kbps + 1, ""), position)
                if not self._spend():
                    break
            elif not (self._spend() or (tries := tries - 1) > 0):
                break
        return None

    def _try(self, role: Displaced) -> Chain | None:
        """Returns the complete chain if the role has a place, and otherwise follows it if that may lead to one."""
        self.steps += 1
        if target := role.place(self._state):
            return role.going_to(target)
        constraints = role.stream.constraints[role.role]
        typical = self._stands_for_all(role)
        key = constraints, role.stream.cost(role.role)[0], role.source if typical else role.stream
        if self._seen.get(key, inf) > role.chain.moves:
            first = constraints not in (self.least_kbps if typical else self._reached)
            if (first and key[1] < self._dead_ends.get(constraints, inf)) or self._spend():
                self._seen[key] = role.chain.moves
                self._follow(role)
        return None

    def _displace_several(self, role: Displaced, only_new: bool) -> Chain | None:
        """Tries each streamer on which this role would have room if several others left."""
        if not self._spend():
            return None
        scope = self._scope
        for host in scope.in_turn(scope.names(role.stream.constraints[role.role]), role):
            if (lacks := role.lacks(host)) is None or lacks[1] <= 0:
                continue
            if not self._spend(1 + len(host.held) // 8):
                break
            if found := self._clear(role.going_to(host), host, only_new):
                if found.moves <= self._moves:
                    return found
                self._push(found.moves, _Task.FINISH, found)
        return None

    def _clear(self, placed: Chain, host: StreamerState, only_new: bool) -> Chain | None:
        """Moves the largest roles that have a place off a streamer, until one more would be enough."""
        scope = self._scope
        movable = [
            (cost, -stream.cost(held)[0], stream.settings.priority, stream.name, stream, held)
            for stream, held in self._roles_on(host)
            if not ((cost := scope.cost_of_moving(stream, host)) and only_new)
            and scope.may_move(stream, host, self._priority)
            and not placed.changes(stream)
        ]
        movable.sort()
        best = None
        for cost, _, _, _, stream, held in movable:
            leaving = Displaced(stream, held, host, placed._replace(moves=placed.moves + cost))
            if leaving.chain.moves > self._most_moves or not self._spend():
                break
            if (target := leaving.place(self._state)) is None:
                continue
            placed = leaving.going_to(target)
            if placed.fits(host):
                return placed if best is None or placed.moves < best.moves else best
            slots, kbps = placed.excess(host)
            enough = [each for each in movable if slots <= 1 and -each[1] >= kbps and not placed.changes(each[4])]
            for last_cost in {each[0] for each in enough}:
                *_, last, last_held = min((-each[1], *each[2:]) for each in enough if each[0] == last_cost)
                found = self._try(Displaced(last, last_held, host, placed._replace(moves=placed.moves + last_cost)))
                if found and (best is None or found.moves < best.moves):
                    best = found
            if best is not None and best.moves <= placed.moves + cost:
                break
        return best

    def _roles_on(self, host: StreamerState) -> Iterable[tuple[StreamState, Role]]:
        return ((self._state.streams[name], role) for name, role in host.held.items())

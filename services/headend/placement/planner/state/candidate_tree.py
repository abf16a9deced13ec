"""Finds the best candidate where zones or predicted fill rule out the first of the candidate heap.

A heap would have to skip a whole zone, or every small disk, for each demand. So the candidates are the leaves of a
binary tree, in which each node holds the best that any leaf below it offers. That bounds the rank of those leaves, and
a search opens only the nodes whose bound could still win.

A bound is loose where one leaf has the rank and another the room, so streamers with similar room lie side by side. Room
changes, so the leaves are sorted again once loose bounds have cost as much as sorting does. Their order decides how
long a search takes, and never who wins.

Like the heap, the tree is lazy. Taking on a role only makes a leaf worse, and a search corrects the leaves that it
reaches. After any other change the streamer must be requeued.
"""

from collections import Counter
from collections.abc import Container, Mapping
from heapq import heappop, heappush
from typing import Final, NamedTuple

from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.rules.ranking import FLAPPING, Rank, penalized, rank_key
from headend.placement.planner.rules.zones import ZoneCounts

# A search with tight bounds walks down the tree about this often, since it also meets leaves that are out of date.
_DESCENTS_PER_SEARCH: Final = 3
_STEPS_TO_SORT_A_LEAF: Final = 2


class Wish(NamedTuple):
    """Describes the role that a search is for: its costs, and where the stream's other roles are."""

    kbps: int
    cpu: int
    fill: int
    zones: ZoneCounts
    holders: Container[str]
    spare_cpu_only: bool


class _Offer(NamedTuple):
    """Holds the best rank and the most room among some streamers that take new roles."""

    key: Rank
    kbps_room: float
    cpu_room: float
    fill_room: float
    zone: str  # if they all have the same


class CandidateTree:
    """Holds a fixed set of candidates. Node 1 is the root, and the children of node n are 2n and 2n + 1."""

    def __init__(self, members: Mapping[str, StreamerState], preferences: Mapping[str, int], writes: bool) -> None:
        self._preferences, self._writes = preferences, writes
        self._members = list(members.values())
        self._first_leaf = 1 << max(len(members) - 1, 0).bit_length()
        self._leaves: dict[str, int] = {}
        self._offers: list[_Offer | None] = [None] * (2 * self._first_leaf)
        self._requeued: set[str] = set()
        self._steps_to_waste = 0  # until the leaves are sorted, which the first search does

    def requeue(self, name: str) -> None:
        """Has a member ranked again after a change that may have improved its rank or its room."""
        self._requeued.add(name)

    def best(self, wish: Wish) -> StreamerState | None:
        """Returns the best streamer, other than the stream's holders, that may take the role."""
        if self._steps_to_waste <= 0:
            self._sort(wish)
        while self._requeued:
            self._correct(self._leaves[self._requeued.pop()])
        frontier: list[tuple[Rank, int]] = []
        self._consider(1, wish, frontier)
        steps_due = _DESCENTS_PER_SEARCH * self._first_leaf.bit_length()
        while frontier:
            if (steps_due := steps_due - 1) < 0:
                self._steps_to_waste -= 1
            node = heappop(frontier)[1]
            if node < self._first_leaf:
                self._consider(2 * node, wish, frontier)
                self._consider(2 * node + 1, wish, frontier)
            elif self._correct(node):
                self._consider(node, wish, frontier)
            elif (member := self._members[node - self._first_leaf]).name not in wish.holders:
                return member
        return None

    def _sort(self, wish: Wish) -> None:
        """Builds the tree anew, in an order that suits this role. Roles are placed by cost, so the next are like it."""
        members, offers, first_leaf = self._members, self._offers, self._first_leaf
        sizes = Counter(member.zone for member in members)
        # A small zone is quickly skipped, and keeping each together would part streamers with similar room.
        together = {zone for zone, size in sizes.items() if size * size > len(members) or zone in wish.zones}
        members.sort(
            key=lambda member: (
                member.kbps_room < wish.kbps,
                member.cpu_room < wish.cpu,
                self._preferences[member.name],
                member.zone if member.zone in together else "",
                member.fill_room,
            )
        )
        for leaf, member in enumerate(members, first_leaf):
            self._leaves[member.name], offers[leaf] = leaf, self._offer_of(member)
        for node in range(first_leaf - 1, 0, -1):
            offers[node] = _best_of(offers[2 * node], offers[2 * node + 1])
        self._requeued.clear()
        self._steps_to_waste = _STEPS_TO_SORT_A_LEAF * len(members)

    def _consider(self, node: int, wish: Wish, frontier: list[tuple[Rank, int]]) -> None:
        """Adds a node to the frontier under the best rank that a leaf below it could have, unless all would refuse."""
        if (offer := self._offers[node]) is None:
            return
        key, kbps_room, cpu_room, fill_room, zone = offer
        kbps, cpu, fill, zones, _, spare_cpu_only = wish
        if kbps <= kbps_room and not (spare_cpu_only and (cpu > cpu_room or key[FLAPPING])):
            heappush(frontier, (penalized(key, cpu > cpu_room, fill > max(fill_room, 0), zones.get(zone, 0)), node))

    def _correct(self, leaf: int) -> bool:
        """Brings a leaf and the nodes above it up to date, and tells whether it was out of date."""
        offers, node = self._offers, leaf
        offer = self._offer_of(self._members[leaf - self._first_leaf])
        while node and offer != offers[node]:
            offers[node] = offer
            offer = _best_of(offer, offers[node ^ 1])
            node //= 2
        return node != leaf

    def _offer_of(self, member: StreamerState) -> _Offer | None:
        if member.refuses(member.kbps_room, self._writes):
            return None
        key = rank_key(member, self._writes, self._preferences[member.name])
        return _Offer(key, member.kbps_room, member.cpu_room, member.fill_room, member.zone)


def _best_of(one: _Offer | None, other: _Offer | None) -> _Offer | None:
    if one is None or other is None:
        return one or other
    return _Offer(
        min(one.key, other.key),
        max(one.kbps_room, other.kbps_room),
        max(one.cpu_room, other.cpu_room),
        max(one.fill_room, other.fill_room),
        one.zone if one.zone == other.zone else "",
    )

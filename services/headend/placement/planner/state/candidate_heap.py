"""Keeps the streamers that fit one set of constraints in rank order, so that the best is found quickly.

The heaps are lazy. An entry may rank its streamer too well, and is corrected when it reaches the top, so taking on a
role needs no update. After any other change the streamer must be requeued. An entry is valid only while it is the very
object in `_entries`.
"""

from collections.abc import Container
from heapq import heappop, heappush, heapreplace
from math import inf

from headend.model.labels import preferences_met
from headend.model.layout import Reason
from headend.placement.planner.rules.fit import Constraints, NodeClass
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.rules.ranking import NAME, ROLES_HELD, Rank, rank_key
from headend.placement.planner.state.candidate_tree import CandidateTree, Wish


class CandidateHeap:
    """Holds the candidates for one set of constraints. Those that lack room are set aside until they may do."""

    def __init__(self, constraints: Constraints) -> None:
        self._labels, self._writes = constraints.labels, constraints.writes
        self.members: dict[str, StreamerState] = {}
        self.pools: dict[NodeClass, int] = {}  # with the preferences that each meets
        # After `best` found nobody: no role above this many kbit/s would find anybody either.
        self.max_free_kbps = inf
        self._preferences: dict[str, int] = {}  # by name, which is quicker to look up than a node class
        self._entries: dict[str, Rank] = {}
        self._ready: list[Rank] = []
        self._busy: list[Rank] = []  # had too little CPU for a role
        # Those that were skipped, most room first, so that a cheaper role restores only the ones that can take it.
        self._short_of_cpu: list[tuple[float, str]] = []
        self._short_of_network: list[tuple[float, str]] = []
        self._tree: CandidateTree | None = None

    def add(self, streamer: StreamerState) -> None:
        if streamer.node_class not in self.pools:
            self.pools[streamer.node_class] = preferences_met(self._labels, streamer.node_class.labels)
        self.members[streamer.name] = streamer
        self._tree = None
        self._preferences[streamer.name] = self.pools[streamer.node_class]
        heappush(self._ready, self._enter(streamer))

    def remove(self, name: str) -> None:
        del self.members[name]
        del self._preferences[name]
        del self._entries[name]
        self._tree = None

    def requeue(self, streamer: StreamerState) -> None:
        """Ranks a member again after a change that may have improved its rank or its room."""
        heappush(self._ready, self._enter(streamer))
        self._compact()
        if self._tree is not None:
            self._tree.requeue(streamer.name)

    def best_in_tree(self, wish: Wish) -> StreamerState | None:
        """Searches the same candidates as a tree, and builds that on first use."""
        if self._tree is None:
            self._tree = CandidateTree(self.members, self._preferences, self._writes)
        return self._tree.best(wish)

    def best(self, kbps: float, cpu: float, holders: Container[str], spare_cpu_only: bool) -> StreamerState | None:
        """Returns the best streamer, other than `holders`, that may take a role of this cost."""
        if self._short_of_network:
            self._restore(self._short_of_network, kbps)
        if self._short_of_cpu:
            self._restore(self._short_of_cpu, cpu)
            self._compact()
        self.max_free_kbps = -inf
        winner = self._first(self._ready, kbps, cpu, holders)
        # Only a flapping streamer can rank below one that is short of CPU.
        if (winner is None or winner.flapping) and not spare_cpu_only:
            busy = self._first(self._busy, kbps, -inf, holders)
            if winner is None or (busy is not None and self._rank(busy, True) < self._rank(winner, False)):
                winner = busy
        elif winner is not None and winner.flapping:
            winner = None  # relief can wait, and must not risk a stream that runs
        if winner is None and self._short_of_network:
            self.max_free_kbps = max(self.max_free_kbps, -self._short_of_network[0][0])
        return winner

    def _rank(self, streamer: StreamerState, over_cpu: bool) -> Rank:
        return rank_key(streamer, self._writes, self._preferences[streamer.name], over_cpu)

    def _enter(self, streamer: StreamerState) -> Rank:
        """Makes the streamer's current rank its valid entry, and returns it."""
        name = streamer.name
        entry = self._entries[name] = rank_key(streamer, self._writes, self._preferences[name])
        return entry

    def _compact(self) -> None:
        """Rebuilds the heaps once most of their entries are invalid."""
        size = len(self._ready) + len(self._busy) + len(self._short_of_cpu) + len(self._short_of_network)
        if size > 4 * len(self.members) + 16:
            self._ready = sorted(self._entries.values())
            self._busy, self._short_of_cpu, self._short_of_network = [], [], []

    def _restore(self, skipped: list[tuple[float, str]], cost: float) -> None:
        """Puts back the skipped streamers that have room for this cost."""
        while skipped and -skipped[0][0] >= cost:
            name = heappop(skipped)[1]
            if name in self.members:
                heappush(self._ready, self._enter(self.members[name]))

    def _first(self, heap: list[Rank], kbps: float, cpu: float, holders: Container[str]) -> StreamerState | None:
        """Returns the heap's first streamer that can take the cost, and sets aside those before it."""
        writes, winner, set_aside = self._writes, None, []
        while heap:
            entry = heap[0]
            name = entry[NAME]
            if self._entries.get(name) is not entry:
                heappop(heap)
                continue
            streamer = self.members[name]
            if entry[ROLES_HELD] != len(streamer.held):
                heapreplace(heap, self._enter(streamer))
            elif reason := streamer.refuses(kbps, writes):
                heappop(heap)
                if reason is Reason.NETWORK_LIMIT:
                    heappush(self._short_of_network, (-streamer.kbps_room, name))
            elif cpu > streamer.cpu_room:
                heappush(self._busy, heappop(heap))
                heappush(self._short_of_cpu, (-streamer.cpu_room, name))
            elif name in holders:
                set_aside.append(heappop(heap))
                self.max_free_kbps = max(self.max_free_kbps, streamer.kbps_room)
            else:
                winner = streamer
                break
        for entry in set_aside:
            heappush(heap, entry)
        return winner

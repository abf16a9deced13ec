"""The streamers that fit one need, kept in rank order so that the best is found without visiting the rest.

The heaps are lazy. An entry may flatter its streamer, and is corrected when it reaches the top, so taking on a role
needs no notice. After any other change a streamer must be offered again. An entry counts only while it is the very
object in `_entries`.
"""

from collections.abc import Container
from heapq import heappop, heappush, heapreplace
from math import inf

from headend.model.layout import Reason
from headend.placement.planner.rules.fit import Constraints, NodeClass, preferences_met
from headend.placement.planner.rules.load import StreamerState

# Lowest wins: standing (distrust, less the preferences met), load, counted roles held, name.
Entry = tuple[int, float, int, str]
_DISTRUST = 1 << 20  # outweighs any number of preferences


class CandidateHeap:
    def __init__(self, need: Constraints) -> None:
        self.need = need
        self.members: dict[str, StreamerState] = {}
        self.pools: dict[NodeClass, int] = {}  # with the preferences that each meets
        # After `best` found nobody: no role above this many kbit/s would find anybody either.
        self.widest_kbps = inf
        self._entries: dict[str, Entry] = {}
        self._ready: list[Entry] = []
        self._busy: list[Entry] = []  # had too little CPU for a role
        # Those passed over, roomiest first, so that a cheaper role calls back just the ones that suit it.
        self._short_of_cpu: list[tuple[float, str]] = []
        self._short_of_network: list[tuple[float, str]] = []

    def admit(self, streamer: StreamerState) -> None:
        if streamer.traits not in self.pools:
            self.pools[streamer.traits] = preferences_met(self.need.labels, streamer.traits.labels)
        self.members[streamer.name] = streamer
        heappush(self._ready, self._enter(streamer, self._standing(streamer)))

    def expel(self, name: str) -> None:
        del self.members[name]
        del self._entries[name]

    def offer(self, streamer: StreamerState) -> None:
        heappush(self._ready, self._enter(streamer, self._standing(streamer)))
        self._sweep()

    def best(self, kbps: float, cpu: float, holders: Container[str], spare_cpu_only: bool) -> StreamerState | None:
        """The first in rank that may take a role of this cost, other than `holders`."""
        if self._short_of_network:
            self._call_back(self._short_of_network, kbps)
        if self._short_of_cpu:
            self._call_back(self._short_of_cpu, cpu)
            self._sweep()
        self.widest_kbps = -inf
        winner = self._first(self._ready, kbps, cpu, holders)
        if (winner is None or winner.distrusted) and not spare_cpu_only:
            busy = self._first(self._busy, kbps, -inf, holders)
            if winner is None or (busy is not None and not busy.distrusted):
                winner = busy
        elif winner is not None and winner.distrusted:
            winner = None  # relief can wait, and must not risk a stream that runs
        if winner is None and self._short_of_network:
            self.widest_kbps = max(self.widest_kbps, -self._short_of_network[0][0])
        return winner

    def _standing(self, streamer: StreamerState) -> int:
        return _DISTRUST * streamer.distrusted - self.pools[streamer.traits]

    def _enter(self, streamer: StreamerState, standing: int) -> Entry:
        load = streamer.load + streamer.archive_load if self.need.writes else streamer.load
        entry = self._entries[streamer.name] = (standing, load, len(streamer.held), streamer.name)
        return entry

    def _sweep(self) -> None:
        """Start afresh once most entries no longer count."""
        size = len(self._ready) + len(self._busy) + len(self._short_of_cpu) + len(self._short_of_network)
        if size > 4 * len(self.members) + 16:
            self._ready = sorted(self._entries.values())
            self._busy, self._short_of_cpu, self._short_of_network = [], [], []

    def _call_back(self, passed_over: list[tuple[float, str]], cost: float) -> None:
        while passed_over and -passed_over[0][0] >= cost:
            name = heappop(passed_over)[1]
            if name in self.members:
                heappush(self._ready, self._enter(self.members[name], self._entries[name][0]))

    def _first(self, heap: list[Entry], kbps: float, cpu: float, holders: Container[str]) -> StreamerState | None:
        writes, winner, set_aside = self.need.writes, None, []
        while heap:
            entry = heap[0]
            name = entry[3]
            if self._entries.get(name) is not entry:
                heappop(heap)
                continue
            streamer = self.members[name]
            if entry[2] != len(streamer.held):
                heapreplace(heap, self._enter(streamer, entry[0]))
            elif reason := streamer.turns_away(kbps, writes):
                heappop(heap)
                if reason is Reason.NETWORK_LIMIT:
                    heappush(self._short_of_network, (-streamer.kbps_room, name))
            elif cpu > streamer.cpu_room:
                heappush(self._busy, heappop(heap))
                heappush(self._short_of_cpu, (-streamer.cpu_room, name))
            elif name in holders:
                set_aside.append(heappop(heap))
                self.widest_kbps = max(self.widest_kbps, streamer.kbps_room)
            else:
                winner = streamer
                break
        for entry in set_aside:
            heappush(heap, entry)
        return winner

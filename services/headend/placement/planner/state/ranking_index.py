"""Finds the streamer that wins a counted role, without ranking the whole fleet for each demand."""

from typing import Final

from headend.model.layout import Role
from headend.model.roles import PROMOTED_FROM
from headend.placement.planner.rules.demands import INGEST, STANDBY, StreamState
from headend.placement.planner.rules.fit import Constraints, fit_failure
from headend.placement.planner.rules.load import StreamerState, promotion_overloads, refusal
from headend.placement.planner.rules.ranking import rank
from headend.placement.planner.rules.zones import NO_ZONES, ZoneCounts, zone_counts
from headend.placement.planner.state.candidate_heap import CandidateHeap
from headend.placement.planner.state.candidate_tree import Wish
from headend.placement.planner.state.fleet import Fleet

# The heaps are a cache. Bounding it keeps memory linear when every stream has constraints of its own.
_ENTRIES_PER_STREAMER: Final = 64
_SPARE_ENTRIES: Final = 50_000
_ENTRIES_PER_HEAP: Final = 8  # what an empty one weighs


class RankingIndex:
    """Keeps a candidate heap for each set of constraints that has been asked about."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._heaps: dict[Constraints, CandidateHeap] = {}
        self._heaps_of: dict[str, list[CandidateHeap]] = {}
        self._size = 0
        self._stale: dict[str, StreamerState] = {}

    def add(self, streamer: StreamerState) -> None:
        """Adds a streamer to every heap whose constraints it fits."""
        for constraints, heap in self._heaps.items():
            if fit_failure(constraints, streamer.node_class) is None:
                self._add_to(streamer, heap)

    def remove(self, name: str) -> None:
        self._stale.pop(name, None)
        for heap in self._heaps_of.pop(name, ()):
            heap.remove(name)
            self._size -= 1

    def invalidate(self, streamer: StreamerState) -> None:
        """Marks a streamer's rank as stale. Call it for every change other than its taking on a role."""
        self._stale[streamer.name] = streamer

    def refresh(self) -> None:
        """Ranks the stale streamers again."""
        for name, streamer in self._stale.items():
            for heap in self._heaps_of.get(name, ()):
                heap.requeue(streamer)
        self._stale.clear()

    def candidates(self, constraints: Constraints) -> CandidateHeap:
        """Returns the heap of the streamers that fit the constraints, and builds it on first use."""
        heap = self._heaps.get(constraints)
        if heap is None:
            if self._size > _ENTRIES_PER_STREAMER * len(self._fleet.streamers) + _SPARE_ENTRIES:
                self._heaps, self._heaps_of, self._size = {}, {}, 0
            heap = self._heaps[constraints] = CandidateHeap(constraints)
            self._size += _ENTRIES_PER_HEAP
            for node_class in self._fleet.fit_pools(constraints):
                for streamer in self._fleet.pools[node_class].values():
                    self._add_to(streamer, heap)
        return heap

    def winner(
        self, stream: StreamState, role: Role, spare_cpu_only: bool = False, leaving: str = ""
    ) -> StreamerState | None:
        """Returns the best streamer that may take the role and holds no counted role of the stream.

        A heap does not know where one stream's archive lies, so those few streamers are compared with its best. With
        `spare_cpu_only`, a streamer that would pass its CPU limit is not considered. For a move, `leaving` names the
        streamer that gives up its role, which then counts against no zone.
        """
        zones = zone_counts(stream, role, self._fleet.streamers, leaving) if stream.holders else NO_ZONES
        best = self.winner_without_archive(stream, role, spare_cpu_only, zones)
        if best is not None and stream.constraints[role].writes:
            for name in self._fleet.archives.of(stream.name):
                candidate = self._fleet.streamers[name]
                may = name not in stream.holders and refusal(stream, role, candidate) is None
                may = may and not (spare_cpu_only and stream.cost(role)[1] > candidate.cpu_room)
                if may and rank(stream, role, candidate, zones) < rank(stream, role, best, zones):
                    best = candidate
        return best

    def winner_without_archive(
        self, stream: StreamState, role: Role, spare_cpu_only: bool, zones: ZoneCounts
    ) -> StreamerState | None:
        """Returns the streamer that would win if the stream's archive lay nowhere."""
        if self._stale:
            self.refresh()
        candidates = self.candidates(stream.constraints[role])
        kbps, cpu = stream.cost(role)
        best = candidates.best(kbps, cpu, stream.holders, spare_cpu_only)
        if best is not None and (best.zone in zones or (stream.archive_kbit > best.fill_room and stream.fill(role))):
            return candidates.best_in_tree(Wish(kbps, cpu, stream.fill(role), zones, stream.holders, spare_cpu_only))
        return best

    def first_ingest(self, stream: StreamState, candidates: CandidateHeap) -> StreamerState | None:
        """Returns the `winner` of the ingest where the heap's best is sure to be it, and otherwise None.

        `candidates` must be those of the stream's ingest, and refreshed.
        """
        if stream.holders or (stream.constraints[INGEST].writes and self._fleet.archives.of(stream.name)):
            return None
        best = candidates.best(stream.ingest_kbps, stream.ingest_cpu, (), False)
        return None if best and stream.archive_kbit > best.fill_room and stream.fill(INGEST) else best

    def winner_or_promotion(self, stream: StreamState, role: Role, leaving: str = "") -> StreamerState | None:
        """Returns the standby if the role is the ingest, or else the winner, or else the best backup to promote.

        A standby whose promotion would pass its network limit comes after the winner. Relief would only move the ingest
        on, and the stream would lose the one copy that is running.
        """
        standby = self.standby_to_promote(stream, leaving) if role is INGEST and stream.holders else None
        if standby is not None and not promotion_overloads(stream, standby):
            return standby
        best = self.winner(stream, role, False, leaving) or standby
        if best is not None or not stream.holders or not (promotable := PROMOTED_FROM[role]):
            return best
        streamers = self._fleet.streamers
        holders = (
            streamers[name] for name, held in stream.holders.items() if held in promotable and held is not STANDBY
        )
        able = [streamer for streamer in holders if refusal(stream, role, streamer) is None]
        zones = zone_counts(stream, role, streamers, leaving) if len(able) > 1 else NO_ZONES
        return min(able, key=lambda streamer: rank(stream, role, streamer, zones), default=None)

    def standby_to_promote(self, stream: StreamState, leaving: str = "") -> StreamerState | None:
        """Returns the standby, if it can become the ingest. An ingest that still runs goes to no draining streamer."""
        for name in stream.holders_of(STANDBY) if stream.settings.standby else ():
            standby = self._fleet.streamers[name]
            if refusal(stream, INGEST, standby) is None and not (leaving and standby.settings.draining):
                return standby
        return None

    def _add_to(self, streamer: StreamerState, heap: CandidateHeap) -> None:
        heap.add(streamer)
        self._heaps_of.setdefault(streamer.name, []).append(heap)
        self._size += 1

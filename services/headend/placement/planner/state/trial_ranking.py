"""Finds winners for a trial, which has its own copies of a few streamers.

The others are as they are in the real planner, whose index finds the best of them. That one is copied too, so the
winner is among the copies, and the usual heap and tree pick it. Asking the real index changes none of its answers.
"""

from collections.abc import Container

from headend.model.streamer import Kind
from headend.placement.planner.rules.fit import Constraints, fit_failure
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.state.candidate_heap import CandidateHeap
from headend.placement.planner.state.candidate_tree import Wish
from headend.placement.planner.state.fleet import Fleet
from headend.placement.planner.state.ranking_index import RankingIndex


class TrialRanking(RankingIndex):
    """Ranks the streamers that have been copied. Looking one up in `fleet.streamers` copies it, and adds it here."""

    def __init__(self, fleet: Fleet, real: RankingIndex) -> None:
        super().__init__(fleet)
        real.refresh()
        self._real = real
        self._copies: dict[str, StreamerState] = {}

    def add(self, streamer: StreamerState) -> None:
        self._copies[streamer.name] = streamer
        super().add(streamer)

    def candidates(self, constraints: Constraints) -> CandidateHeap:
        if constraints.kind is Kind.EDGE:  # all of them get the role, so only their names are read
            return self._real.candidates(constraints)
        if (heap := self._heaps.get(constraints)) is None:
            heap = self._heaps[constraints] = _Heap(constraints, self._real.candidates(constraints), self)
            for streamer in self._copies.values():
                if fit_failure(constraints, streamer.node_class) is None:
                    self._add_to(streamer, heap)
        return heap

    def not_to_ask_about(self, holders: Container[str]) -> Container[str]:
        """Returns the streamers that the real index must pass over."""
        return _Either(self._copies, holders)

    def admit(self, streamer: StreamerState | None) -> None:
        """Copies a streamer that the real index has found."""
        if streamer is not None:
            _ = self._fleet.streamers[streamer.name]


class _Either(Container[str]):
    """Contains what either of two containers does."""

    def __init__(self, one: Container[str], other: Container[str]) -> None:
        self._one, self._other = one, other

    def __contains__(self, name: object) -> bool:
        return name in self._one or name in self._other


class _Heap(CandidateHeap):
    """Holds the copies that fit, and takes in the best of the other streamers before each search."""

    def __init__(self, constraints: Constraints, real: CandidateHeap, ranking: TrialRanking) -> None:
        super().__init__(constraints)
        self.pools = dict(real.pools)
        self._real, self._ranking = real, ranking

    def best(self, kbps: float, cpu: float, holders: Container[str], spare_cpu_only: bool) -> StreamerState | None:
        self._ranking.admit(self._real.best(kbps, cpu, self._ranking.not_to_ask_about(holders), spare_cpu_only))
        winner = super().best(kbps, cpu, holders, spare_cpu_only)
        self.max_free_kbps = max(self.max_free_kbps, self._real.max_free_kbps)
        return winner

    def best_in_tree(self, wish: Wish) -> StreamerState | None:
        others = wish._replace(holders=self._ranking.not_to_ask_about(wish.holders))
        self._ranking.admit(self._real.best_in_tree(others))
        return super().best_in_tree(wish)

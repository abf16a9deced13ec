"""Who wins a counted role, among the streamers that may take it."""

from typing import Final

from headend.model.layout import Role
from headend.placement.planner.rules.demands import BACKUP, StreamState
from headend.placement.planner.rules.fit import Constraints, misfit, preferences_met
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.state.candidate_heap import CandidateHeap
from headend.placement.planner.state.fleet import Fleet

# Shortlists are a cache. Bounding it keeps memory linear when every stream has a need of its own.
_ENTRIES_PER_STREAMER: Final = 64
_SPARE_ENTRIES: Final = 50_000
_ENTRIES_PER_SHORTLIST: Final = 8  # what an empty one weighs


def rank(stream: StreamState, role: Role, streamer: StreamerState) -> tuple[bool, bool, int, bool, float, int, str]:
    """Lowest wins. A shortlist keeps this same order, apart from the archive, which differs by stream."""
    need, cpu = stream.need(role), stream.cost(role)[1]
    if held := stream.holders.get(streamer.name):
        cpu -= stream.cost(held)[1]
    return (
        streamer.distrusted,
        cpu > streamer.cpu_room,
        -preferences_met(need.labels, streamer.traits.labels),
        not (need.writes and stream.name in streamer.status.archives),
        streamer.load + streamer.archive_load if need.writes else streamer.load,
        len(streamer.held),
        streamer.name,
    )


class Ranking:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._shortlists: dict[Constraints, CandidateHeap] = {}
        self._listed_in: dict[str, list[CandidateHeap]] = {}
        self._size = 0
        self._outdated: dict[str, StreamerState] = {}

    def admit(self, streamer: StreamerState) -> None:
        for need, shortlist in self._shortlists.items():
            if misfit(need, streamer.traits) is None:
                self._list(streamer, shortlist)

    def expel(self, name: str) -> None:
        self._outdated.pop(name, None)
        for shortlist in self._listed_in.pop(name, ()):
            shortlist.expel(name)
            self._size -= 1

    def outdate(self, streamer: StreamerState) -> None:
        """Due for every change to a streamer other than its taking on a role."""
        self._outdated[streamer.name] = streamer

    def refresh(self) -> None:
        for name, streamer in self._outdated.items():
            for shortlist in self._listed_in.get(name, ()):
                shortlist.offer(streamer)
        self._outdated.clear()

    def shortlist(self, need: Constraints) -> CandidateHeap:
        shortlist = self._shortlists.get(need)
        if shortlist is None:
            if self._size > _ENTRIES_PER_STREAMER * len(self._fleet.streamers) + _SPARE_ENTRIES:
                self._shortlists, self._listed_in, self._size = {}, {}, 0
            shortlist = self._shortlists[need] = CandidateHeap(need)
            self._size += _ENTRIES_PER_SHORTLIST
            for traits in self._fleet.fit_pools(need):
                for streamer in self._fleet.pools[traits].values():
                    self._list(streamer, shortlist)
        return shortlist

    def winner(self, stream: StreamState, role: Role, spare_cpu_only: bool = False) -> StreamerState | None:
        """The best streamer that holds no counted role of the stream yet."""
        if self._outdated:
            self.refresh()
        need = stream.need(role)
        kbps, cpu = stream.cost(role)
        best = self.shortlist(need).best(kbps, cpu, stream.holders, spare_cpu_only)
        if best is not None and need.writes:
            for name in self._fleet.archives.of(stream.name):
                rival = self._fleet.streamers[name]
                may = name not in stream.holders and refusal(stream, role, rival) is None
                may = may and not (spare_cpu_only and cpu > rival.cpu_room)
                if may and rank(stream, role, rival) < rank(stream, role, best):
                    best = rival
        return best

    def winner_or_backup(self, stream: StreamState, role: Role) -> StreamerState | None:
        """The winner, and failing that the best backup to promote."""
        best = self.winner(stream, role)
        if best is not None or role is BACKUP or not stream.holders:
            return best
        backups = (self._fleet.streamers[name] for name in stream.holders_of(BACKUP))
        able = [streamer for streamer in backups if refusal(stream, role, streamer) is None]
        return min(able, key=lambda streamer: rank(stream, role, streamer), default=None)

    def _list(self, streamer: StreamerState, shortlist: CandidateHeap) -> None:
        shortlist.admit(streamer)
        self._listed_in.setdefault(streamer.name, []).append(shortlist)
        self._size += 1

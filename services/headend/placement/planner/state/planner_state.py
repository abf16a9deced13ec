"""Everything that the planner knows, and the few steps by which counted roles change.

These steps keep the layout, the projections, the ranking and the waiting demands in agreement.
"""

from collections.abc import Iterable

from headend.model.layout import Assignment, Cause, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.rules.demands import BACKUP, INGEST, StreamState
from headend.placement.planner.rules.load import NO_ROOM, Room, StreamerState
from headend.placement.planner.rules.ranking import Ranking
from headend.placement.planner.state.fleet import Fleet
from headend.placement.planner.state.layout import Layout
from headend.placement.planner.state.waiting import Waiting

_INGEST_ALONE = (INGEST,)


class State:
    def __init__(self, previous: Iterable[Assignment]) -> None:
        self.streams: dict[str, StreamState] = {}
        self.fleet = Fleet()
        self.streamers = self.fleet.streamers
        self.layout = Layout(previous)
        self.ranking = Ranking(self.fleet)
        self.waiting = Waiting()
        self.pinned: set[str] = set()  # streams
        self.spared: set[str] = set()  # streamers
        self.distrusted: set[str] = set()  # streamers
        self.dvr_namespaces: set[str] = set()
        self.edge_namespaces: set[str] = set()
        self.unmet_remnants: set[str] = set()  # streams
        # Streamers that may have gained room, with the least that each had since waiting work last looked.
        self.opened: dict[str, Room] = {}
        # Streamers that relief has to look at.
        self.unsettled: set[str] = set()

    def missing(self, stream: StreamState, role: Role) -> int:
        """How many of a counted role are called for and not filled on an online or frozen streamer."""
        if role is INGEST:
            count = stream.ingests
        elif not ((count := stream.wanted(role)) and stream.has_ingest()):
            return 0
        for name, held in stream.holders.items():
            if held is role and not self.streamers[name].offline:
                count -= 1
        return count if count > 0 else 0

    def reopen(self, stream: StreamState) -> None:
        """Have the stream's open demands tried. Due after its settings or its holders change."""
        name, waiting = stream.name, self.waiting
        for role in COUNTED_ROLES if stream.settings.dvr else _INGEST_ALONE:
            if name in waiting.parked[role] or name in waiting.fresh[role]:
                waiting.forget(name, role)
            if self.missing(stream, role):
                waiting.fresh[role][name] = stream

    def will_change(self, streamer: StreamerState) -> None:
        """Due before every change to a streamer other than its taking on a role."""
        name = streamer.name
        least = self.opened.get(name)
        if least is not NO_ROOM:
            room = streamer.room()
            self.opened[name] = room if least is None or room is NO_ROOM else Room(*map(min, least, room))
        self.ranking.outdate(streamer)
        self.unsettled.add(name)

    def hold(self, stream: StreamState, role: Role, streamer: StreamerState) -> None:
        self.layout.touch(stream.name)
        stream.holders[streamer.name] = streamer.held[stream.name] = role
        kbps, cpu = stream.cost(role)
        streamer.shift(kbps, cpu)
        if streamer.cpu_room < 0:
            self.unsettled.add(streamer.name)

    def release(self, stream_name: str, streamer_name: str, cause: Cause) -> None:
        """End a counted role. The stream, the streamer or both may be gone."""
        layout = self.layout
        layout.touch(stream_name)
        layout.ended_by.setdefault((stream_name, streamer_name), cause)
        holders = layout.counted_of[stream_name]
        # A role that was stuck on an overloaded streamer may be able to move to the one that this frees.
        self.unsettled.update(holders)
        role = holders.pop(streamer_name)
        if streamer := self.streamers.get(streamer_name):
            if streamer.online:  # otherwise it has no room before or after, and its return is a change of its own
                self.will_change(streamer)
            if stream := self.streams.get(stream_name):
                kbps, cpu = stream.cost(role)
                streamer.shift(-kbps, -cpu)
        del layout.counted_on[streamer_name][stream_name]

    def assign(self, stream: StreamState, role: Role, streamer: StreamerState) -> None:
        """Fill a demand. The role replaces a backup on this streamer, and its like on an offline one."""
        if stream.holders:
            if stream.holders.get(streamer.name) is BACKUP:
                self.release(stream.name, streamer.name, Cause.PROMOTION)
            holders = stream.holders_of(role)
            if len(holders) >= stream.wanted(role):
                offline = min(name for name in holders if self.streamers[name].offline)
                self.release(stream.name, offline, Cause.STREAMER_OFFLINE)
        self.hold(stream, role, streamer)
        # A stream that does not record has no other demand, and one that was never parked has nothing to forget.
        if stream.settings.dvr or stream.name in self.waiting.parked[role] or stream.name in self.waiting.fresh[role]:
            self.reopen(stream)

    def move(self, stream: StreamState, source: StreamerState, target: StreamerState, cause: Cause) -> None:
        role = stream.holders[source.name]
        self.release(stream.name, source.name, cause)
        if target.name in stream.holders:
            self.release(stream.name, target.name, Cause.PROMOTION)
        self.hold(stream, role, target)
        self.reopen(stream)

"""Everything that the planner knows, and the few steps by which counted roles change.

These steps keep the layout, the projections, the ranking and the waiting demands in agreement.
"""

from headend.model.layout import Cause, Role
from headend.model.roles import PROMOTED_FROM
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.load import NO_ROOM, Room, StreamerState, cause_to_leave
from headend.placement.planner.state.fleet import Fleet
from headend.placement.planner.state.layout import Layout
from headend.placement.planner.state.ranking_index import RankingIndex
from headend.placement.planner.state.role_index import RoleIndex
from headend.placement.planner.state.waiting import Waiting


class State:
    """Holds the streams, streamers, layout and waiting demands, which all steps of a run share."""

    def __init__(self, layout: Layout) -> None:
        self.streams: dict[str, StreamState] = {}
        self.fleet = Fleet()
        self.streamers = self.fleet.streamers
        self.layout = layout
        self.ranking = RankingIndex(self.fleet)
        self.waiting = Waiting()
        self.roles: RoleIndex | None = None  # kept only while some ingest waits
        self.pinned: set[str] = set()  # streams that relief may not move
        self.relief_exempt: set[str] = set()  # streamers that relief may not unload
        self.flapping: set[str] = set()  # streamers that keep going offline
        self.dvr_namespaces: set[str] = set()
        self.edge_namespaces: set[str] = set()
        self.unmet_remnants: set[str] = set()  # streams
        # Streamers that may have gained room, with the least that each had since waiting work last looked.
        self.room_before: dict[str, Room] = {}
        # Streamers that relief has to look at.
        self.changed_streamers: set[str] = set()

    def role_index(self) -> RoleIndex:
        """Returns the index of counted roles, and builds it on first use. `steps.preemption` keeps it up to date."""
        if self.roles is None:
            self.roles, self.layout.recently_touched = RoleIndex(self.streams, self.layout), set()
        return self.roles

    def drop_role_index(self) -> None:
        self.roles = self.layout.recently_touched = None

    def missing(self, stream: StreamState, role: Role) -> int:
        """Returns how many of a counted role are called for and not held by a streamer that can do it or is frozen."""
        if role is INGEST:
            count = stream.ingests
        elif not ((count := stream.wanted(role)) and stream.has_ingest()):
            return 0
        for name, held in stream.holders.items():
            if held is role and not cause_to_leave(stream, role, self.streamers[name]):
                count -= 1
        return count if count > 0 else 0

    def off_air(self, stream: StreamState) -> bool:
        """Tells whether no streamer runs the ingest that the stream calls for. One that cannot write still runs it."""
        return bool(stream.ingests) and all(self.streamers[name].offline for name in stream.holders_of(INGEST))

    def reopen(self, stream: StreamState) -> None:
        """Queues the stream's open demands to be tried. Call it after its settings or its holders change."""
        name, waiting = stream.name, self.waiting
        for role in stream.possible_roles:
            if name in waiting.blocked[role] or name in waiting.untried[role]:
                waiting.forget(name, role)
            if self.missing(stream, role):
                waiting.untried[role][name] = stream

    def will_change(self, streamer: StreamerState) -> None:
        """Records a streamer's room before a change. Call it for every change other than its taking on a role."""
        name = streamer.name
        least = self.room_before.get(name)
        if least is not NO_ROOM:
            room = streamer.room()
            self.room_before[name] = room if least is None or room is NO_ROOM else Room(*map(min, least, room))
        self.ranking.invalidate(streamer)
        self.changed_streamers.add(name)

    def hold(self, stream: StreamState, role: Role, streamer: StreamerState) -> None:
        """Gives a streamer a counted role and adds its cost. The caller has checked that it may take it."""
        self.layout.touch(stream.name)
        stream.holders[streamer.name] = streamer.held[stream.name] = role
        kbps, cpu = stream.cost(role)
        streamer.shift(kbps, cpu)
        if stream.archive_kbit:
            streamer.shift_fill(stream.fill(role))
        if streamer.cpu_room < 0:
            self.changed_streamers.add(streamer.name)

    def release(self, stream_name: str, streamer_name: str, cause: Cause) -> None:
        """Ends a counted role. The stream, the streamer or both may be gone."""
        layout = self.layout
        layout.touch(stream_name)
        layout.ended_by.setdefault((stream_name, streamer_name), cause)
        holders = layout.counted_of[stream_name]
        # A role that was stuck on an overloaded streamer may be able to move to the one that this frees.
        self.changed_streamers.update(holders)
        role = holders.pop(streamer_name)
        if streamer := self.streamers.get(streamer_name):
            if streamer.online:  # otherwise it has no room before or after, and its return is a change of its own
                self.will_change(streamer)
            if stream := self.streams.get(stream_name):
                kbps, cpu = stream.cost(role)
                streamer.shift(-kbps, -cpu)
                if stream.archive_kbit:
                    streamer.shift_fill(-stream.fill(role))
        del layout.counted_on[streamer_name][stream_name]

    def assign(self, stream: StreamState, role: Role, streamer: StreamerState) -> None:
        """Fills a demand. The role replaces a promoted role on this streamer, and the same role where it must leave."""
        if stream.holders:
            if stream.holders.get(streamer.name) in PROMOTED_FROM[role]:
                self.release(stream.name, streamer.name, Cause.PROMOTION)
            holders = stream.holders_of(role)
            if len(holders) >= stream.wanted(role):
                causes = ((name, cause_to_leave(stream, role, self.streamers[name])) for name in holders)
                self.release(stream.name, *min((name, cause) for name, cause in causes if cause))
        self.hold(stream, role, streamer)
        # There is nothing to update if this is the stream's only role and the demand was never queued.
        name, waiting = stream.name, self.waiting
        if len(stream.possible_roles) > 1 or name in waiting.blocked[role] or name in waiting.untried[role]:
            self.reopen(stream)

    def move(self, stream: StreamState, source: StreamerState, target: StreamerState, cause: Cause) -> None:
        """Moves the stream's role from one streamer to another, promoting the target if it holds a role."""
        role = stream.holders[source.name]
        self.release(stream.name, source.name, cause)
        if target.name in stream.holders:
            self.release(stream.name, target.name, Cause.PROMOTION)
        self.hold(stream, role, target)
        self.reopen(stream)

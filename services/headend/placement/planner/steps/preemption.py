"""Makes room for the waiting ingests whose streams ask for it, by moving and stopping other roles.

A pass tries every such ingest: higher priority first, and within a priority those that need the fewest moves. Passes
repeat until one changes nothing. The last depends only on the layout and the settings, and not on how this run or an
earlier one reached them. So a new planner repeats it exactly, and planning a plan changes nothing, although the search
has a budget. Each success puts a stream on the air and ends only roles of lower priority, so the passes end.
"""

from math import inf

from headend.model.layout import Cause, Role
from headend.model.stream import Preemption
from headend.placement.planner.queries.room.chains import Chain
from headend.placement.planner.queries.room.passes import Pass
from headend.placement.planner.queries.room.scope import Scope
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.fit import fit_failure
from headend.placement.planner.rules.load import StreamerState, promotion_overloads, refusal
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.role_index import RoleIndex


class Preempting:
    """Decides when a pass is due, and keeps the indexes that passes need while some ingest waits."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._new_roles: RoleIndex | None = None
        self._pass: Pass | None = None
        # The passes made since the last change, by whether they could rearrange the run's new roles.
        self._tried: set[bool] = set()
        self._room_seen: dict[str, object] = {}  # by streamer, when the last pass began
        self._moved: list[tuple[StreamState, Role, StreamerState]] = []  # in this run, with where each ran
        self._largest_kbps = 0  # of any role, then
        self._urgent = False

    def begin_run(self) -> None:
        """Notes the edits of streamers that could change a search's answer. Call it before any other step."""
        state, self._urgent = self._state, True
        for name in state.changed_streamers if self._tried else ():
            if not state.waiting.preempting or self._room_seen.get(name) != self._room_of(name):
                self._tried.clear()
                break

    def end_run(self) -> None:
        state = self._state
        self._new_roles, self._moved, self._pass = None, [], None
        if state.waiting.blocked[INGEST]:
            self._update()
        elif state.roles is not None:
            state.drop_role_index()
            self._tried, self._room_seen = set(), {}

    def is_urgent(self) -> bool:
        """Tells whether a pass is due before lesser work takes the room: the first of a run, or one after a success."""
        return self._urgent and self.has_work()

    def has_work(self) -> bool:
        """Tells whether some ingest asks for room, and something has changed since the last pass."""
        if not self._state.waiting.preempting:
            return bool(self._moved)
        self._update()
        return self._pass is not None or False not in self._tried or bool(self._moved)

    def place_above(self, priority: float) -> None:
        """Takes the pass down to this priority, whose own ingests have yet to be placed."""
        preempting = self._state.waiting.preempting
        if self._pass is None:
            if max(preempting, default=-inf) <= priority:
                return
            self._pass = self._begin_pass()
        for level in sorted((each for each in preempting if priority < each < self._pass.level), reverse=True):
            self._pass.level = level
            self._update()
            for chain in self._pass.chains(preempting.get(level, {}).values()):
                self._make(chain)
                self._update()

    def finish_pass(self) -> None:
        """Makes a pass, or the rest of one. Once passes find no more, takes back the moves that proved needless."""
        if self._pass is None and (False in self._tried or not self._state.waiting.preempting):
            self._move_back()
            return
        self.place_above(-inf)
        self._urgent = self._pass is not None and self._pass.succeeded
        self._pass = None

    def _update(self) -> None:
        """Brings the indexes up to date with the layout."""
        if touched := self._state.layout.recently_touched:
            for index in (self._state.roles, self._new_roles):
                if index is not None:
                    index.update(touched)
            touched.clear()
            self._tried.clear()

    def _begin_pass(self) -> Pass:
        state = self._state
        state.role_index()
        self._update()
        if self._new_roles is None:
            self._new_roles = RoleIndex(state.streams, state.layout, only_new=True)
        rearranges = bool(self._new_roles.groups) and True not in self._tried
        self._tried.add(rearranges)
        waiting = [stream for level in state.waiting.preempting.values() for stream in level.values()]
        scope = Scope(state, waiting, self._new_roles if rearranges else None)
        self._largest_kbps = scope.largest_kbps
        self._room_seen = {name: self._room_of(name) for name in state.streamers}
        return Pass(scope)

    def _room_of(self, name: str) -> object:
        """Returns what a search reads of a streamer. Its load matters only where its network is nearly full."""
        if (streamer := self._state.streamers.get(name)) is None:
            return ()
        load = streamer.kbps_room, streamer.load, streamer.archive_load, streamer.cpu_room, streamer.zone
        open_to = streamer.node_class, streamer.closed_reason, streamer.cannot_write, streamer.archive_full
        return open_to, streamer.slots, load if streamer.kbps_room < self._largest_kbps else None

    def _make(self, chain: Chain) -> None:
        """Makes a chain's changes. All roles leave before any arrives, since two may change places."""
        state = self._state
        for stream, role, source, target in chain.links:
            if source is not None:
                if target is not None and not state.layout.is_new(stream.name, source.name):
                    self._moved.append((stream, role, source))
                state.release(stream.name, source.name, Cause.PREEMPTED)
        for stream, role, _, target in chain.links:
            if target is not None:
                state.assign(stream, role, target)
            elif role is INGEST and stream.settings.preemption is Preemption.NONE:
                # Its other roles go at once, because their room may spare the next stream.
                for holder in sorted(stream.holders):
                    state.release(stream.name, holder, Cause.PREEMPTED)
            state.reopen(stream)
        for stream, role, source, target in chain.links:
            if role is INGEST and source is not None and target is not None:
                self._promote_standby(stream, target)

    def _promote_standby(self, stream: StreamState, target: StreamerState) -> None:
        """Gives a moved ingest to its standby, which has the video already, and its new place to a new standby."""
        state = self._state
        standby = state.ranking.standby_to_promote(stream, target.name)
        if standby is None or state.layout.is_new(stream.name, standby.name) or promotion_overloads(stream, standby):
            return
        if fit_failure(stream.constraints[Role.STANDBY], target.node_class) is None:
            state.move(stream, target, standby, Cause.PREEMPTED)
            state.assign(stream, Role.STANDBY, target)

    def _move_back(self) -> None:
        """Returns moved roles to where they ran, if later changes have left room there. Each is looked at once."""
        state, moved, self._moved = self._state, self._moved, []
        for stream, role, origin in moved:
            now = [name for name in sorted(stream.holders_of(role)) if state.layout.is_new(stream.name, name)]
            if now and origin.name not in stream.holders and refusal(stream, role, origin) is None:
                state.move(stream, state.streamers[now[0]], origin, Cause.PREEMPTED)

"""The planner's interface. Callers put edits in, `plan` decides, and questions are answered as of the last plan."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain

from headend.model.cluster import Cluster
from headend.model.layout import Assignment, Cause, Change, Move, Reason, Role, UnmetDemand
from headend.model.stream import Stream
from headend.model.streamer import Status, Streamer
from headend.placement.planner.plan_changes import PlanChanges
from headend.placement.planner.queries.unmet import unmet_demands
from headend.placement.planner.rules.load import NO_ROOM
from headend.placement.planner.state.edits import EditBatch
from headend.placement.planner.state.layout import Layout
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.state.waiting import Waiting
from headend.placement.planner.steps.changes import collect_changes
from headend.placement.planner.steps.draining import Draining
from headend.placement.planner.steps.following import all_unsettled, follow
from headend.placement.planner.steps.move_limit import MoveLimit
from headend.placement.planner.steps.order import decide_counted_roles
from headend.placement.planner.steps.preemption import Preempting
from headend.placement.planner.steps.relief import Relief
from headend.placement.planner.steps.review import queue_new, review


class Planner:
    """Keeps a layout up to date, at a cost in proportion to what each edit touches.

    Put every stream and streamer before the first `plan`: what `previous` names and was not put counts as removed.
    """

    def __init__(self, previous: Iterable[Assignment] | Layout = ()) -> None:
        self._state = State(previous if isinstance(previous, Layout) else Layout(previous))
        self._relief = Relief(self._state)
        self._draining = Draining(self._state)
        self._preempting = Preempting(self._state)
        layout = self._state.layout
        # Edits wait for `plan`, so that their order cannot matter. None stands for a removal.
        self._streams: dict[str, Stream | None] = dict.fromkeys(chain(layout.counted_of, layout.derived_of))
        self._streamers: dict[str, tuple[Streamer, Status] | None] = dict.fromkeys(layout.counted_on)
        self._unsettled: set[str] | None = None  # None unless it follows

    @property
    def state(self) -> State:
        """The planner's state, which callers may read and must not change."""
        return self._state

    def put_stream(self, stream: Stream) -> None:
        known = self._state.streams.get(stream.name)
        if known is not None and known.settings == stream:
            self._streams.pop(stream.name, None)
        else:
            self._streams[stream.name] = stream

    def remove_stream(self, name: str) -> None:
        self._streams[name] = None
        self._state.pinned.discard(name)

    def put_streamer(self, streamer: Streamer, status: Status) -> None:
        """Adds or updates a streamer.

        A status equal to the current one is the same measurement, so its `running=None` keeps the meaning that it had.
        """
        known = self._state.streamers.get(streamer.name)
        if known is not None and known.settings == streamer and known.status == status:
            self._streamers.pop(streamer.name, None)
        else:
            self._streamers[streamer.name] = streamer, status

    def remove_streamer(self, name: str) -> None:
        self._streamers[name] = None

    def pin(self, stream: str, pinned: bool) -> None:
        """Keeps network and CPU relief from moving a stream, or lifts that. Every other cause still moves it."""
        state = self._state
        if pinned:
            state.pinned.add(stream)
        elif stream in state.pinned:
            state.pinned.remove(stream)
            state.changed_streamers.update(state.layout.counted_of.get(stream, ()))

    def exempt_from_relief(self, streamer: str, exempt: bool) -> None:
        """Keeps network and CPU relief from moving anything off a streamer, or lifts that."""
        state = self._state
        if exempt:
            state.relief_exempt.add(streamer)
        elif streamer in state.relief_exempt:
            state.relief_exempt.remove(streamer)
            state.changed_streamers.add(streamer)

    def mark_flapping(self, streamer: str, flapping: bool) -> None:
        """Marks or unmarks a streamer that keeps going offline. It ranks last, and relief moves nothing to it."""
        state = self._state
        (state.flapping.add if flapping else state.flapping.discard)(streamer)
        if (known := state.streamers.get(streamer)) and known.flapping != flapping:
            known.flapping = flapping
            state.ranking.invalidate(known)
            state.room_before[streamer] = NO_ROOM  # so that relief which was stuck looks at it again

    def limit_moves(self, move_limit: MoveLimit | None) -> None:
        """Limits the moves that drains make. With no limit, one plan takes every drain as far as it can go."""
        self._draining.move_limit = move_limit

    def drain_is_paused(self) -> bool:
        """Tells whether the move limit held back a move in the last plan."""
        return self._draining.paused

    def rebalance(self, move: Move) -> list[Change]:
        """Make a move that has no obstacle, and whatever the room that it frees allows."""
        state = self._state
        source, target = state.streamers[move.source], state.streamers[move.target]
        state.move(state.streams[move.stream], source, target, Cause.REBALANCE)
        return self.plan()

    def reassign_failed(self, failed: Move) -> list[Change]:
        """Moves a role that never came live off its new streamer, if that is cordoned and there is another place."""
        state = self._state
        source = state.streamers.get(failed.target)
        if (
            source is None
            or source.closed_reason is not Reason.CORDONED
            or source.held.get(failed.stream) is not failed.role
        ):
            return []
        stream = state.streams[failed.stream]
        if (target := state.ranking.winner_or_promotion(stream, failed.role, leaving=source.name)) is None:
            return []
        state.move(stream, source, target, Cause.DRAIN)
        return self.plan()

    def lift_holds(self) -> None:
        """Undoes every `pin`, `exempt_from_relief` and `mark_flapping`."""
        state = self._state
        holds = (self.pin, state.pinned), (self.exempt_from_relief, state.relief_exempt)
        for hold, names in (*holds, (self.mark_flapping, state.flapping)):
            for name in list(names):
                hold(name, False)

    def follow(self, roles: Mapping[str, Mapping[str, Role]]) -> None:
        """Take in the edits, and these streams' roles as another planner decided them. Decide nothing.

        The next `plan` decides as a new planner would, given the same cluster and layout, and visits far fewer streams.
        """
        state = self._state
        if self._unsettled is None:
            self._unsettled, state.waiting = set(self.waiting()), Waiting()
            state.drop_role_index()
            self._relief, self._draining, self._preempting = Relief(state), Draining(state), Preempting(state)
        streamers, streams = self._streamers, self._streams
        self._streamers, self._streams = {}, {}
        follow(state, streamers, streams, roles, self._unsettled)

    def unsettled(self) -> Set[str]:
        """Returns the streams of a following planner that lack a role, or have one that must end."""
        return self._unsettled or set()

    def plan(self) -> list[Change]:
        """Take in the edits, and return the difference from the last layout: by stream, removals first."""
        return list(self.plan_by_stream().each())

    def plan_by_stream(self) -> PlanChanges:
        """As `plan`, and much cheaper where many streams are placed."""
        state = self._state
        streams, streamers = self._apply_edits() if self._unsettled is None else self._stop_following()
        for name in sorted(streams):
            review(state, name)
        for name in streamers:
            if name not in state.streamers:
                state.layout.counted_on.pop(name, None)
        decide_counted_roles(state, self._relief, self._draining, self._preempting)
        return collect_changes(state)

    def _apply_edits(self) -> tuple[Set[str], Iterable[str]]:
        """Returns the streams to review, and the streamers that may be gone."""
        streamers, streams = self._streamers, self._streams
        self._streamers, self._streams = {}, {}
        edits = EditBatch(self._state)
        edits.apply(streamers, streams)
        if edits.was_first:
            edits.to_review |= all_unsettled(self._state)
        queue_new(self._state, edits.added)
        return edits.to_review, streamers

    def _stop_following(self) -> tuple[Set[str], Iterable[str]]:
        """As `_apply_edits`, and every streamer counts as new, as in a first plan."""
        self.follow({})
        state, unsettled, self._unsettled = self._state, self.unsettled(), None
        state.changed_streamers = set(state.streamers)
        state.room_before = dict.fromkeys(sorted(state.streamers), NO_ROOM)
        return unsettled, list(state.layout.counted_on)

    def layout_of(self, stream: str) -> Mapping[str, Role]:
        """Returns a copy of the stream's role on each streamer."""
        return self._state.layout.of(stream)

    def roles_on(self, streamer: str) -> Mapping[str, Role]:
        """Returns a copy of the streamer's role for each stream."""
        return self._state.layout.on(streamer)

    def assignments(self) -> Iterator[Assignment]:
        """Yields every assignment, sorted. Read to the end before the next `plan`."""
        return self._state.layout.assignments()

    def waiting(self) -> Set[str]:
        """Returns the names of the streams and orphans that have an unmet demand."""
        return set(self.each_waiting())

    def each_waiting(self) -> Iterator[str]:
        """Yields the names in `waiting`, some perhaps twice, without a copy. Finish before the next `plan`."""
        return chain(*self._state.waiting.blocked.values(), self._state.unmet_remnants)

    def unmet(self, streams: Iterable[str] | None = None) -> Iterator[UnmetDemand]:
        """The unmet demands of these streams, or of all, sorted by stream."""
        return iter(unmet_demands(self._state, self.waiting() if streams is None else streams))


@dataclass(frozen=True, slots=True)
class Plan:
    """Holds the result of planning a whole cluster: the layout, how it differs from the last, and what is unmet."""

    assignments: Sequence[Assignment]
    changes: Sequence[Change]
    unmet: Sequence[UnmetDemand]


def plan_cluster(cluster: Cluster) -> Plan:
    """Plans a cluster once, starting from the assignments that it holds."""
    return plan_with_state(cluster)[0]


def plan_with_state(cluster: Cluster) -> tuple[Plan, State]:
    """Like `plan_cluster`, and also returns the state that the plan left, for queries."""
    planner, default_status = Planner(cluster.assignments), Status()
    for streamer in cluster.streamers:
        planner.put_streamer(streamer, cluster.statuses.get(streamer.name, default_status))
    for stream in cluster.streams:
        planner.put_stream(stream)
    changes = planner.plan()
    return Plan(list(planner.assignments()), changes, list(planner.unmet())), planner.state

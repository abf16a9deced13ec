"""Sets the order in which one run decides counted roles. After each step, the most urgent with work comes next."""

from heapq import heappop
from math import inf

from headend.model.layout import Cause
from headend.model.roles import COUNTED_ROLES, PROMOTED_FROM
from headend.placement.planner.rules.demands import INGEST
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.draining import Draining
from headend.placement.planner.steps.excess import shed_ingests, shed_the_rest
from headend.placement.planner.steps.placing import Placing
from headend.placement.planner.steps.preemption import Preempting
from headend.placement.planner.steps.relief import Relief

_PROMOTION_TARGETS = tuple(role for role in COUNTED_ROLES if PROMOTED_FROM[role])


def decide_counted_roles(state: State, relief: Relief, draining: Draining, preempting: Preempting) -> None:
    """Runs the steps until none has work left."""
    waiting, placing = state.waiting, Placing(state, preempting)
    preempting.begin_run()
    changed = (state.streamers[name] for name in sorted(state.changed_streamers) if name in state.streamers)
    over_limit = [streamer for streamer in changed if streamer.online and len(streamer.held) > streamer.slots]
    shed_ingests(state, over_limit)
    rematch = draining.paused = False
    while True:
        if state.room_before:
            rematch = rematch or bool(placing.unplaced_groups)
            _unblock_waiting_work(state, relief, draining)
        if waiting.has_work(INGEST):
            placing.place(INGEST)
        elif preempting.is_urgent():
            preempting.finish_pass()
        elif placing.without_ingest:
            # One at a time, lowest priority first: the slots that one frees may give the next its ingest.
            _end_copies(state, heappop(placing.without_ingest)[1])
        elif rematch:
            # Room that does not fit a blocked ingest may still take a new one that is in its way.
            waiting.unblocked[INGEST] = dict.fromkeys(placing.unplaced_groups, -inf)
            placing.unplaced_groups, rematch = set(), False
        elif over_limit:
            shed_the_rest(state, over_limit)
            over_limit = []
        elif role := next(filter(waiting.has_work, COUNTED_ROLES), None):
            placing.place(role)
        elif relief.has_work():
            draining.restart(state.changed_streamers)
            relief.relieve()
        elif draining.has_work():
            draining.move_one()
        elif preempting.has_work():
            preempting.finish_pass()
        else:
            break
    preempting.end_run()
    state.ranking.refresh()


def _unblock_waiting_work(state: State, relief: Relief, draining: Draining) -> None:
    """Tells all waiting work about the streamers that may have gained room."""
    room_before, state.room_before = state.room_before, {}
    for name, had in room_before.items():
        streamer = state.streamers[name]
        if streamer.closed_reason is None:
            has = streamer.room()
            state.waiting.unblock(streamer.node_class, had, has)
            relief.unblock(streamer.node_class, had, has)
            draining.unblock(streamer, had, has)
        if streamer.online:  # a cordon does not keep a standby from being promoted
            _retry_promotions(state, streamer)


def _retry_promotions(state: State, streamer: StreamerState) -> None:
    """Reopens the demands that a promotion here would fill. It takes no slot, so it needs no gain in room."""
    for role in _PROMOTION_TARGETS:
        for name in state.waiting.blocked[role].keys() & streamer.held.keys():
            if refusal(state.streams[name], role, streamer) is None:
                state.reopen(state.streams[name])


def _end_copies(state: State, name: str) -> None:
    """Ends the other counted roles of a stream that is left with no ingest."""
    stream = state.streams[name]
    if stream.holders and not stream.has_ingest():
        for holder in list(stream.holders):
            state.release(name, holder, Cause.NO_DEMAND)
        state.reopen(stream)

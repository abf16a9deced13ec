"""The order in which one run decides counted roles. After any step, the most urgent step that is due comes next."""

from heapq import heappop
from math import inf

from headend.model.layout import Cause
from headend.placement.planner.rules.demands import BACKUP, INGEST, RECORD
from headend.placement.planner.rules.load import StreamerState, refusal
from headend.placement.planner.state.planner_state import State
from headend.placement.planner.steps.draining import Draining
from headend.placement.planner.steps.excess import shed_ingests, shed_the_rest
from headend.placement.planner.steps.placing import Placing
from headend.placement.planner.steps.relief import Relief


def settle(state: State, relief: Relief, draining: Draining) -> None:
    waiting, placing = state.waiting, Placing(state)
    changed = (state.streamers[name] for name in sorted(state.unsettled) if name in state.streamers)
    crowded = [streamer for streamer in changed if streamer.online and len(streamer.held) > streamer.slots]
    shed_ingests(state, crowded)
    rematch = draining.paused = False
    while True:
        if state.opened:
            rematch = rematch or bool(placing.stranded)
            _announce_room(state, relief, draining)
        if waiting.is_due(INGEST):
            placing.place(INGEST)
        elif placing.dark:
            # One at a time, lowest priority first: the slots of one may save the next, copies and all.
            _end_copies(state, heappop(placing.dark)[1])
        elif rematch:
            # Room that does not fit a stranded ingest may still take a new one that is in its way.
            waiting.woken[INGEST] = dict.fromkeys(placing.stranded, -inf)
            placing.stranded, rematch = set(), False
        elif crowded:
            shed_the_rest(state, crowded)
            crowded = []
        elif waiting.is_due(RECORD):
            placing.place(RECORD)
        elif waiting.is_due(BACKUP):
            placing.place(BACKUP)
        elif relief.is_due():
            draining.notice(state.unsettled)
            relief.relieve()
        elif draining.is_due():
            draining.move_one()
        else:
            break
    state.ranking.refresh()


def _announce_room(state: State, relief: Relief, draining: Draining) -> None:
    opened, state.opened = state.opened, {}
    for name, had in opened.items():
        streamer = state.streamers[name]
        if streamer.closure is None:
            has = streamer.room()
            state.waiting.wake(streamer.traits, had, has)
            relief.wake(streamer.traits, had, has)
            draining.wake(streamer, had, has)
            _offer_promotions(state, streamer)


def _offer_promotions(state: State, streamer: StreamerState) -> None:
    """A promotion takes no slot, so it can become possible on a streamer that has no room."""
    for role in (INGEST, RECORD):
        for name in state.waiting.parked[role].keys() & streamer.held.keys():
            if refusal(state.streams[name], role, streamer) is None:
                state.reopen(state.streams[name])


def _end_copies(state: State, name: str) -> None:
    stream = state.streams[name]
    if stream.holders and not stream.has_ingest():
        for holder in list(stream.holders):
            state.release(name, holder, Cause.NO_DEMAND)
        state.reopen(stream)

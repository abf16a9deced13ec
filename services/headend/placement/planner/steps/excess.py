"""Brings online streamers down to their stream limit, which is hard.

The excess leaves out the copies of streams that end up with no ingest, and shedding can itself cost a stream its
ingest. So it goes in two steps. Ingests beyond the limit have to leave whatever else happens, and go first. The rest
is counted once it is known which streams have an ingest, and takes no stream off the air.
"""

from collections.abc import Iterable
from typing import Final

from headend.model.layout import Cause, Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.rules.load import StreamerState, cause_to_leave
from headend.placement.planner.state.planner_state import State

_GIVEN_UP_FIRST: Final = COUNTED_ROLES[::-1]


def shed_ingests(state: State, over_limit: Iterable[StreamerState]) -> None:
    """Ends the ingests that by themselves pass a streamer's limit."""
    _shed(state, over_limit, (INGEST,), move_ingests=False)


def shed_the_rest(state: State, over_limit: Iterable[StreamerState]) -> None:
    """Removes the remaining excess: first what has another place, and then in reverse order of placing."""
    _shed(state, over_limit, _GIVEN_UP_FIRST, move_ingests=True)


def _shed(state: State, over_limit: Iterable[StreamerState], roles: tuple[Role, ...], move_ingests: bool) -> None:
    """What leaves becomes an open demand, and competes with the others in the usual order.

    Places are reserved meanwhile, so that two roles do not both count on the same one.
    """
    reserved: list[tuple[StreamState, Role, StreamerState]] = []
    shed: list[StreamState] = []
    for streamer in over_limit:
        held = [(state.streams[name], role) for name, role in streamer.held.items() if role in roles]
        held.sort(key=lambda pair: (roles.index(pair[1]), pair[0].settings.priority, pair[0].name))
        turn = {stream: place for place, (stream, _) in enumerate(held)}
        # What cannot be written here moves in any case, so it must not push out a role that could stay.
        held.sort(key=lambda pair: not cause_to_leave(pair[0], pair[1], streamer))
        excess, immovable = len(held) - int(streamer.slots), []
        for stream, role in held:
            if excess <= 0:
                break
            target = state.ranking.winner_or_promotion(stream, role, leaving=streamer.name)
            if target is None:
                immovable.append(stream)
                continue
            excess -= 1
            if role is INGEST and move_ingests:
                state.move(stream, streamer, target, Cause.STREAM_LIMIT)
                continue
            state.release(stream.name, streamer.name, Cause.STREAM_LIMIT)
            shed.append(stream)
            if target.name not in stream.holders:
                state.hold(stream, role, target)
                reserved.append((stream, role, target))
        for stream in sorted(immovable, key=turn.__getitem__)[: max(excess, 0)]:
            state.release(stream.name, streamer.name, Cause.STREAM_LIMIT)
            shed.append(stream)
    for stream, role, target in reserved:
        if stream.holders[target.name] is role:  # a reserved backup may have been promoted
            state.release(stream.name, target.name, Cause.STREAM_LIMIT)
    for stream in shed:
        state.reopen(stream)

"""Tries the loss of one streamer on a planner, and takes it back. Never use it on the planner that leads."""

from dataclasses import replace

from headend.model.layout import Action, Cause
from headend.model.roles import COUNTED_ROLES
from headend.model.streamer import Connection
from headend.placement.planner.planner import Planner
from headend.placement.planner.rules.demands import INGEST


def off_air_after_loss(planner: Planner, name: str) -> list[str]:
    """Returns, sorted, the streams that would go off the air if the streamer went offline.

    They include those that pre-emption would stop, on other streamers, to make room for its own.
    """
    state = planner.state
    streamer = state.streamers[name]
    if streamer.offline or INGEST not in streamer.held.values():
        return []
    settings, status = streamer.settings, replace(streamer.status, running=streamer.running)
    ingested = {stream for stream, role in streamer.held.items() if role is INGEST}
    planner.put_streamer(settings, replace(status, connection=Connection.OFFLINE))
    changes = [change for change in planner.plan() if change.role in COUNTED_ROLES]
    ingested.update(change.stream for change in changes if change.cause is Cause.PREEMPTED and change.role is INGEST)
    off_air = sorted(stream for stream in ingested if state.off_air(state.streams[stream]))
    for action, stream, holder, role, _ in reversed(changes):
        if action is Action.ADD:
            state.release(stream, holder, Cause.NO_DEMAND)
        else:
            state.hold(state.streams[stream], role, state.streamers[holder])
    for stream in {change.stream for change in changes}:
        state.reopen(state.streams[stream])
    planner.put_streamer(settings, status)
    planner.plan()
    return off_air

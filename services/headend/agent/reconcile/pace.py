"""How long the agent may wait for its next pass, if no component asks for one sooner.

A pass costs the agent and MediaMTX by the stream. So a machine with many streams makes fewer, but only while none is
starting, losing its video, or waiting to try another source. Other timers, such as the next reconnection to a camera
that is down, may then end up to a second late.
"""

from collections.abc import Mapping

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import NO_FRAME_SECONDS, Observations, State
from headend.agent.reconcile.reconciler import Plan

INTERVAL_SECONDS = 1.0
_OVERLAP_SECONDS = 0.2  # while a recorder waits for its first segment from a new ingest
_LONGEST_SECONDS = 2.0  # as long as lies between two looks at a stream's frames
_STREAMS_PER_SECOND = 250
_DOUBT_SECONDS = NO_FRAME_SECONDS / 2


def pass_interval(streams: Mapping[str, DesiredStream], observed: Observations, plan: Plan) -> float:
    """Return the seconds from this plan until the next."""
    if plan.awaited_segments:
        return _OVERLAP_SECONDS
    seconds = min(len(streams) / _STREAMS_PER_SECOND, _LONGEST_SECONDS)
    if seconds <= INTERVAL_SECONDS or observed.server_error:
        return INTERVAL_SECONDS
    for name, status in plan.statuses.items():
        if status.state is State.STARTING or name not in streams:
            return INTERVAL_SECONDS
        if status.state is State.FAILING and (len(streams[name].sources) > 1 or name in plan.conversions):
            return INTERVAL_SECONDS  # it waits to try something else
    for path in observed.paths.values():
        if path.ready and max(path.video.silent_seconds, path.video.unwritten_seconds) >= _DOUBT_SECONDS:
            return INTERVAL_SECONDS
    return seconds

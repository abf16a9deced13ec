"""Tells which waiting ingests the network has no room for, however they are arranged.

Placing the costliest first packs best, but where room is short one large stream takes the place of several small ones.
So among streams that ask for pre-emption, the largest wait until the others have been tried.
"""

from collections import defaultdict
from collections.abc import Iterable

from headend.model.streamer import Kind
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.state.planner_state import State


def beyond_the_room(state: State, streams: Iterable[StreamState]) -> set[StreamState]:
    """Returns the streams that are left once the smallest have taken all the free traffic of their namespace.

    Labels are ignored, because moves can bring room from a streamer that does not fit to one that does.
    """
    rooms: defaultdict[str, list[float]] = defaultdict(list)
    for streamer in state.streamers.values():
        if streamer.settings.kind is Kind.STREAMER and streamer.settings.approved and not streamer.closed_reason:
            rooms[streamer.settings.namespace].append(max(streamer.kbps_room, 0))
    free = {namespace: sum(sorted(each)) for namespace, each in rooms.items()}  # sorted, so that rounding is the same
    beyond = set()
    for stream in sorted(streams, key=lambda stream: (stream.ingest_kbps, stream.name)):
        if (namespace := stream.settings.namespace) in free:
            free[namespace] -= stream.ingest_kbps
            if free[namespace] < 0:
                beyond.add(stream)
    return beyond

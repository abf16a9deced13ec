"""Orders the streamers that may take a counted role. The first of them wins it."""

from typing import Final

from headend.model.labels import preferences_met
from headend.model.layout import Role
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState

Rank = tuple[bool, bool, int, bool, float, int, str]
# The positions in a rank that the candidate heap reads back. They count from the end, so a new criterion shifts none.
ROLES_HELD: Final = -2
NAME: Final = -1


def rank_key(
    streamer: StreamerState, writes: bool, preferences: int, over_cpu: bool = False, has_archive: bool = False
) -> Rank:
    """Returns a streamer's rank. The lowest wins, and this is the only place that says in which order criteria count.

    The last two arguments differ from stream to stream. A candidate heap serves many streams, so it leaves them out.
    """
    return (
        streamer.flapping,
        over_cpu,
        -preferences,
        not has_archive,
        streamer.load + streamer.archive_load if writes else streamer.load,
        len(streamer.held),
        streamer.name,
    )


def rank(stream: StreamState, role: Role, streamer: StreamerState) -> Rank:
    """Returns a streamer's rank for one role of one stream. A role that this one would replace frees its CPU."""
    constraints, cpu = stream.constraints[role], stream.cost(role)[1]
    if held := stream.holders.get(streamer.name):
        cpu -= stream.cost(held)[1]
    preferences = preferences_met(constraints.labels, streamer.node_class.labels)
    has_archive = constraints.writes and stream.name in streamer.status.archives
    return rank_key(streamer, constraints.writes, preferences, cpu > streamer.cpu_room, has_archive)

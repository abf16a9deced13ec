"""Orders the streamers that may take a counted role. The first of them wins it."""

from typing import Final

from headend.model.labels import preferences_met
from headend.model.layout import Role
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState
from headend.placement.planner.rules.zones import NO_ZONES, ZoneCounts, keep_apart

Rank = tuple[bool, bool, bool, int, int, bool, float, int, str]
# The positions in a rank that others read back. Most count from the end, so a new criterion shifts none.
FLAPPING: Final = 0
ROLES_HELD: Final = -2
NAME: Final = -1


def rank_key(
    streamer: StreamerState, writes: bool, preferences: int, over_cpu: bool = False, has_archive: bool = False
) -> Rank:
    """Returns a streamer's rank. The lowest wins, and this is the only place that says in which order criteria count.

    The last two arguments differ from stream to stream, as do the criteria that `penalized` sets. An index of
    candidates serves many streams, so it leaves them out.
    """
    return (
        streamer.flapping,
        over_cpu,
        False,  # over its predicted fill
        0,  # the roles in its zone from which this one keeps apart
        -preferences,
        not has_archive,
        streamer.load + streamer.archive_load if writes else streamer.load,
        len(streamer.held),
        streamer.name,
    )


def penalized(key: Rank, over_cpu: bool, over_fill: bool, in_zone: int) -> Rank:
    """Returns a rank with the criteria set that depend on the role's cost and on the stream's other roles."""
    return (key[FLAPPING], over_cpu, over_fill, in_zone, key[4], key[5], key[6], key[7], key[8])


def rank(stream: StreamState, role: Role, streamer: StreamerState, zones: ZoneCounts = NO_ZONES) -> Rank:
    """Returns a streamer's rank for one role of one stream. A role that this one would replace frees its cost."""
    constraints, cpu = stream.constraints[role], stream.cost(role)[1]
    if held := stream.holders.get(streamer.name):
        cpu -= stream.cost(held)[1]
    preferences = preferences_met(constraints.labels, streamer.node_class.labels)
    has_archive = constraints.writes and stream.name in streamer.status.archives
    key = rank_key(streamer, constraints.writes, preferences, has_archive=has_archive)
    in_zone = roles_in_zone(stream, role, streamer, zones)
    return penalized(key, cpu > streamer.cpu_room, overfills(stream, role, streamer), in_zone)


def overfills(stream: StreamState, role: Role, streamer: StreamerState) -> bool:
    """Tells whether the role writes, and the streamer's predicted fill with it would pass the limit."""
    held, fill = stream.holders.get(streamer.name), stream.fill(role)
    return fill > 0 and fill - (stream.fill(held) if held else 0) > streamer.fill_room


def roles_in_zone(stream: StreamState, role: Role, streamer: StreamerState, zones: ZoneCounts) -> int:
    """Returns the count of the streamer's zone, less a role of its own that would be promoted to this one."""
    if not (count := zones.get(streamer.zone, 0)):
        return 0
    held = stream.holders.get(streamer.name)
    return count - (held is not None and held is not role and keep_apart(stream, role, held))

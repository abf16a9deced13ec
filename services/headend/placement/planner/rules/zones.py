"""Says which roles of a stream keep to different zones: the ingest and the standby, and the roles that write.

A streamer with no zone is a zone of its own. It holds one role of a stream at most, so it never shares one.
"""

from collections.abc import Mapping
from typing import Final

from headend.model.layout import Role
from headend.model.roles import SINGLE_ROLES, SOURCE_ROLES
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState, cause_to_leave

# For each zone, how many roles it holds from which a role keeps apart. Zones that hold none are left out.
ZoneCounts = Mapping[str, int]
NO_ZONES: Final[ZoneCounts] = {}


def keep_apart(stream: StreamState, role: Role, other: Role) -> bool:
    """Tells whether two counted roles of the stream belong in different zones."""
    return (role in SOURCE_ROLES and other in SOURCE_ROLES) or (stream.writes(role) and stream.writes(other))


def zone_counts(
    stream: StreamState, role: Role, streamers: Mapping[str, StreamerState], leaving: str = ""
) -> ZoneCounts:
    """Counts by zone the online roles from which this one keeps apart, without the one that it would replace.

    `leaving` names the streamer that gives its role up. Without it, that is whichever holds the same role and must
    leave, or holds a role of which there is only one.
    """
    counts: dict[str, int] = {}
    for name, held in stream.holders.items():
        streamer = streamers[name]
        if not (streamer.zone and streamer.online) or name == leaving or not keep_apart(stream, role, held):
            continue
        if leaving or held is not role or not (role in SINGLE_ROLES or cause_to_leave(stream, role, streamer)):
            counts[streamer.zone] = counts.get(streamer.zone, 0) + 1
    return counts

"""Finds the roles of a stream that should keep apart and share a zone."""

from collections.abc import Mapping
from typing import NamedTuple

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES, SOURCE_ROLES
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState


class SharedZone(NamedTuple):
    """Names two or more online roles of one stream that would fail together."""

    zone: str
    archive: bool  # they write the archive. Otherwise they are the ingest and the standby
    holders: tuple[tuple[str, Role], ...]  # streamers and their roles, in the order of placing


def shared_zones(stream: StreamState, streamers: Mapping[str, StreamerState]) -> list[SharedZone]:
    """Returns each group of the stream's roles that shares a zone, sorted by zone."""
    if len(stream.holders) < 2:
        return []
    groups: dict[tuple[str, bool], list[tuple[str, Role]]] = {}
    for name, role in stream.holders.items():
        if (streamer := streamers[name]).zone and streamer.online:
            if role in SOURCE_ROLES:
                groups.setdefault((streamer.zone, False), []).append((name, role))
            if stream.writes(role):
                groups.setdefault((streamer.zone, True), []).append((name, role))
    return [
        SharedZone(zone, archive, tuple(sorted(holders, key=lambda pair: (COUNTED_ROLES.index(pair[1]), pair[0]))))
        for (zone, archive), holders in sorted(groups.items())
        if len(holders) > 1
    ]

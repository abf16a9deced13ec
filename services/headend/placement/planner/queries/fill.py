"""Predicts how full a streamer's archive disks will get, and how much of its retentions it can keep."""

from collections.abc import Mapping
from typing import Final, NamedTuple

from headend.model.layout import Role
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.rules.load import StreamerState

_SECONDS_PER_DAY: Final = 86_400


class Shortfall(NamedTuple):
    """Describes a streamer whose predicted fill passes `limits.dvr_percent`."""

    percent: float  # the predicted fill, which may be above 100
    days_kept: float  # of each stream, within the limit. A shorter retention is kept whole
    days_wanted: float  # the longest retention


def predicted_fill(
    streamer: StreamerState, stream: StreamState | None = None, role: Role | None = None
) -> float | None:
    """Returns the predicted fill in percent, or None if the streamer does not report the size of its disks.

    With a stream, returns the fill as it would be if the streamer held that role.
    """
    if not streamer.status.archive_gb:
        return None
    kbit = streamer.fill_kbit
    if stream is not None and role in stream.possible_roles:
        held = stream.holders.get(streamer.name)
        kbit += stream.fill(role) - (stream.fill(held) if held else 0)
    return 100 * kbit / streamer.archive_kbit


def shortfall(streamer: StreamerState, streams: Mapping[str, StreamState]) -> Shortfall | None:
    """Returns how much the streamer can keep, if that is less than its retentions. Otherwise returns None, at once."""
    if streamer.fill_room >= 0:
        return None
    written = sorted(
        (dvr.retention.total_seconds(), stream.settings.bitrate_kbps)
        for name, role in streamer.held.items()
        if (stream := streams[name]).fill(role) and (dvr := stream.settings.dvr)
    )
    # All archives grow together, and each stops at its retention, until the limit is reached.
    room, kbps = streamer.fill_limit_kbit, sum(bitrate for _, bitrate in written)
    for retention, bitrate in written[:-1]:
        if retention * kbps > room:
            break
        room, kbps = room - retention * bitrate, kbps - bitrate
    percent = 100 * streamer.fill_kbit / streamer.archive_kbit
    return Shortfall(percent, room / kbps / _SECONDS_PER_DAY, written[-1][0] / _SECONDS_PER_DAY)

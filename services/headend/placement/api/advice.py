"""Warns of what a layout allows and an operator should know: disks that are too small, and copies in one zone. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from headend.model.wording import counted
from headend.placement.api.view import Read
from headend.placement.api.wording import some_names
from headend.placement.planner.queries.fill import Shortfall, shortfall
from headend.placement.planner.queries.shared_zones import shared_zones
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.state.planner_state import State
from headend.v1 import explanation_pb2 as pb
from headend.v1.placement_pb2 import SummarizeLayoutResponse

MAX_OF_A_KIND = 100

_CURE = "`headend rebalance` parts them if another zone has room."


def advise(state: State, summary: SummarizeLayoutResponse) -> Read[None]:
    """Add the advice to a summary."""
    short = {}
    for name in list(state.streamers):
        if (streamer := state.streamers.get(name)) and not streamer.offline:
            short[name] = shortfall(streamer, state.streams)
        yield
    found = {name: each for name, each in short.items() if each and name in state.streamers}
    summary.advice.extend(too_small(state, found, "cannot"))
    summary.advice.extend((yield from _zones_shared(state))[:MAX_OF_A_KIND])
    for entry in summary.streamers if found else ():
        if entry.streamer in found:
            entry.keepable_days = found[entry.streamer].days_kept


def shortfalls(state: State) -> dict[str, Shortfall]:
    """Return the streamers that cannot keep their retentions. An offline one is left out, since it writes nothing."""
    return {
        name: found
        for name, streamer in state.streamers.items()
        if not streamer.offline and (found := shortfall(streamer, state.streams))
    }


def worsened(before: Mapping[str, Shortfall], state: State) -> list[pb.Warning]:
    """Warn of each streamer that cannot keep its retentions, and is fuller than it was."""
    after = shortfalls(state)
    fuller = {name: now for name, now in after.items() if name not in before or now.percent > before[name].percent}
    return too_small(state, fuller, "could not")


def too_small(state: State, short: Mapping[str, Shortfall], verb: str) -> list[pb.Warning]:
    """Word the worst shortfalls."""
    warnings = []
    for name in sorted(short, key=lambda name: (-short[name].percent, name))[:MAX_OF_A_KIND]:
        (_, kept, wanted), size = short[name], state.streamers[name].status.archive_gb
        message = (
            f"{name} {verb} keep its retentions: its {size:,g} GB hold {_days(kept)} of its recordings,"
            f" and the longest retention is {_days(wanted)}."
        )
        warnings.append(pb.Warning(kind=pb.WARNING_KIND_ARCHIVE_TOO_SMALL, streamer=name, message=message))
    return warnings


def zones_shared_by(state: State, stream: StreamState) -> Iterator[pb.Warning]:
    """Name the roles of one stream that share a zone."""
    for zone, _, holders in shared_zones(stream, state.streamers):
        *others, last = (f"the {role} on {streamer}" for streamer, role in holders)
        message = f"The zone {zone} holds {', '.join(others)} and {last}, which would fail together. {_CURE}"
        yield pb.Warning(kind=pb.WARNING_KIND_SHARED_ZONE, stream=stream.name, message=message)


def _zones_shared(state: State) -> Read[list[pb.Warning]]:
    """Warn once for each zone and group of roles, with the most streams first."""
    if not any(streamer.zone for streamer in state.streamers.values()):
        return []
    streams: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for name in list(state.streams):
        if stream := state.streams.get(name):
            for shared in shared_zones(stream, state.streamers):
                streams[shared.zone, shared.archive].append(name)
        yield
    warnings = []
    for (zone, archive), names in sorted(streams.items(), key=lambda item: (-len(item[1]), item[0])):
        roles = "more than one copy of the archive" if archive else "both the ingest and the standby"
        message = f"The zone {zone} holds {roles} of {some_names(names)}. {_CURE}"
        warnings.append(pb.Warning(kind=pb.WARNING_KIND_SHARED_ZONE, stream=min(names), message=message))
    return warnings


def _days(days: float) -> str:
    """Word a time in days, or in a smaller unit if it is less than one."""
    amount, unit = (days, "day") if days >= 1 else (days * 24, "hour") if days * 24 >= 1 else (days * 1440, "minute")
    return counted(round(amount), unit) if round(amount, 1).is_integer() else f"{amount:,.1f} {unit}s"

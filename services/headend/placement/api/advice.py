"""Warns of what a layout allows and an operator should know: disks that are too small, and copies in one zone. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import NamedTuple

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


class Together(NamedTuple):
    """Names a stream that has roles in one zone which should keep apart."""

    zone: str
    archive: bool  # they write the archive. Otherwise they are the ingest and the standby
    stream: str


class Weaknesses(NamedTuple):
    """Holds what there is to advise on in one layout."""

    short: Mapping[str, Shortfall]
    together: Set[Together]


class Scope(NamedTuple):
    """Names the streams and the streamers to look at."""

    streams: Set[str]
    streamers: Set[str]


def weaknesses(state: State, scope: Scope | None = None) -> Weaknesses:
    streams = scope.streams if scope else _streams_among_zones(state)
    together = {each for name in streams for each in _together(state, name)}
    return Weaknesses(_shortfalls(state, scope.streamers if scope else state.streamers), together)


def advise(state: State, together: Set[Together], summary: SummarizeLayoutResponse) -> Read[None]:
    """Add the advice to a summary."""
    found = {}
    for name in list(state.streamers):
        if (streamer := state.streamers.get(name)) and streamer.fill_room < 0 and not streamer.offline:
            found[name] = shortfall(streamer, state.streams)
            yield
    short = {name: each for name, each in found.items() if each and name in state.streamers}
    summary.advice.extend(_too_small(state, short, "cannot"))
    summary.advice.extend(_zones_shared(together, "holds", f" {_CURE}"))
    for entry in summary.streamers if short else ():
        if entry.streamer in short:
            entry.keepable_days = short[entry.streamer].days_kept


def advice_on_file(state: State) -> list[pb.Warning]:
    """Word the advice for a cluster file's plan. It names no cure, since there is no cluster to run a command on."""
    return worsened(Weaknesses({}, set()), state)


def _shortfalls(state: State, streamers: Iterable[str]) -> dict[str, Shortfall]:
    """Return the streamers that cannot keep their retentions. An offline one is left out, since it writes nothing."""
    return {
        name: found
        for name in streamers
        if not (streamer := state.streamers[name]).offline and (found := shortfall(streamer, state.streams))
    }


def worsened(before: Weaknesses, state: State, scope: Scope | None = None) -> list[pb.Warning]:
    """Warn of each streamer that cannot keep its retentions and is fuller than it was, and of newly shared zones."""
    was, (short, together) = before.short, weaknesses(state, scope)
    fuller = {name: now for name, now in short.items() if name not in was or now.percent > was[name].percent}
    return [*_too_small(state, fuller, "could not"), *_zones_shared(together - before.together, "would hold")]


def _too_small(state: State, short: Mapping[str, Shortfall], verb: str) -> list[pb.Warning]:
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


def _streams_among_zones(state: State) -> list[str]:
    """Return the streams' names, or none if no streamer has a zone."""
    return list(state.streams) if any(streamer.zone for streamer in state.streamers.values()) else []


def _together(state: State, name: str) -> Iterator[Together]:
    if stream := state.streams.get(name):
        for shared in shared_zones(stream, state.streamers):
            yield Together(shared.zone, shared.archive, name)


def _zones_shared(together: Set[Together], verb: str, cure: str = "") -> list[pb.Warning]:
    """Warn once for each zone and group of roles, with the most streams first."""
    streams: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
    for zone, archive, name in together:
        streams[zone, archive].append(name)
    warnings = []
    for (zone, archive), names in sorted(streams.items(), key=lambda item: (-len(item[1]), item[0]))[:MAX_OF_A_KIND]:
        roles = "more than one copy of the archive" if archive else "both the ingest and the standby"
        message = f"The zone {zone} {verb} {roles} of {some_names(names)}.{cure}"
        warnings.append(pb.Warning(kind=pb.WARNING_KIND_SHARED_ZONE, stream=min(names), message=message))
    return warnings


def _days(days: float) -> str:
    """Word a time in days, or in a smaller unit if it is less than one."""
    amount, unit = (days, "day") if days >= 1 else (days * 24, "hour") if days * 24 >= 1 else (days * 1440, "minute")
    return counted(round(amount), unit) if round(amount, 1).is_integer() else f"{amount:,.1f} {unit}s"

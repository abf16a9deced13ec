"""What a change would cost: streams that stop, recordings that stop, and archives that are deleted or out of reach."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from headend.model.duration import format_duration
from headend.model.layout import Action, Change, Role
from headend.model.stream import Dvr
from headend.placement.api.explain.explanation import why_idle
from headend.placement.api.wording import some
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State
from headend.v1 import explanation_pb2 as pb


class Standing(NamedTuple):
    on_air: bool
    recorded: bool
    dvr: Dvr | None
    playable: frozenset[str] = frozenset()  # the streamers whose archives are in its timeline


_ABSENT = Standing(False, False, None)


def standings(state: State) -> dict[str, Standing]:
    return {name: _standing(state, stream) for name, stream in state.streams.items()}


def harms(before: Mapping[str, Standing], state: State, changes: Sequence[Change]) -> Iterator[pb.Warning]:
    after = standings(state)
    # A machine that is approved, or comes within reach, begins the grace period of what it holds.
    reached = {c.stream for c in changes if c.action is Action.ADD and c.role is Role.DVR_CLEANUP}
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    for name in sorted(changed | reached):
        was, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if was.on_air and not now.on_air:
            stream = state.streams.get(name)
            why = (why_idle(stream.settings) or "no streamer could take it") if stream else "it is deleted"
            yield pb.Warning(kind=pb.WARNING_KIND_STREAM_STOPS, stream=name, message=f"{name} would stop: {why}.")
        elif was.recorded and not now.recorded:
            why = "no streamer could record it" if now.dvr else "its recording is switched off"
            message = f"{name} would no longer be recorded: {why}."
            yield pb.Warning(kind=pb.WARNING_KIND_RECORDING_STOPS, stream=name, message=message)
        holders = state.fleet.archives.of(name)
        if (holders or was.recorded) and (fate := _fate(was.dvr, now.dvr, name in reached)):
            message = f"The recordings of {name}{f' on {some(holders)}' if holders else ''} {fate}."
            yield pb.Warning(kind=pb.WARNING_KIND_ARCHIVE_DELETED, stream=name, message=message)
        if now.on_air and now.dvr and (lost := was.playable - now.playable):
            message = f"The recordings of {name} on {some(lost)} could no longer be played."
            yield pb.Warning(kind=pb.WARNING_KIND_ARCHIVE_UNPLAYABLE, stream=name, message=message)


def _standing(state: State, stream: StreamState) -> Standing:
    on_air = bool(stream.ingests) and not state.missing(stream, INGEST)
    writers = (name for name, role in stream.holders.items() if stream.constraints[role].writes)
    recorded = on_air and any(not state.streamers[name].offline for name in writers)
    derived = state.layout.derived_of.get(stream.name, NO_ROLES)
    playable = frozenset(
        name
        for name in state.fleet.archives.of(stream.name)
        if (name in stream.holders or derived.get(name) is Role.DVR_PARTS) and not state.streamers[name].offline
    )
    return Standing(on_air, recorded, stream.settings.dvr, playable)


def _fate(was: Dvr | None, now: Dvr | None, reached: bool) -> str:
    if now is None:
        return "would all be deleted after the grace period" if was or reached else ""
    if was is None or now.retention < was.retention:
        return f"that are older than {format_duration(now.retention)} would be deleted at once"
    return ""

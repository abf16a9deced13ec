"""What a change would cost: streams that stop, recordings that stop, and archives that are deleted or out of reach."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from headend.model.duration import format_duration
from headend.model.layout import Action, Cause, Change, Role
from headend.model.stream import Dvr, WhenFull
from headend.placement.api.explain.explanation import why_idle
from headend.placement.api.wording import some_names
from headend.placement.planner.rules.demands import StreamState
from headend.placement.planner.state.layout import NO_ROLES
from headend.placement.planner.state.planner_state import State
from headend.v1 import explanation_pb2 as pb


class Availability(NamedTuple):
    """Whether a stream is live and recorded, and which of its archives can be played."""

    on_air: bool
    recorded: bool
    dvr: Dvr | None
    playable: frozenset[str] = frozenset()  # the streamers whose archives are in its timeline


_ABSENT = Availability(False, False, None)
_GIVES_WAY = "it would give way to a stream of higher priority"


def availabilities(state: State, names: Iterable[str] | None = None) -> dict[str, Availability]:
    """Return the availability of those of these streams that exist, or of all."""
    streams = state.streams.values() if names is None else filter(None, map(state.streams.get, names))
    return {stream.name: _availability(state, stream) for stream in streams}


def impact_warnings(
    before: Mapping[str, Availability],
    after: Mapping[str, Availability],
    state: State,
    changes: Sequence[Change],
    renamed: Mapping[str, str],
) -> Iterator[pb.Warning]:
    """Compare each stream's availability before and after the changes, and warn of every loss.

    `renamed` gives the present name of each former one, whose recordings follow that stream's settings.
    """
    former_holders: dict[str, set[str]] = {}
    for former, owner in renamed.items():
        former_holders.setdefault(owner, set()).update(state.fleet.archives.of(former))
    # A machine that is approved, or comes within reach, begins the grace period of what it holds.
    reached = {
        renamed.get(c.stream, c.stream) for c in changes if c.action is Action.ADD and c.role is Role.DVR_CLEANUP
    }
    ended = {(c.stream, c.role) for c in changes if c.action is Action.REMOVE and c.cause is Cause.PREEMPTED}
    changed = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
    for name in sorted(changed | reached):
        was, now = before.get(name, _ABSENT), after.get(name, _ABSENT)
        if was.on_air and not now.on_air:
            stream = state.streams.get(name)
            unplaced = _GIVES_WAY if (name, Role.INGEST) in ended else "no streamer could take it"
            why = (why_idle(stream.settings) or unplaced) if stream else "it is deleted"
            yield pb.Warning(kind=pb.WARNING_KIND_STREAM_STOPS, stream=name, message=f"{name} would stop: {why}.")
        elif was.recorded and not now.recorded:
            unplaced = _GIVES_WAY if (name, Role.DVR_RECORD) in ended else "no streamer could record it"
            why = unplaced if now.dvr else "its recording is switched off"
            message = f"{name} would no longer be recorded: {why}."
            yield pb.Warning(kind=pb.WARNING_KIND_RECORDING_STOPS, stream=name, message=message)
        holders = {*state.fleet.archives.of(name), *former_holders.get(name, ())}
        if (holders or was.recorded) and (deletion := _deletion_text(was.dvr, now.dvr, name in reached)):
            message = f"The recordings of {name}{f' on {some_names(holders)}' if holders else ''} {deletion}."
            yield pb.Warning(kind=pb.WARNING_KIND_ARCHIVE_DELETED, stream=name, message=message)
        if now.on_air and now.dvr and (lost := was.playable - now.playable):
            message = f"The recordings of {name} on {some_names(lost)} could no longer be played."
            yield pb.Warning(kind=pb.WARNING_KIND_ARCHIVE_UNPLAYABLE, stream=name, message=message)


def _availability(state: State, stream: StreamState) -> Availability:
    on_air = bool(stream.ingests) and not state.off_air(stream)
    writers = (
        name
        for name, role in stream.holders.items()
        # An ingest with disks writes while nobody else does. A standby does not, until it stands in.
        if stream.writes(role)
        or (role is Role.INGEST and stream.settings.dvr and state.streamers[name].node_class.archive)
    )
    recorded = on_air and any(
        not (state.streamers[name].offline or state.streamers[name].cannot_write) for name in writers
    )
    derived = state.layout.derived_of.get(stream.name, NO_ROLES)
    playable = frozenset(
        name
        for name in state.fleet.archives.of(stream.name)
        if (name in stream.holders or derived.get(name) is Role.DVR_PARTS) and not state.streamers[name].offline
    )
    return Availability(on_air, recorded, stream.settings.dvr, playable)


def _deletion_text(was: Dvr | None, now: Dvr | None, reached: bool) -> str:
    """Say which recordings the new settings would delete. The answer is empty if none."""
    if now is None:
        return "would all be deleted after the grace period" if was or reached else ""
    losses = []
    if was is None or now.retention < was.retention:
        # Without an earlier retention it may be adopting an orphan, for which none is remembered.
        when = "after the grace period" if was else "at once, or after the grace period if it had a longer retention"
        losses.append(f"that are older than {format_duration(now.retention)} would be deleted {when}")
    if now.when_full is WhenFull.OVERWRITE and (was is None or was.when_full is not WhenFull.OVERWRITE):
        losses.append(f"{'the others ' if losses else ''}would be overwritten, oldest first, as soon as a disk is full")
    return ", and ".join(losses)

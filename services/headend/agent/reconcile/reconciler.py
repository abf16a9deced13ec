"""Turns the desired streams, the observations and the time into what should run and what to report."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from headend.agent.reconcile.bitrate import Bitrate
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.ingest import IngestReconciler
from headend.agent.reconcile.paths import MediaPath, Observations, State, StreamPlan, stream_of
from headend.agent.reconcile.pull import PullReconciler
from headend.model.layout import Role
from headend.model.roles import SOURCE_ROLES
from headend.model.stream import Transcode


@dataclass(frozen=True, slots=True)
class Status:
    """What is reported of one stream."""

    role: Role
    state: State
    error: str = ""
    bitrate_kbps: int = 0
    ingest: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    """Everything that should run on the machine, and each stream's status."""

    paths: dict[str, MediaPath] = field(default_factory=dict)
    transcoders: dict[str, Transcode] = field(default_factory=dict)
    probes: set[str] = field(default_factory=set, repr=False)
    awaited_segments: set[str] = field(default_factory=set)
    statuses: dict[str, Status] = field(default_factory=dict)


class Reconciler:
    """Plans all of a machine's streams, and keeps each stream's state machine from one pass to the next."""

    def __init__(self) -> None:
        self._streams: dict[str, tuple[IngestReconciler | PullReconciler, Bitrate]] = {}
        self._statuses: dict[str, Status] = {}

    def plan(self, streams: Mapping[str, DesiredStream], observed: Observations, now: float) -> Plan:
        plan, earlier, self._streams = Plan(), self._streams, {}
        # A role is reported as applied once MediaMTX has it, and as ended once MediaMTX has dropped it.
        running = set(map(stream_of, observed.paths))
        plan.statuses.update((name, self._statuses[name]) for name in running & self._statuses.keys())
        for name, desired in streams.items():
            step, kbps = StreamPlan(State.FAILING if desired.config_error else State.IDLE), 0
            if (kind := _reconciler_type(desired)) is not None:
                kept = earlier.get(name)
                reconciler, bitrate = self._streams[name] = (
                    kept if kept and type(kept[0]) is kind else (kind(), Bitrate())
                )
                step = reconciler.step(desired, observed, now)
                bitrate.count(step.inbound_bytes, now)
                kbps = bitrate.kbps if step.state is State.LIVE else 0
            plan.paths.update(step.paths)
            if step.transcoding and desired.transcode is not None:
                plan.transcoders[name] = desired.transcode
            if step.probe:
                plan.probes.add(step.probe)
            if step.awaits_segment:
                plan.awaited_segments.add(step.awaits_segment)
            if observed.server_error or bool(step.paths) == (name in running):
                plan.statuses[name] = _status(desired, step, kbps, observed)
            elif name in self._statuses:
                plan.statuses[name] = self._statuses[name]
        self._statuses = plan.statuses
        return plan


def _status(desired: DesiredStream, step: StreamPlan, kbps: int, observed: Observations) -> Status:
    """Combine a stream's own state with the errors of MediaMTX, its recorder and its archive."""
    if observed.server_error and step.paths:
        return Status(desired.role, State.FAILING, observed.server_error)
    recording_error = next((error.text for error in map(observed.recording_errors.get, step.paths) if error), "")
    # An ingest that cannot write still feeds its viewers and peers.
    state = State.FAILING if recording_error and desired.role not in SOURCE_ROLES else step.state
    error = step.error or recording_error or desired.config_error or observed.archive_errors.get(desired.name, "")
    return Status(desired.role, state, error, kbps, step.ingest)


def _reconciler_type(desired: DesiredStream) -> type[IngestReconciler] | type[PullReconciler] | None:
    """Return the state machine that a stream needs, or None if its role takes in no video."""
    if desired.role in SOURCE_ROLES:
        return IngestReconciler
    return PullReconciler if desired.role is Role.EDGE or desired.recording is not None else None

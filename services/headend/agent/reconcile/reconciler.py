"""Turns the desired streams, the observations and the time into what should run and what to report."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from headend.agent.reconcile.bitrate import Bitrate
from headend.agent.reconcile.codecs import Output, is_sound_only
from headend.agent.reconcile.conversions import Conversion
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.ingest import IngestReconciler
from headend.agent.reconcile.losses import Loss, codec_losses, logged_losses, recording_failure
from headend.agent.reconcile.paths import (
    NO_FRAME_SECONDS,
    MediaPath,
    Observations,
    ObservedPath,
    State,
    StreamPlan,
    input_path,
    stream_of,
)
from headend.agent.reconcile.pull import PullReconciler
from headend.model.layout import Role
from headend.model.roles import SOURCE_ROLES
from headend.model.stream import PUSH_NEEDS_CONVERSION

_PROTOCOLS = frozenset(Output) - {Output.ARCHIVE}

_USUAL_SILENCE_SECONDS = 5  # frames are looked for only now and then, so less says nothing


@dataclass(frozen=True, slots=True)
class Details:
    """What a stream with video holds, and what its ingest does to it. A figure is 0 until it is known."""

    tracks: tuple[str, ...]
    width: int = 0
    height: int = 0
    frame_rate: float = 0.0
    keyframe_seconds: float = 0.0
    remuxed: bool = False
    converted_sound_tracks: int = 0


@dataclass(frozen=True, slots=True)
class Status:
    """What is reported of one stream."""

    role: Role
    state: State
    error: str = ""
    bitrate_kbps: int = 0
    ingest: str = ""
    not_recording: bool = False  # it is failing only in that its frames do not reach the disk
    warnings: tuple[Loss, ...] = ()
    details: Details | None = None
    viewers: int = 0
    unnoticed_seconds: int = 0  # without frames, before its video counted as lost


@dataclass(frozen=True, slots=True)
class Plan:
    """Everything that should run on the machine, and each stream's status."""

    paths: dict[str, MediaPath] = field(default_factory=dict)
    conversions: dict[str, Conversion] = field(default_factory=dict)
    probes: set[str] = field(default_factory=set, repr=False)
    awaited_segments: set[str] = field(default_factory=set)
    statuses: dict[str, Status] = field(default_factory=dict)


class Reconciler:
    """Plans all of a machine's streams, and keeps each stream's state machine from one pass to the next."""

    def __init__(self) -> None:
        self._streams: dict[str, tuple[IngestReconciler | PullReconciler, Bitrate]] = {}
        self._statuses: dict[str, Status] = {}
        self._silences: dict[str, int] = {}  # the seconds without a frame when each stream last counted as having video

    def plan(self, streams: Mapping[str, DesiredStream], observed: Observations, now: float) -> Plan:
        plan, earlier, self._streams = Plan(), self._streams, {}
        # A role is reported as applied once MediaMTX has it, and as ended once MediaMTX has dropped it.
        running = set(map(stream_of, observed.paths))
        unapplied = observed.config_error and f"the change is not applied: {observed.config_error}"
        for name in (running - streams.keys()) & self._statuses.keys():
            last = self._statuses[name]
            plan.statuses[name] = Status(last.role, State.FAILING, unapplied) if unapplied else last
        for name, configured in streams.items():
            stands_in = configured.stand_in_recording is not None and name in observed.silent_ingests
            desired = replace(configured, recording=configured.stand_in_recording) if stands_in else configured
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
            if step.conversion is not None:
                plan.conversions[name] = step.conversion
            if step.probe:
                plan.probes.add(step.probe)
            if step.awaits_segment:
                plan.awaited_segments.add(step.awaits_segment)
            if unapplied and not (_is_applied(step, observed) and bool(step.paths) == (name in running)):
                plan.statuses[name] = Status(desired.role, State.FAILING, unapplied)
            elif observed.server_error or bool(step.paths) == (name in running):
                plan.statuses[name] = self._with_silence(name, _status(desired, step, kbps, observed), step, observed)
                if viewers := observed.viewer_counts.get(name):
                    plan.statuses[name] = replace(plan.statuses[name], viewers=viewers)
            elif name in self._statuses:
                plan.statuses[name] = self._statuses[name]
        self._statuses = plan.statuses
        self._silences = {name: seconds for name, seconds in self._silences.items() if name in streams}
        return plan

    def _with_silence(self, name: str, status: Status, step: StreamPlan, observed: Observations) -> Status:
        """Add how late the loss of a source's video was noticed. One that freezes counts as live for some seconds."""
        if status.role not in SOURCE_ROLES:
            return status
        if status.details is None:
            return replace(status, unnoticed_seconds=self._silences[name]) if name in self._silences else status
        self._silences.pop(name, None)
        if (seconds := observed.of(name, step.paths[name]).video.silent_seconds) >= _USUAL_SILENCE_SECONDS:
            self._silences[name] = round(seconds)
        return status


def _status(desired: DesiredStream, step: StreamPlan, kbps: int, observed: Observations) -> Status:
    """Combine a stream's own state with what is seen of its frames, and the errors of MediaMTX and the archive."""
    if observed.server_error and step.paths:
        return Status(desired.role, State.FAILING, observed.server_error)
    other_error = desired.config_error or observed.archive_errors.get(desired.name, "")
    name = step.output or desired.name
    if step.state is not State.LIVE:
        warnings = (_last_push_warning(desired.name),) if step.wants_input_path else ()
        return Status(desired.role, step.state, step.error or other_error, warnings=warnings)
    seen, records = observed.of(name, step.paths[name]), step.paths[name].recording is not None
    video = seen.video
    if not video.flowing:
        if video.stalled:
            return Status(desired.role, State.FAILING, f"no video frame has come for {NO_FRAME_SECONDS:g} s")
        return Status(desired.role, State.STARTING, other_error)
    unrecorded = recording_failure(seen, observed.recording_errors.get(name)) if records else desired.config_error
    state = State.FAILING if unrecorded else State.STARTING if video.awaits_disk else State.LIVE
    size, timing = (video.width, video.height), (video.frame_rate, video.keyframe_seconds)
    return Status(
        desired.role,
        state,
        unrecorded or other_error,
        kbps,
        step.ingest,
        not_recording=bool(unrecorded),
        warnings=_warnings(desired, step, seen, observed),
        details=Details(seen.tracks, *size, *timing, step.remuxed, step.converted_sound_tracks),
    )


def _warnings(desired: DesiredStream, step: StreamPlan, seen: ObservedPath, observed: Observations) -> tuple[Loss, ...]:
    """Return what is lost on this machine. What a protocol loses is the same on every edge, so the ingest says it."""
    outputs = _PROTOCOLS if desired.role in SOURCE_ROLES else frozenset()
    losses = [*codec_losses(seen.tracks, outputs | {Output.ARCHIVE} if desired.recording else outputs)]
    if desired.role in SOURCE_ROLES and is_sound_only(seen.tracks):
        losses.append(Loss("no_video", "there is no video, only sound", "if it should have video, check the source"))
    if incomplete := observed.copy_warnings.get(desired.name):
        losses.append(Loss("copy_incomplete", incomplete))
    if (switch := observed.switches.get(desired.name)) and switch.mismatch:
        cure = "have the ingest and the standby get the same codecs and sound, or set transcode on the stream"
        losses.append(Loss("standby_differs", switch.mismatch, cure))
    for text in step.warnings:
        message, _, cure = text.partition(": ")
        losses.append(Loss(PUSH_NEEDS_CONVERSION if step.wants_input_path else "source_degraded", message, cure))
    for name, path in step.paths.items():
        if warnings := observed.of(name, path).warnings:
            losses += logged_losses(warnings)
    return tuple(dict.fromkeys(losses))


def _last_push_warning(name: str) -> Loss:
    """Return the warning that lasts between two pushes, when an encoder asks where to push."""
    cure = f"have the encoder push to {input_path(name)}"
    return Loss(PUSH_NEEDS_CONVERSION, "the last push had sound or time stamps that need converting", cure)


def _is_applied(step: StreamPlan, observed: Observations) -> bool:
    return all(name in observed.paths and observed.paths[name].path == path for name, path in step.paths.items())


def _reconciler_type(desired: DesiredStream) -> type[IngestReconciler] | type[PullReconciler] | None:
    """Return the state machine that a stream needs, or None if its role takes in no video."""
    if desired.role in SOURCE_ROLES:
        return IngestReconciler
    return PullReconciler if desired.role is Role.EDGE or desired.recording is not None else None

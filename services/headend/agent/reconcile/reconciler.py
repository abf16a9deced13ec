"""From a machine's duties, what is seen and the time, to what should run and what to report."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from headend.agent.reconcile.bitrate import Bitrate
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.ingest import Ingesting
from headend.agent.reconcile.paths import MediaPath, Observations, State, Step, stream_of
from headend.agent.reconcile.pull import Pulling
from headend.model.layout import Role
from headend.model.stream import Transcode


@dataclass(frozen=True, slots=True)
class Status:
    role: Role
    state: State
    error: str = ""
    bitrate_kbps: int = 0
    ingest: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    paths: dict[str, MediaPath] = field(default_factory=dict)
    transcoders: dict[str, Transcode] = field(default_factory=dict)
    probes: set[str] = field(default_factory=set, repr=False)
    awaited_segments: set[str] = field(default_factory=set)
    statuses: dict[str, Status] = field(default_factory=dict)


class Reconciler:
    """Streams share no state, so what happens to one cannot change the plan for another."""

    def __init__(self) -> None:
        self._inputs: dict[str, tuple[Ingesting | Pulling, Bitrate]] = {}
        self._statuses: dict[str, Status] = {}

    def plan(self, duties: Mapping[str, DesiredStream], seen: Observations, now: float) -> Plan:
        plan, earlier, self._inputs = Plan(), self._inputs, {}
        # A role is told as applied once MediaMTX has it, and as ended once MediaMTX has dropped it.
        running = set(map(stream_of, seen.paths))
        plan.statuses.update((name, self._statuses[name]) for name in running & self._statuses.keys())
        for name, duty in duties.items():
            step, kbps = Step(State.FAILING if duty.flaw else State.IDLE), 0
            if (kind := _kind_of_input(duty)) is not None:
                kept = earlier.get(name)
                course, bitrate = self._inputs[name] = kept if kept and type(kept[0]) is kind else (kind(), Bitrate())
                step = course.step(duty, seen, now)
                bitrate.count(step.inbound_bytes, now)
                kbps = bitrate.kbps if step.state is State.LIVE else 0
            plan.paths.update(step.paths)
            if step.transcoding and duty.transcode is not None:
                plan.transcoders[name] = duty.transcode
            if step.probe:
                plan.probes.add(step.probe)
            if step.awaits_segment:
                plan.awaited_segments.add(step.awaits_segment)
            if seen.server_error or bool(step.paths) == (name in running):
                plan.statuses[name] = _status(duty, step, kbps, seen)
            elif name in self._statuses:
                plan.statuses[name] = self._statuses[name]
        self._statuses = plan.statuses
        return plan


def _status(duty: DesiredStream, step: Step, kbps: int, seen: Observations) -> Status:
    if seen.server_error and step.paths:
        return Status(duty.role, State.FAILING, seen.server_error)
    unwritten = next(filter(None, map(seen.recording_errors.get, step.paths)), "")
    # An ingest that cannot write still feeds its viewers and peers.
    state = State.FAILING if unwritten and duty.role is not Role.INGEST else step.state
    error = step.error or unwritten or duty.flaw or seen.archive_errors.get(duty.name, "")
    return Status(duty.role, state, error, kbps, step.ingest)


def _kind_of_input(duty: DesiredStream) -> type[Ingesting] | type[Pulling] | None:
    if duty.role is Role.INGEST:
        return Ingesting
    return Pulling if duty.role is Role.EDGE or duty.recording is not None else None

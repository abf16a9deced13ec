"""Reduces a stream's health to what is followed over time: has it video, is it recorded, and if not, why. Pure."""

from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from headend.model.layout import Role
from headend.model.roles import COPY_ROLES
from headend.model.streamer import Connection
from headend.placement.api.copies import is_short
from headend.placement.api.health import Assessor, Health, Likeness
from headend.placement.planner.rules.demands import INGEST, StreamState
from headend.placement.planner.state.planner_state import State
from headend.placement.scheduler.inputs import Machine
from headend.v1 import health_pb2 as pb


class Answer(StrEnum):
    """Says whether something works."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "unknown"
    NOT_WANTED = "not_wanted"  # the settings do not call for it


class Cause(StrEnum):
    """Says why the answer is not yes. Subscribers see these values."""

    NONE = ""
    DISABLED = "disabled"
    NO_SOURCE = "no_source"
    UNPLACED = "unplaced"
    STREAMER_OFFLINE = "streamer_offline"
    SIGNAL_LOST = "signal_lost"
    NOT_REPORTED = "not_reported"
    STARTING = "starting"
    INGEST_FAILING = "ingest_failing"
    NO_VIDEO = "no_video"
    RECORDER_FAILING = "recorder_failing"


class Finding(NamedTuple):
    """An answer, with its cause in a code and in words, and the streamer that it is about."""

    answer: Answer
    cause: Cause = Cause.NONE
    detail: str = ""
    streamer: str = ""


class Condition(NamedTuple):
    """What is followed of one stream."""

    video: Finding
    recording: Finding
    unmet: tuple[Role, ...] = ()
    short_of_copies: bool = False


WORKS = Finding(Answer.YES)
NOT_WANTED = Finding(Answer.NOT_WANTED)


class Conditions:
    """Gives the conditions of many streams, and works them out once for those that are alike."""

    def __init__(self, assessor: Assessor, state: State, machines: Mapping[str, Machine]) -> None:
        self._assessor, self._state, self._machines = assessor, state, machines
        self._known: dict[Likeness | None, Condition] = {}

    def of(self, stream: StreamState) -> Condition:
        likeness = self._assessor.likeness(stream)
        if (condition := self._known.get(likeness)) is None:
            health = self._assessor.assess(stream.name)
            assert health is not None
            condition = condition_of(stream, health, self._state, self._machines)
            if likeness and {condition.video.streamer, condition.recording.streamer} <= {"", likeness[0]}:
                self._known[likeness] = condition
        return condition


def condition_of(stream: StreamState, health: Health, state: State, machines: Mapping[str, Machine]) -> Condition:
    """Return the condition of a stream whose health has just been assessed."""
    video, blocked = _video(health, machines), state.waiting.blocked
    unmet = tuple([role for role in stream.possible_roles if stream.name in blocked[role]])
    if stream.settings.dvr is None or not stream.ingests:
        return _shared(Condition(video, NOT_WANTED, unmet))
    return _shared(Condition(video, _recording(stream, health, video, machines), unmet, is_short(stream, machines)))


@lru_cache(maxsize=8192)
def _shared(condition: Condition) -> Condition:
    """Return one object for equal conditions, since one is kept for every stream."""
    return condition


def missed_failover(before: Condition, after: Condition, machines: Mapping[str, Machine]) -> Condition | None:
    """Return the condition between two others, if the stream went from a silent streamer straight to a working one."""

    def went_offline(was: Finding, now: Finding) -> Finding | None:
        machine = machines.get(was.streamer) if was.cause is Cause.SIGNAL_LOST and now.answer is Answer.YES else None
        if machine is None or machine.status.connection is not Connection.OFFLINE:
            return None
        return Finding(Answer.NO, Cause.STREAMER_OFFLINE, f"{was.streamer} is offline", was.streamer)

    video, recording = went_offline(before.video, after.video), went_offline(before.recording, after.recording)
    if video and recording:
        recording = video._replace(cause=Cause.NO_VIDEO)
    between = after._replace(video=video or after.video, recording=recording or after.recording)
    return between if video or recording else None


def _video(health: Health, machines: Mapping[str, Machine]) -> Finding:
    if health.entry is not None:
        return WORKS
    if health.state in (pb.HEALTH_STATE_DISABLED, pb.HEALTH_STATE_IDLE):
        cause = Cause.DISABLED if health.state == pb.HEALTH_STATE_DISABLED else Cause.NO_SOURCE
        return Finding(Answer.NOT_WANTED, cause, health.detail)
    if health.state == pb.HEALTH_STATE_OFF_AIR:
        cause = Cause.STREAMER_OFFLINE if health.ingest else Cause.UNPLACED
        return Finding(Answer.NO, cause, health.detail, health.ingest)
    return _without_video(health, health.ingest, Cause.INGEST_FAILING, machines)


def _recording(stream: StreamState, health: Health, video: Finding, machines: Mapping[str, Machine]) -> Finding:
    """Tell whether any copy is being written. One that is missing beside it makes the stream short of copies."""
    if video.answer is not Answer.YES:
        return video._replace(cause=Cause.NO_VIDEO) if video.answer is Answer.NO else video
    if health.state == pb.HEALTH_STATE_LIVE:
        return WORKS
    recorders = stream.holders_of(Role.DVR_RECORD)
    writers = [*recorders, *stream.holders_of(Role.DVR_BACKUP)]
    if not recorders:  # the ingest writes, or a standby in its place
        feeding = [health.ingest] if _reports_video(machines.get(health.ingest), stream.name) else []
        writers += [
            name
            for name in feeding or stream.holders_of(Role.STANDBY)
            if name in machines and (machines[name].status.archive_disks or not stream.wanted(Role.DVR_RECORD))
        ]
    if any(_is_live(machines.get(name), stream.name) for name in writers):
        return WORKS
    if not recorders and stream.wanted(Role.DVR_RECORD):
        return Finding(Answer.NO, Cause.UNPLACED, "no DVR streamer can take it")
    return _without_video(health, recorders[0] if recorders else health.ingest, Cause.RECORDER_FAILING, machines)


def _without_video(health: Health, streamer: str, failing: Cause, machines: Mapping[str, Machine]) -> Finding:
    """Say why a streamer does not report its role as live."""
    for failure in health.failures:
        if failure.streamer == streamer:
            return Finding(Answer.NO, failing, failure.error, streamer)
    machine = machines.get(streamer)
    if machine and machine.status.connection is Connection.OFFLINE:
        return Finding(Answer.NO, Cause.STREAMER_OFFLINE, f"{streamer} is offline", streamer)
    if machine is None or not machine.online:
        return Finding(Answer.UNKNOWN, Cause.SIGNAL_LOST, f"the signal of {streamer} is lost", streamer)
    if machine.reports is None:
        return Finding(Answer.UNKNOWN, Cause.NOT_REPORTED, f"{streamer} does not say what it runs", streamer)
    return Finding(Answer.NO, Cause.STARTING, f"{streamer} has no video yet", streamer)


def _reports_video(machine: Machine | None, name: str) -> bool:
    report = machine.reports.by_stream.get(name) if machine and machine.online and machine.reports else None
    return report is not None and report.has_video


def _is_live(machine: Machine | None, name: str) -> bool:
    report = machine.reports.by_stream.get(name) if machine and machine.online and machine.reports else None
    return report is not None and report.live and report.role in (INGEST, Role.STANDBY, *COPY_ROLES)

"""Turns a stream's new condition into a change of its history. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from headend.model import bounds
from headend.placement.api.conditions import Answer, Cause, Condition
from headend.placement.health_feed import StreamChange
from headend.placement.scheduler.inputs import Machine
from headend.placement.uptime.history import History
from headend.placement.uptime.report import ABSENT, DOWN, OFF, UNKNOWN, UP
from headend.v1 import layout_pb2
from headend.v1.uptime_pb2 import UptimeChange

_AVAILABILITY = {Answer.YES: UP, Answer.NO: DOWN, Answer.UNKNOWN: UNKNOWN, Answer.NOT_WANTED: OFF}
_MOVE_EXPLAINS_SECONDS = 10
_BEFORE_CREATION = UptimeChange(video=ABSENT, recording=ABSENT)


def change_to(
    condition: Condition | None, before: Condition | None, time: float, move: str, machines: Mapping[str, Machine]
) -> UptimeChange:
    """Return the change of a stream that has had this condition since `time`, or was deleted then.

    `move` says why its ingest has just left a streamer, if it has.
    """
    if condition is None:
        return UptimeChange(time_ms=int(time * 1000), video=ABSENT, recording=ABSENT)
    video, recording = condition.video, condition.recording
    finding = recording if video.answer is Answer.YES else video
    cause, starting = finding.detail, finding.cause is Cause.STARTING
    if finding.cause in (Cause.INGEST_FAILING, Cause.RECORDER_FAILING):
        cause = f"on {finding.streamer}: {cause}"
    elif before and video.answer is Answer.NO and move:
        cause, starting = move if starting else f"{move}; {cause}", False
    elif before and before.video.answer is Answer.YES and video.cause is Cause.STARTING:
        cause = f"the video stopped arriving at {video.streamer}"
    if finding.cause is Cause.SIGNAL_LOST and (machine := machines.get(finding.streamer)):
        time = min(time, machine.silence_start_time or time)  # nothing has been seen since its last report
    return UptimeChange(
        time_ms=int(time * 1000),
        video=_AVAILABILITY[video.answer],
        recording=_AVAILABILITY[recording.answer],
        cause="" if finding.answer is Answer.NOT_WANTED else cause[: bounds.MAX_CAUSE_LENGTH],
        starting=starting,
    )


def changes_of(
    change: StreamChange, layouts: Mapping[str, bytes], machines: Mapping[str, Machine]
) -> list[tuple[list[str], UptimeChange]]:
    """Return what the feed's change adds to the histories, each with its streams."""
    condition, before, time = change.condition, change.before, change.time - change.unnoticed_seconds
    by_move: defaultdict[str, list[str]] = defaultdict(list)
    if before and condition and condition.video.answer is Answer.NO:
        for name in change.streams:
            by_move[_recent_move(layouts.get(name, b""), time)].append(name)
    else:
        by_move[""] = list(change.streams)
    return [(names, change_to(condition, before, time, move, machines)) for move, names in by_move.items()]


def add_change(history: History, names: Iterable[str], change: UptimeChange, *, are_new: bool) -> None:
    """Store a change of each stream, unless it says nothing new. An outage keeps the first cause that explains it.

    `are_new` says that a stream with no history has just been created, and was not merely never observed.
    """
    time_ms, state = change.time_ms, (change.video, change.recording)
    for alike in history.alike(names):
        last = history.last(alike[0])
        if last is None:
            if change.video == ABSENT:
                continue
            history.add(alike, *[_BEFORE_CREATION] * are_new, change)
        elif (last.video, last.recording) != state or (last.starting and not change.starting):
            change.time_ms = max(time_ms, last.time_ms)
            history.add(alike, change)
            change.time_ms = time_ms


def _recent_move(layout: bytes, time: float) -> str:
    """Say why the ingest has just left its streamer, if it has. The new one can only tell that it is starting."""
    for change in reversed(layout_pb2.StreamLayout.FromString(layout).changes):
        if time - change.change_time.seconds > _MOVE_EXPLAINS_SECONDS:
            break
        if change.role == layout_pb2.ROLE_INGEST and change.action == layout_pb2.ACTION_REMOVE:
            if change.cause in (layout_pb2.CAUSE_NO_DEMAND, layout_pb2.CAUSE_STREAM_REMOVED):
                break
            if change.cause == layout_pb2.CAUSE_STREAMER_OFFLINE:
                return f"{change.streamer} went offline"
            known = layout_pb2.Cause.DESCRIPTOR.values_by_number.get(change.cause)
            why = known.name.removeprefix("CAUSE_").lower() if known else "unknown"
            return f"it left {change.streamer} ({why})"
    return ""

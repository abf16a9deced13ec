"""Says what is wrong with a stream or a streamer at one moment. Pure."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from headend.events.alerts import Kind, Resolution
from headend.events.topics import STREAM_PREFIX, STREAMER_PREFIX
from headend.model.stream import Stream
from headend.model.streamer import Connection
from headend.placement.api.conditions import Answer, Cause, Finding
from headend.placement.health_feed import MachineChange, StreamChange
from headend.placement.scheduler.inputs import Machine
from headend.v1.streamer_pb2 import DISK_FAULT_FULL

NEARLY_FULL_PERCENT = 95  # for a streamer whose own limit is higher
INTERRUPTED = "interrupted"  # the cause of what had worked, and is starting again

# One thing that can be wrong with a subject: a kind and, for a demand, its role.
Slot = tuple[Kind, str]

_STREAM, _RECORDING, _COPIES = (Kind.STREAM, ""), (Kind.RECORDING, ""), (Kind.COPIES, "")
_STREAMER, _DISK = (Kind.STREAMER, ""), (Kind.DISK, "")


class Trouble(NamedTuple):
    """What is wrong, and since when."""

    cause: str
    detail: str
    streamer: str
    since: float
    starting: bool = False  # nothing has failed: it is on its way
    was_working: bool = True


class Observation(NamedTuple):
    """All that is wrong with one subject. Whatever is neither in `troubles` nor in `unknown` has ended."""

    subject: str  # `stream/NAME` or `streamer/NAME`
    time: float
    namespace: str = ""
    labels: tuple[str, ...] = ()
    troubles: Mapping[Slot, Trouble] = {}
    unknown: Collection[Slot] = ()
    endings: Mapping[Kind, Resolution] = {}  # where it has not simply recovered


def deleted(subject: str, time: float) -> Observation:
    return Observation(subject, time, endings=dict.fromkeys(Kind, Resolution.DELETED))


def of_stream(shared: Observation, name: str, settings: Stream | None) -> Observation:
    """Return what `of_streams` says, of one of the streams."""
    namespace, labels = (settings.namespace, settings.labels) if settings else ("", ())
    return Observation(STREAM_PREFIX + name, shared.time, namespace, labels, *shared[4:])


def of_streams(change: StreamChange) -> Observation:
    """Return what is wrong with each stream of a change. It has no subject, namespace or labels."""
    time, now, before = change.time, change.condition, change.before
    if now is None:
        return deleted("", time)
    troubles: dict[Slot, Trouble] = {}
    unknown, endings = [], {}
    starting = now.video.cause is Cause.STARTING
    for slot, finding, earlier in (
        (_STREAM, now.video, before.video if before else None),
        (_RECORDING, now.recording, before.recording if before else None),
    ):
        if finding.answer is Answer.NO:
            troubles[slot] = _trouble(finding, earlier, change, starting or finding.cause is Cause.STARTING)
        elif finding.answer is Answer.UNKNOWN:
            unknown.append(slot)
    for role in now.unmet:
        detail = f"no streamer can take its {role.value}"
        troubles[Kind.DEMAND, role.value] = Trouble("unplaced", detail, "", time, was_working=before is not None)
    if now.recording.answer is Answer.NOT_WANTED:
        endings = dict.fromkeys(
            Kind if now.video.answer is Answer.NOT_WANTED else (Kind.RECORDING, Kind.COPIES), Resolution.NOT_WANTED
        )
    elif now.recording.answer is not Answer.YES:  # that says more than a count of copies
        unknown.append(_COPIES)
    elif now.short_of_copies:
        # Copies begin after the stream, and catch up after each outage, so they are given the time of a start.
        detail = "a copy has no place, is not being written, or is catching up"
        troubles[_COPIES] = Trouble("copy_missing", detail, "", time, starting=True, was_working=False)
    return Observation("", time, troubles=troubles, unknown=unknown, endings=endings)


def _trouble(finding: Finding, earlier: Finding | None, change: StreamChange, starting: bool) -> Trouble:
    if earlier and earlier.cause is Cause.SIGNAL_LOST:
        moved = finding.streamer != earlier.streamer
        if moved or finding.cause is Cause.STREAMER_OFFLINE:  # so it has been without video since the signal was lost
            cause = Cause.NO_VIDEO if finding.cause is Cause.NO_VIDEO else Cause.STREAMER_OFFLINE
            return Trouble(cause.value, f"{earlier.streamer} is offline", earlier.streamer, change.before_time)
    worked = earlier is not None and (earlier.answer is Answer.YES or earlier.cause is Cause.SIGNAL_LOST)
    since = change.time - change.unnoticed_seconds
    if worked and starting:  # a streamer waits a while for its source before it calls that a failure
        code = INTERRUPTED if finding.cause is Cause.STARTING else finding.cause.value
        return Trouble(code, f"its video has stopped on {finding.streamer}", finding.streamer, since, starting=True)
    return Trouble(finding.cause.value, finding.detail, finding.streamer, since, starting, worked)


def of_machine(change: MachineChange) -> Observation:
    name, time, machine = change
    subject = STREAMER_PREFIX + name
    if machine is None:
        return deleted(subject, time)
    if not machine.streamer.approved:
        return Observation(subject, time, endings=dict.fromkeys(Kind, Resolution.NOT_WANTED))
    troubles = {}
    if machine.status.connection is Connection.OFFLINE and machine.report_time is not None:  # or it has yet to start
        troubles[_STREAMER] = Trouble("silent", "it has stopped reporting", name, time)
    elif machine.online and (disk := disk_trouble(machine)):
        troubles[_DISK] = Trouble(*disk, name, time)
    unknown = () if machine.online else (_STREAMER, _DISK)
    return Observation(subject, time, machine.streamer.namespace, machine.streamer.labels, troubles, unknown)


def disk_trouble(machine: Machine) -> tuple[str, str] | None:
    """Return the cause and the words, if the streamer's archive disks are nearly full or one of them is full."""
    if DISK_FAULT_FULL in machine.disk_faults:
        return "full", "an archive disk has no room"
    # A limit of 0 keeps recordings off a machine, and says nothing of its disks.
    limit = min(machine.streamer.limits.dvr_percent or NEARLY_FULL_PERCENT, NEARLY_FULL_PERCENT)
    if (used := machine.status.dvr_percent) >= limit:
        return "over_limit", f"its archive disks are {used:.0f}% full"
    return None

"""Tells a restarted streamer from a second one under the same name. Pure: time is an argument.

A new process starts unconfirmed: its reports keep the streamer online, and their content is ignored. If the old process
reports again, there are two, and the new one is refused. If it stays silent, the new one takes its place. The API's
field for the new process is `StreamerStatus.rival`.
"""

from enum import Enum, auto

from headend.inventory.heartbeats.liveness import Timeouts
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, StreamerStatus


class Admission(Enum):
    """Says whether a process's report is used (HOLDER), counts only as a heartbeat (UNCONFIRMED) or is refused."""

    HOLDER = auto()
    UNCONFIRMED = auto()
    DUPLICATE = auto()


def is_contested(status: StreamerStatus, instance_id: str) -> bool:
    """Tell whether more than one process may be reporting under this streamer's name."""
    return bool(instance_id) and (instance_id != status.instance_id or status.HasField("rival"))


def admit(status: StreamerStatus, instance_id: str, now: float, timeouts: Timeouts) -> Admission:
    """Decide how to treat a report from `instance_id`, and note in `status` who holds the name and who claims it."""
    if not is_contested(status, instance_id):
        return Admission.HOLDER
    rival, micros = status.rival, int(now * 1e6)
    if instance_id == status.instance_id:
        rival.duplicate = True
        if now - rival.report_time.ToMicroseconds() / 1e6 > timeouts.signal_lost_after:
            status.ClearField("rival")
        return Admission.HOLDER
    if status.instance_id and status.connection == CONNECTION_ONLINE:
        # Further newcomers share the state of one that is still heard, or they would restart each other's wait.
        if now - rival.report_time.ToMicroseconds() / 1e6 > timeouts.signal_lost_after:
            rival.instance_id, rival.duplicate = instance_id, False
            rival.first_report_time.FromMicroseconds(micros)
        # Not on every report, or each would be an event.
        if micros - rival.report_time.ToMicroseconds() > timeouts.report_interval * 1e6:
            rival.report_time.FromMicroseconds(micros)
        if rival.duplicate:
            return Admission.DUPLICATE
        if micros - rival.first_report_time.ToMicroseconds() < 1.5 * timeouts.report_interval * 1e6:
            return Admission.UNCONFIRMED
    status.instance_id = instance_id
    status.ClearField("rival")
    return Admission.HOLDER

"""Tells a restarted streamer from a second one under the same name. Pure: time is an argument.

A new process is on probation: its reports keep the streamer online, and what they say is set aside. If the old one
reports again, there are two, and the new one is refused. If it stays silent, the new one takes its place.
"""

from enum import Enum, auto

from headend.inventory.heartbeats.liveness import Timeouts
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, StreamerStatus


class Standing(Enum):
    HOLDER = auto()
    ON_PROBATION = auto()
    DUPLICATE = auto()


def is_contested(status: StreamerStatus, instance_id: str) -> bool:
    return bool(instance_id) and (instance_id != status.instance_id or status.HasField("rival"))


def admit(status: StreamerStatus, instance_id: str, now: float, timeouts: Timeouts) -> Standing:
    """It notes in `status` who holds the name and who else claims it."""
    if not is_contested(status, instance_id):
        return Standing.HOLDER
    rival, micros = status.rival, int(now * 1e6)
    if instance_id == status.instance_id:
        rival.duplicate = True
        if now - rival.report_time.ToMicroseconds() / 1e6 > timeouts.signal_lost_after:
            status.ClearField("rival")
        return Standing.HOLDER
    if status.instance_id and status.connection == CONNECTION_ONLINE:
        # Further newcomers share the standing of one that is still heard, or they would renew each other's probation.
        if now - rival.report_time.ToMicroseconds() / 1e6 > timeouts.signal_lost_after:
            rival.instance_id, rival.duplicate = instance_id, False
            rival.first_report_time.FromMicroseconds(micros)
        # Not on every report, or each would be an event.
        if micros - rival.report_time.ToMicroseconds() > timeouts.report_interval * 1e6:
            rival.report_time.FromMicroseconds(micros)
        if rival.duplicate:
            return Standing.DUPLICATE
        if micros - rival.first_report_time.ToMicroseconds() < 1.5 * timeouts.report_interval * 1e6:
            return Standing.ON_PROBATION
    status.instance_id = instance_id
    status.ClearField("rival")
    return Standing.HOLDER

"""How far a streamer has come with an assignment, by its own reports."""

from headend.model.layout import Role
from headend.model.roles import COUNTED_ROLES
from headend.placement.scheduler.inputs import Machine
from headend.v1.layout_pb2 import STAGE_APPLIED, STAGE_ASSIGNED, STAGE_LIVE, Stage


def stage_of(stream: str, role: Role, machine: Machine | None) -> tuple[Stage.ValueType, str]:
    """Return the assignment's stage and the machine's error. A machine that is not online proves nothing."""
    if machine is None or machine.reports is None or not machine.online:
        return STAGE_ASSIGNED, ""
    report = machine.reports.by_stream.get(stream)
    if report is None:  # which is how a machine may say that a role without a standing input is idle
        return STAGE_ASSIGNED if role in COUNTED_ROLES else STAGE_APPLIED, ""
    if report.role is not role:
        return STAGE_ASSIGNED, ""
    return STAGE_LIVE if report.live else STAGE_APPLIED, report.error

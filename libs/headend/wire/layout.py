"""Roles, causes and reasons, to and from protobuf, and unmet demands to it."""

from headend.model.layout import Action, Cause, Reason, Role, UnmetDemand
from headend.v1 import layout_pb2
from headend.wire.enums import paired

ROLE_TO_PROTO, ROLE_FROM_PROTO = paired(Role, layout_pb2.Role.Value, "ROLE")
CAUSE_TO_PROTO, CAUSE_FROM_PROTO = paired(Cause, layout_pb2.Cause.Value, "CAUSE")
ACTION_TO_PROTO, ACTION_FROM_PROTO = paired(Action, layout_pb2.Action.Value, "ACTION")
REASON_TO_PROTO, REASON_FROM_PROTO = paired(Reason, layout_pb2.Reason.Value, "REASON")


def unmet_to_proto(demand: UnmetDemand) -> layout_pb2.UnmetDemand:
    """Writes an unmet demand, with its reasons in the order in which the checks run."""
    return layout_pb2.UnmetDemand(
        stream=demand.stream,
        role=ROLE_TO_PROTO[demand.role],
        missing=demand.missing,
        reasons=[
            layout_pb2.ReasonCount(reason=number, streamers=demand.reasons[reason])
            for reason, number in REASON_TO_PROTO.items()
            if reason in demand.reasons
        ],
        streamer=demand.streamer,
    )

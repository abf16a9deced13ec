"""A handler's calls to inventory, placement and the renderer."""

from collections.abc import Iterable
from typing import Any

import grpc
from google.protobuf.message import Message

from headend.audit.records import on_behalf_of
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.job import Job
from headend.rpc.refusal import RefusalError
from headend.v1.layout_pb2 import UnmetDemand
from headend.wire.layout import REASON_FROM_PROTO, ROLE_FROM_PROTO

_CODES = {
    grpc.StatusCode.INVALID_ARGUMENT: Code.INVALID_DATA,
    grpc.StatusCode.NOT_FOUND: Code.NOT_FOUND,
    grpc.StatusCode.ALREADY_EXISTS: Code.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION: Code.CONFLICT,
    grpc.StatusCode.UNAUTHENTICATED: Code.FORBIDDEN,
    grpc.StatusCode.PERMISSION_DENIED: Code.FORBIDDEN,
}


async def call_cluster(job: Job, request: Message) -> Any:
    """Calls another service, and turns a refusal into the operation's failure.

    An outage, or a race with another edit, raises NotYetError, so it is waited out up to the deadline.
    """
    try:
        return await job.dependencies.cluster.call(request, metadata=[on_behalf_of(job.actor)])
    except RefusalError as error:
        if error.code in _CODES:
            raise OperationError(_CODES[error.code], str(error)) from None
        raise NotYetError(f"the control plane: {error}") from None


def unmet_reasons(demands: Iterable[UnmetDemand]) -> list[str]:
    """Describes each unmet demand in a line such as `cam ingest: 2 offline, 1 stream_limit`."""
    return [
        f"{demand.stream} {ROLE_FROM_PROTO.get(demand.role)}: "
        + (", ".join(f"{r.streamers} {REASON_FROM_PROTO.get(r.reason)}" for r in demand.reasons) or "no streamers")
        for demand in demands
    ]

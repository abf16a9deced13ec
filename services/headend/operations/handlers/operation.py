"""`operation.cancel`."""

import grpc

from headend.operations.data import Data
from headend.operations.engine.results import canceled
from headend.operations.envelopes import key_of
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job
from headend.operations.protocol import State
from headend.operations.storage.queries import find
from headend.operations.storage.records import Operation
from headend.rpc.refusal import RefusalError


class Target(Data):
    """Names the operation to cancel."""

    id: str
    source: str | None = None  # by default the canceller's own, or else the only one that has used the id


@handles("operation.cancel")
async def cancel(data: Target, job: Job) -> Target:
    target = await _find(job, data.id, [job.source, None] if data.source is None else [data.source])
    if key_of(target.source, target.id) == job.key:
        raise OperationError(Code.INVALID_DATA, "data.id: a request cannot cancel itself")
    if not (target.state.final or target.cancel_requested):
        target = await job.dependencies.operations.cancel(target.number, canceled(target.event_type))
    if not target.state.final:
        raise NotYetError("its work to stop")
    if target.state != State.CANCELED:
        raise OperationError(Code.CONFLICT, f"the operation {data.id!r} has already {target.state}")
    return Target(id=target.id, source=target.source)


async def _find(job: Job, request_id: str, sources: list[str | None]) -> Operation:
    try:
        return await job.dependencies.database.read(lambda sql: find(sql, request_id, sources[0]))
    except RefusalError as error:
        if sources[1:]:
            return await _find(job, request_id, sources[1:])
        code = Code.NOT_FOUND if error.code is grpc.StatusCode.NOT_FOUND else Code.CONFLICT
        raise OperationError(code, str(error)) from None

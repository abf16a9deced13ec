"""`streamer.drain`."""

from headend.operations.data import Data
from headend.operations.engine.cluster import call_cluster, unmet_reasons
from headend.operations.errors import Code, NotYetError, OperationError
from headend.operations.handler import handles
from headend.operations.job import Job
from headend.v1.inventory_pb2 import GetStreamerRequest, UpdateStreamerRequest
from headend.v1.placement_pb2 import GetDrainRequest
from headend.v1.streamer_pb2 import KIND_EDGE, Streamer


class Machine(Data):
    """Names a streamer."""

    name: str


class Drained(Machine):
    """A streamer that holds no work."""

    archives: int  # they stay on it


@handles("streamer.drain", deadline_seconds=3_600)
async def drain(data: Machine, job: Job) -> Drained:
    if "revision" not in job.notes:
        if (await call_cluster(job, GetStreamerRequest(name=data.name))).streamer.kind == KIND_EDGE:
            raise OperationError(Code.UNSUPPORTED, f"{data.name} is an edge, which holds no work that could move")
        request = UpdateStreamerRequest(
            streamer=Streamer(name=data.name, cordoned=True, draining=True), request_id=job.key
        )
        job.notes["revision"] = (await call_cluster(job, request)).revision
        await job.announce("scheduled", {"name": data.name})
    state = await call_cluster(job, GetDrainRequest(streamer=data.name, min_revision=job.notes["revision"]))
    if not (held := state.remaining + state.moving):
        return Drained(name=data.name, archives=state.archives)
    if not state.draining:
        raise OperationError(Code.CONFLICT, f"someone stopped the drain, and {data.name} still holds {held:,} roles")
    raise NotYetError(f"the last {held:,} roles to leave {data.name}", unmet_reasons(state.stuck_roles))

"""Calls to inventory."""

from collections.abc import Iterator
from uuid import uuid4

from headend.cli.exits import CommandError
from headend.cli.output import Row
from headend.cli.remote.link import Link, UnansweredError
from headend.model.cluster import Cluster
from headend.rpc.channel import CHUNK_BYTES
from headend.v1.inventory_pb2 import ApplyCounts, ApplyRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.wire.streamers import streamer_to_proto
from headend.wire.streams import stream_to_proto


async def apply_cluster(link: Link, cluster: Cluster, *, prune: bool) -> Row:
    # Every part is made before the call opens, and only the last one prunes: a call cut short must delete nothing.
    parts = list(apply_parts(cluster))
    parts[-1].prune = prune
    parts[0].request_id = str(uuid4())
    stub = InventoryServiceStub(link.channel)
    try:
        answer = await link.call(lambda: stub.Apply(iter(parts)))
    except UnansweredError as error:
        raise CommandError(f"{error} All of the file is stored or none of it; applying it again is safe.") from None
    return {"revision": answer.revision, "streamers": _counts(answer.streamers), "streams": _counts(answer.streams)}


def apply_parts(cluster: Cluster) -> Iterator[ApplyRequest]:
    part, size = ApplyRequest(), 0
    for field, messages in (
        ("streamers", map(streamer_to_proto, cluster.streamers)),
        ("streams", map(stream_to_proto, cluster.streams)),
    ):
        for message in messages:
            if size >= CHUNK_BYTES:
                yield part
                part, size = ApplyRequest(), 0
            getattr(part, field).append(message)
            size += message.ByteSize()
    yield part


def _counts(counts: ApplyCounts) -> dict[str, int]:
    return {outcome: getattr(counts, outcome) for outcome in ("created", "replaced", "unchanged", "deleted")}

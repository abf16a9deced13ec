"""Calls to inventory."""

from collections.abc import Iterator, Mapping, Sequence
from uuid import uuid4

import grpc

from headend.cli.exits import CommandError
from headend.cli.remote.client import RefusedError, ServiceClient, UnansweredError
from headend.cli.terminal.output import Row
from headend.model.cluster import Cluster
from headend.rpc.channel import CHUNK_BYTES
from headend.v1.inventory_pb2 import ApplyCounts, ApplyRequest, GetClusterRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.wire.streamers import streamer_to_apply
from headend.wire.streams import stream_to_apply


async def apply_cluster(
    client: ServiceClient,
    parts: Sequence[ApplyRequest],
    *,
    prune: bool,
    preview_revision: int | None = None,
    if_stale: str = "Run it with --dry-run for a new preview.",
) -> Row:
    """Stores the `apply_parts` of a cluster as one write, and returns its revision and counts.

    With `preview_revision`, the write is refused if settings have changed since, and `if_stale` is the advice to print.
    """
    # Every part is made before the call opens, and only the last one prunes: a call cut short must delete nothing.
    parts[-1].prune = prune
    parts[0].request_id = str(uuid4())
    if preview_revision is not None:
        parts[0].preview_revision = preview_revision
    stub = InventoryServiceStub(client.channel)
    try:
        answer = await client.call(lambda: stub.Apply(iter(parts)))
    except UnansweredError as error:
        raise CommandError(f"{error} All of the file is stored or none of it; applying it again is safe.") from None
    except RefusedError as error:
        if error.code is not grpc.StatusCode.ABORTED or preview_revision is None:
            raise
        raise CommandError(f"{error.details}. {if_stale}") from None
    return {"revision": answer.revision, "streamers": _counts(answer.streamers), "streams": _counts(answer.streams)}


async def apply_updates(client: ServiceClient, cluster: Cluster, etags: Mapping[str, str]) -> int:
    """Stores edits of existing streams or streamers as one write, unless one of them has changed since it was read."""
    parts = list(apply_parts(cluster))
    parts[0].request_id = str(uuid4())
    for part in parts:
        part.as_updates = True
        for stream in part.streams:
            stream.etag = etags[stream.name]
        for streamer in part.streamers:
            streamer.etag = etags[streamer.name]
    stub = InventoryServiceStub(client.channel)
    try:
        revision: int = (await client.call(lambda: stub.Apply(iter(parts)))).revision
    except UnansweredError as error:
        raise CommandError(f"{error} All of the edit is stored or none of it; running it again is safe.") from None
    except RefusedError as error:
        if error.code not in (grpc.StatusCode.ABORTED, grpc.StatusCode.NOT_FOUND):
            raise
        raise CommandError(f"nothing was changed: {error.details.partition(': ')[0]}. Run the command again.") from None
    return revision


async def latest_revision(client: ServiceClient) -> int:
    stub = InventoryServiceStub(client.channel)
    revision: int = (await client.call(lambda: stub.GetCluster(GetClusterRequest()))).revision
    return revision


def apply_parts(cluster: Cluster) -> Iterator[ApplyRequest]:
    """Splits a cluster into requests that each fit in a gRPC message. There is always at least one."""
    part, size = ApplyRequest(), 0
    for field, messages in (
        ("streamers", map(streamer_to_apply, cluster.streamers)),
        ("streams", map(stream_to_apply, cluster.streams)),
    ):
        for message in messages:
            if size >= CHUNK_BYTES:
                yield part
                part, size = ApplyRequest(), 0
            getattr(part, field).append(message)
            size += message.ByteSize()
            if field == "streamers":
                for kept, names in (
                    (part.keep_cordoned, cluster.keep_cordoned),
                    (part.keep_draining, cluster.keep_draining),
                ):
                    if message.name in names:
                        kept.append(message.name)
                        size += len(message.name) + 4
    yield part


def _counts(counts: ApplyCounts) -> dict[str, int]:
    return {outcome: getattr(counts, outcome) for outcome in ("created", "replaced", "unchanged", "deleted")}

"""What would follow from a change, as placement tells it."""

from collections.abc import Iterable, Sequence

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import ServiceClient, inventory_client, placement_client
from headend.cli.remote.inventory import apply_parts, latest_revision
from headend.cli.remote.placement import change_of, unmet_of
from headend.cli.remote.warnings import warning_of
from headend.cli.terminal.output import Row
from headend.cli.terminal.progress import progress
from headend.model.cluster import Cluster
from headend.v1.explanation_pb2 import WARNING_KIND_STREAM_STOPS
from headend.v1.inventory_pb2 import ApplyRequest
from headend.v1.placement_pb2 import PreviewChangeRequest, PreviewChangeResponse, SummarizeLayoutRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.wire.health import standby_to_json


async def preview_cluster(servers: Servers, cluster: Cluster, *, prune: bool, as_updates: bool = False) -> Row:
    return await preview_parts(servers, apply_parts(cluster), prune=prune, as_updates=as_updates)


async def preview_parts(
    servers: Servers,
    applied: Iterable[ApplyRequest],
    *,
    prune: bool,
    as_updates: bool = False,
    warnings_only: bool = False,
) -> Row:
    """Previews an apply. With `warnings_only` the changes, which may be very many, and the unmet demands are empty."""
    parts = [
        PreviewChangeRequest(
            streamers=part.streamers,
            streams=part.streams,
            keep_cordoned=part.keep_cordoned,
            keep_draining=part.keep_draining,
            as_updates=as_updates,
        )
        for part in applied
    ]
    return await preview_write(servers, *parts, PreviewChangeRequest(prune=prune, warnings_only=warnings_only))


async def preview_write(servers: Servers, *parts: PreviewChangeRequest) -> Row:
    """Returns the `changes`, `unmet`, `warnings` and `revision` that a write would lead to.

    The preview starts from inventory's latest revision, so it includes a write that was made just before.
    """
    with progress("working out what would follow"):
        async with inventory_client(servers) as client:
            latest = PreviewChangeRequest(min_revision=await latest_revision(client))
        async with placement_client(servers) as client:
            return preview_of(await preview_change(client, [latest, *parts]))


async def preview_loss(
    client: ServiceClient, streamers: Sequence[str], labels: Sequence[str], zones: Sequence[str]
) -> Row:
    request = PreviewChangeRequest(lose_streamers=streamers, lose_labels=labels, lose_zones=zones)
    answer = await preview_change(client, [request])
    if zones and not answer.lost_streamers:
        raise CommandError("the server is too old to know zones: upgrade it")
    standbys = {"standbys": list(map(standby_to_json, answer.standbys))} if answer.standbys else {}
    stopped = [warning.stream for warning in answer.warnings if warning.kind == WARNING_KIND_STREAM_STOPS]
    return {"lost_streamers": list(answer.lost_streamers), "streams_off_air": stopped, **preview_of(answer), **standbys}


async def preview_change(client: ServiceClient, parts: Sequence[PreviewChangeRequest]) -> PreviewChangeResponse:
    """Calls PreviewChange, and joins the parts of its answer."""
    stub = PlacementServiceStub(client.channel)

    async def attempt() -> PreviewChangeResponse:
        whole = PreviewChangeResponse()
        async for part in stub.PreviewChange(iter(parts)):
            whole.MergeFrom(part)
        return whole

    return await client.call(attempt)


async def layout_warnings(client: ServiceClient, min_revision: int) -> list[Row]:
    stub = PlacementServiceStub(client.channel)
    summary = await client.call(lambda: stub.SummarizeLayout(SummarizeLayoutRequest(min_revision=min_revision)))
    return list(map(warning_of, summary.warnings))


def preview_of(answer: PreviewChangeResponse) -> Row:
    return {
        "changes": list(map(change_of, answer.changes)),
        "unmet": list(map(unmet_of, answer.unmet_demands)),
        "warnings": list(map(warning_of, [*answer.warnings, *answer.advice])),
        "revision": answer.revision,
        "ongoing_changes": list(map(change_of, answer.ongoing_changes)),
        "later_changes": list(map(change_of, answer.later_changes)),
        "later_time": answer.later_time.ToJsonString() if answer.HasField("later_time") else None,
        "staying_roles": list(map(unmet_of, answer.staying_roles)),
        "staying_archives": list(answer.staying_archives),
    }

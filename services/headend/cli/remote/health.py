"""The fleet's health, as inventory and placement each see it. Neither is waited for while it is not ready."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client, placement_client, renderer_client
from headend.cli.remote.enum_names import enum_name, proto_enum_name
from headend.cli.remote.placement import list_unmet
from headend.cli.remote.stream_health import list_health, standbys_in
from headend.cli.remote.warnings import warning_of
from headend.cli.terminal.output import Row
from headend.model import bounds
from headend.v1.inventory_pb2 import GetClusterRequest, ListStreamersRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.placement_pb2 import SummarizeLayoutRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2 import ListStaleConfigsRequest
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.v1.streamer_pb2 import (
    CONNECTION_ONLINE,
    STREAM_STATE_FAILING,
    Connection,
    DiskFault,
    DiskProblem,
    Streamer,
)
from headend.wire.layout import ROLE_FROM_PROTO

_UNMET_EXAMPLES = 20
_BEHIND = (
    f"it has been behind for over {bounds.MAX_APPLY_SECONDS} s;"
    " look at the agent's log, and at the free space of its --data folder"
)


async def inventory_health(servers: Servers) -> Row:
    streamers: list[Streamer] = []
    request = ListStreamersRequest(page_size=1_000)
    async with inventory_client(servers) as client:
        stub = InventoryServiceStub(client.channel)
        cluster = await client.call(lambda: stub.GetCluster(GetClusterRequest()), retry=False)
        async for page in client.pages(stub.ListStreamers, request, retry=False):
            streamers += page.streamers
    rows, stale = list(map(streamer_health, streamers)), await _stale_configs(servers, streamers)
    for row in rows:
        if row["streamer"] in stale:
            row["config_error"] = row["config_error"] or _BEHIND
    return {
        "braking": cluster.braking,
        "problems": list(cluster.problems),
        "streamers": rows,
        "failing": [row for streamer in streamers for row in _failing(streamer)],
    }


async def _stale_configs(servers: Servers, streamers: Sequence[Streamer]) -> set[str]:
    """Returns the online streamers that stay behind their config. Without the renderer, none is known to."""
    versions = [
        (each.name, each.status.config_version)
        for each in streamers
        if each.approved and each.status.connection == CONNECTION_ONLINE and each.status.config_version
    ]
    stale: set[str] = set()
    with suppress(CommandError):
        async with renderer_client(servers) as client:
            stub = RendererServiceStub(client.channel)
            for start in range(0, len(versions), bounds.MAX_NAMES_PER_CALL):
                request = ListStaleConfigsRequest(versions=dict(versions[start : start + bounds.MAX_NAMES_PER_CALL]))
                stale.update((await client.call(partial(stub.ListStaleConfigs, request), retry=False)).streamers)
    return stale


async def placement_health(servers: Servers) -> Row:
    async with placement_client(servers) as client:
        stub = PlacementServiceStub(client.channel)
        request = SummarizeLayoutRequest(count_copies=True, count_standbys=True, with_advice=True)
        summary = await client.call(lambda: stub.SummarizeLayout(request), retry=False)
        unmet = await list_unmet(client, enough=_UNMET_EXAMPLES, where="role = ingest")
        unmet += (row for row in await list_unmet(client, enough=2 * _UNMET_EXAMPLES) if row["role"] != "ingest")
        troubled = await list_health(client, troubled_only=True)
    return {
        "troubled": troubled,
        "streams": {
            "declared": summary.streams,
            "off_air": summary.streams_off_air,
            "waiting": summary.streams_waiting,
            "handovers": summary.handovers,
            "short_of_copies": summary.streams_short_of_copies,
        },
        "unmet": unmet[:_UNMET_EXAMPLES],
        "warnings": list(map(warning_of, [*summary.warnings, *summary.advice])),
        **standbys_in(summary),
        "held": {streamer.streamer: streamer.streams for streamer in summary.streamers},
    }


async def roles_held(servers: Servers) -> dict[str, int]:
    """Returns the number of counted roles on each streamer."""
    async with placement_client(servers) as client:
        stub = PlacementServiceStub(client.channel)
        summary = await client.call(lambda: stub.SummarizeLayout(SummarizeLayoutRequest()), retry=False)
    return {streamer.streamer: streamer.streams for streamer in summary.streamers}


def streamer_health(message: Streamer) -> Row:
    limits, status = message.limits, message.status
    reports_cleanup = status.HasField("cleanup") and status.connection == CONNECTION_ONLINE
    measured = status.HasField("load") and status.connection == CONNECTION_ONLINE
    return {
        "streamer": message.name,
        "connection": proto_enum_name(Connection.DESCRIPTOR, "CONNECTION", status.connection),
        "approved": message.approved,
        "cordoned": message.cordoned,
        "draining": message.draining,
        "duplicate": status.rival.duplicate,
        "config_error": status.config_error if status.connection == CONNECTION_ONLINE else "",
        "clock_skew_seconds": status.cleanup.clock_skew_seconds if reports_cleanup else None,
        "deleted": {
            each.reason: {"segments": each.segments, "bytes": each.size_bytes} for each in status.cleanup.deletions
        },
        "archive_failing": status.hardware.archive_failing and status.connection == CONNECTION_ONLINE,
        "disk_problems": list(map(_disk_problem, status.hardware.disk_problems)),
        "viewers": status.viewers if status.connection == CONNECTION_ONLINE else None,
        "stream_limit": limits.streams if limits.HasField("streams") else None,
        "network_kbps": status.load.network_kbps if measured else None,
        "network_limit_kbps": limits.network_kbps if limits.HasField("network_kbps") else None,
        "cpu_percent": status.load.cpu_percent if measured else None,
        "cpu_limit_percent": limits.cpu_percent,
        "dvr_percent": status.load.dvr_percent if measured and status.hardware.archive_disks else None,
        "dvr_limit_percent": limits.dvr_percent,
    }


def _disk_problem(problem: DiskProblem) -> Row:
    return {
        "path": problem.path,
        "fault": proto_enum_name(DiskFault.DESCRIPTOR, "DISK_FAULT", problem.fault),
        "detail": problem.detail,
        "stream_count": problem.stream_count,
        "streams": list(problem.streams),
        "start_time": problem.start_time.ToJsonString() if problem.HasField("start_time") else None,
        "end_time": problem.end_time.ToJsonString() if problem.HasField("end_time") else None,
    }


def _failing(message: Streamer) -> list[Row]:
    """Lists the streams that a streamer reports as failing.

    A silent streamer's last report is out of date, so it has none.
    """
    if message.status.connection != CONNECTION_ONLINE:
        return []
    return [
        {"stream": one.name, "streamer": message.name, "role": enum_name(ROLE_FROM_PROTO, one.role), "error": one.error}
        for one in message.status.streams.entries
        if one.state == STREAM_STATE_FAILING
    ]

"""The fleet's health, as inventory and placement each see it. Neither is waited for while it is not ready."""

from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client, placement_client
from headend.cli.remote.enum_names import enum_name, proto_enum_name
from headend.cli.remote.placement import list_unmet
from headend.cli.remote.preview import warning_of
from headend.cli.terminal.output import Row
from headend.v1.inventory_pb2 import GetClusterRequest, ListStreamersRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.placement_pb2 import SummarizeLayoutRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, STREAM_STATE_FAILING, Connection, Streamer
from headend.wire.layout import ROLE_FROM_PROTO

_UNMET_EXAMPLES = 20


async def inventory_health(servers: Servers) -> Row:
    streamers: list[Streamer] = []
    request = ListStreamersRequest(page_size=1_000)
    async with inventory_client(servers) as client:
        stub = InventoryServiceStub(client.channel)
        cluster = await client.call(lambda: stub.GetCluster(GetClusterRequest()), retry=False)
        async for page in client.pages(stub.ListStreamers, request, retry=False):
            streamers += page.streamers
    return {
        "braking": cluster.braking,
        "problems": list(cluster.problems),
        "streamers": list(map(streamer_health, streamers)),
        "failing": [row for streamer in streamers for row in _failing(streamer)],
    }


async def placement_health(servers: Servers) -> Row:
    async with placement_client(servers) as client:
        stub = PlacementServiceStub(client.channel)
        summary = await client.call(lambda: stub.SummarizeLayout(SummarizeLayoutRequest()), retry=False)
        unmet = await list_unmet(client, enough=_UNMET_EXAMPLES, where="role = ingest")
        unmet += (row for row in await list_unmet(client, enough=2 * _UNMET_EXAMPLES) if row["role"] != "ingest")
    return {
        "streams": {
            "declared": summary.streams,
            "off_air": summary.streams_off_air,
            "waiting": summary.streams_waiting,
            "handovers": summary.handovers,
        },
        "unmet": unmet[:_UNMET_EXAMPLES],
        "warnings": list(map(warning_of, summary.warnings)),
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
    measured = status.HasField("load") and status.connection == CONNECTION_ONLINE
    return {
        "streamer": message.name,
        "connection": proto_enum_name(Connection.DESCRIPTOR, "CONNECTION", status.connection),
        "approved": message.approved,
        "cordoned": message.cordoned,
        "draining": message.draining,
        "duplicate": status.rival.duplicate,
        "stream_limit": limits.streams if limits.HasField("streams") else None,
        "network_kbps": status.load.network_kbps if measured else None,
        "network_limit_kbps": limits.network_kbps if limits.HasField("network_kbps") else None,
        "cpu_percent": status.load.cpu_percent if measured else None,
        "cpu_limit_percent": limits.cpu_percent,
        "dvr_percent": status.load.dvr_percent if measured and status.hardware.archive_disks else None,
        "dvr_limit_percent": limits.dvr_percent,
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

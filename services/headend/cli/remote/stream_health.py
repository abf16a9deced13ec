"""Streams' states, tracks and warnings, as placement gives them."""

from collections.abc import Sequence
from contextlib import suppress

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import ServiceClient, placement_client
from headend.cli.terminal.output import Row
from headend.model import bounds
from headend.v1.health_pb2 import StreamHealth
from headend.v1.placement_pb2 import ListStreamHealthRequest, SummarizeLayoutRequest, SummarizeLayoutResponse
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.wire.health import health_to_json, standby_to_json


async def list_health(client: ServiceClient, streams: Sequence[str] = (), *, troubled_only: bool = False) -> list[Row]:
    """Lists the health of these streams, or with no names of all."""
    request = ListStreamHealthRequest(streams=streams, troubled_only=troubled_only)
    pages = client.pages(PlacementServiceStub(client.channel).ListStreamHealth, request, retry=False)
    return [health_to_json(health) async for page in pages for health in page.streams]


def standbys_in(summary: SummarizeLayoutResponse) -> Row:
    """Returns `standbys`, with their counts and the first that are not ready, if any stream calls for one."""
    examples = list(map(standby_to_json, summary.unready_standbys))
    counts = {"wanted": summary.standbys, "not_ready": summary.standbys_not_ready, "examples": examples}
    return {"standbys": counts} if summary.standbys else {}


async def count_standbys(client: ServiceClient) -> Row:
    stub = PlacementServiceStub(client.channel)
    return standbys_in(await client.call(lambda: stub.SummarizeLayout(SummarizeLayoutRequest(count_standbys=True))))


async def health_if_known(servers: Servers, streams: Sequence[str]) -> dict[str, Row]:
    """Returns the streams' health by name. It leaves out what placement does not give, since settings need none."""
    return {health.stream: health_to_json(health) for health in await health_messages(servers, streams)}


async def health_messages(servers: Servers, streams: Sequence[str]) -> list[StreamHealth]:
    """Like `health_if_known`, as placement's messages."""
    messages: list[StreamHealth] = []
    with suppress(CommandError):
        async with placement_client(servers) as client:
            method = PlacementServiceStub(client.channel).ListStreamHealth
            for start in range(0, len(streams), bounds.MAX_NAMES_PER_CALL):
                request = ListStreamHealthRequest(streams=streams[start : start + bounds.MAX_NAMES_PER_CALL])
                async for page in client.pages(method, request, retry=False):
                    messages += page.streams
    return messages

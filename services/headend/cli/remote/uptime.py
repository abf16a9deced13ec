"""Reads streams' uptime from placement."""

from collections.abc import AsyncIterator

import grpc

from headend.cli.exits import CommandError
from headend.cli.remote.client import ServiceClient
from headend.cli.terminal.output import Row
from headend.serving.filters import literal
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.uptime_pb2 import ListUptimeRequest, ListUptimeResponse
from headend.wire.uptime import uptime_to_json


class NoUptimeError(CommandError):
    """The server is of a release that keeps no history of uptime."""


async def uptime_pages(
    client: ServiceClient, request: ListUptimeRequest, *, retry: bool = True
) -> AsyncIterator[ListUptimeResponse]:
    """Yields each page. All are for the range that the first one names."""
    stub = PlacementServiceStub(client.channel)

    async def attempt(asked: ListUptimeRequest) -> ListUptimeResponse:
        try:
            return await stub.ListUptime(asked)
        except grpc.aio.AioRpcError as error:
            if error.code() is grpc.StatusCode.UNIMPLEMENTED:
                raise NoUptimeError(
                    "that server keeps no uptime: upgrade it, or name placement with --placement"
                ) from None
            raise

    async for page in client.pages(attempt, request, retry=retry):
        request.start_time.CopyFrom(page.start_time)
        request.end_time.CopyFrom(page.end_time)
        yield page


async def list_outages(client: ServiceClient, stream: str) -> list[Row]:
    """Returns all that is kept of the times in which a stream had no video, or was not recorded."""
    request = ListUptimeRequest(filter=f"stream={literal(stream)}", with_interruptions=True)
    try:
        found = [each async for page in uptime_pages(client, request, retry=False) for each in page.streams]
    except NoUptimeError:
        return []
    return [row for each in found for row in uptime_to_json(each)["interruptions"] if row["kind"] != "unknown"]

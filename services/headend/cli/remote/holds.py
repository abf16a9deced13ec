"""Calls to inventory about holds."""

import asyncio
import contextlib
import uuid
from datetime import datetime, timedelta

import grpc

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import RefusedError, ServiceClient, inventory_client
from headend.v1.hold_pb2 import Hold
from headend.v1.inventory_pb2 import CreateHoldRequest, ListHoldsRequest, ReleaseHoldRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub

_POLL_SECONDS = 0.5


async def place_hold(servers: Servers, stream: str, start: datetime, end: datetime, note: str, wait: timedelta) -> Hold:
    """Places a hold, and returns it once every machine with the archive has confirmed it, or else after `wait`."""
    request = CreateHoldRequest(hold=Hold(stream=stream, note=note), request_id=uuid.uuid4().hex)
    request.hold.start_time.FromDatetime(start)
    request.hold.end_time.FromDatetime(end)
    async with inventory_client(servers) as client:
        placed: Hold = (await client.call(lambda: InventoryServiceStub(client.channel).CreateHold(request))).hold

        async def current() -> Hold:
            return next((hold for hold in await read_holds(client, placed.stream) if hold.id == placed.id), placed)

        try:
            hold = await current()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait.total_seconds()):
                    while hold.unconfirmed_streamers:
                        await asyncio.sleep(_POLL_SECONDS)
                        hold = await current()
        except CommandError as error:
            raise CommandError(f"placed the hold {placed.id}, but cannot tell who has applied it: {error}") from None
    return hold


async def read_holds(client: ServiceClient, stream: str, *, released: bool = False) -> list[Hold]:
    request = ListHoldsRequest(stream=stream, show_released=released, page_size=250)
    pages = client.pages(InventoryServiceStub(client.channel).ListHolds, request)
    return [hold async for page in pages for hold in page.holds]


async def release_hold(servers: Servers, hold_id: str) -> Hold:
    request = ReleaseHoldRequest(id=hold_id)
    async with inventory_client(servers) as client:
        try:
            hold: Hold = (await client.call(lambda: InventoryServiceStub(client.channel).ReleaseHold(request))).hold
        except RefusedError as error:
            if error.code is not grpc.StatusCode.NOT_FOUND:
                raise
            raise CommandError(f"{error.details}: `headend hold list` shows each hold's ID") from None
    return hold

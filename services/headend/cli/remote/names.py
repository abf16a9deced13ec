"""Names for the shell to complete."""

import asyncio
from contextlib import suppress
from typing import Any

from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client
from headend.serving.filters import literal
from headend.v1.inventory_pb2 import ListStreamersRequest, ListStreamsRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub

_ENOUGH = 1_000


async def names_beginning(servers: Servers, noun: str, start: str) -> list[str]:
    """Lists the names that begin with `start`, as far as they can be read within the time-out."""
    names: list[str] = []
    async with inventory_client(servers) as client:
        stub = InventoryServiceStub(client.channel)
        method: Any = stub.ListStreams if noun == "stream" else stub.ListStreamers
        kind = ListStreamsRequest if noun == "stream" else ListStreamersRequest
        request = kind(page_size=_ENOUGH, filter=literal(start) if start else "")
        with suppress(TimeoutError):
            async with asyncio.timeout(servers.timeout):
                while len(names) < _ENOUGH:
                    page = await client.call(lambda: method(request), retry=False)
                    names += (one.name for one in getattr(page, f"{noun}s") if one.name.startswith(start))
                    if not page.next_page_token:
                        return names
                    request.page_token = page.next_page_token
    # A shell types out what all choices begin with. Of a list cut short, that would shut out the names that follow.
    return [start, *names] if start and names else []

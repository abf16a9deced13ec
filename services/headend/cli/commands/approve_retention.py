"""`headend approve-retention`: lets a shortened retention take effect without waiting."""

from functools import partial
from typing import Annotated

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import stream_argument
from headend.cli.terminal.output import print_write
from headend.model.wording import counted


@client_command
async def approve_retention(
    servers: Servers,
    streams: Annotated[list[str], stream_argument("The streams' names.", "STREAM")],
    as_json: AsJson = False,
) -> None:
    """Delete now what a shortened retention would delete after the grace period.

    The recordings cannot be brought back. What is on hold stays. `headend stream get` shows whether a retention waits.
    """
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2 import ApproveRetentionRequest, GetStreamRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    async with inventory_client(servers) as client:
        inventory = InventoryServiceStub(client.channel)
        # All are read first, so that a misspelt name stops the command before anything is deleted.
        found = [await client.call(partial(inventory.GetStream, GetStreamRequest(name=name))) for name in streams]
        requests = [ApproveRetentionRequest(name=each.stream.name, etag=each.stream.etag) for each in found]
        answers = [await client.call(partial(inventory.ApproveRetention, request)) for request in requests]
    waited = sum(answer.was_pending for answer in answers)
    done = f"the shortened retention of {counted(waited, 'stream')} takes effect now"
    print_write(answers[-1].revision, done if waited else "no shortened retention was waiting", as_json)

"""`headend approve-cleanup`: lets a streamer delete the archives that it holds back."""

from typing import Annotated

import typer

from headend.cli.options import AsJson, Servers, client_command
from headend.cli.output import print_json


@client_command
async def approve_cleanup(
    servers: Servers, streamer: Annotated[str, typer.Argument(metavar="STREAMER")], as_json: AsJson = False
) -> None:
    """Let a streamer delete the archives that it holds back for an operator.

    Those whose grace period is over go at once, and cannot be brought back. `headend layout` shows which are held.
    """
    from headend.cli.remote.link import inventory_link
    from headend.v1.inventory_pb2 import ApproveCleanupRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    async with inventory_link(servers) as link:
        inventory = InventoryServiceStub(link.channel)
        approved = await link.call(lambda: inventory.ApproveCleanup(ApproveCleanupRequest(name=streamer)))
    if as_json:
        print_json({"revision": approved.revision})
    else:
        print(f"{streamer} may now delete the archives that it held back, each when its grace period ends")

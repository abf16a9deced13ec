"""`headend approve-cleanup`: lets a streamer delete the archives that it holds back."""

from typing import Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import complete_streamer
from headend.cli.flags.options import option
from headend.cli.terminal.output import print_write


@client_command
async def approve_cleanup(
    servers: Servers,
    streamer: Annotated[
        str, typer.Argument(metavar="STREAMER", show_default=False, autocompletion=complete_streamer)
    ] = "",
    every: Annotated[bool, option("all", "Every streamer, as after a restore.")] = False,
    as_json: AsJson = False,
) -> None:
    """Let a streamer delete the archives that it holds back.

    Those whose grace period is over go at once, and cannot be brought back. `headend layout` shows which are held.
    """
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2 import ApproveCleanupRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    if every == bool(streamer):
        raise CommandError("name one streamer, or give --all", BAD_INPUT)
    async with inventory_client(servers) as client:
        inventory = InventoryServiceStub(client.channel)
        approved = await client.call(lambda: inventory.ApproveCleanup(ApproveCleanupRequest(name=streamer or "-")))
    print_write(
        approved.revision,
        f"{streamer or 'every streamer'} may now delete what it held back, as each grace period ends",
        as_json,
    )

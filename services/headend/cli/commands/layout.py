"""`headend layout`: what runs where in a running cluster."""

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.terminal.layout import print_unmet
from headend.cli.terminal.output import print_json, print_rows
from headend.cli.terminal.progress import progress


@client_command
async def layout(servers: Servers, as_json: AsJson = False) -> None:
    """Show what runs where, and the unmet demands.

    An assignment's stage is assigned (decided), applied (the streamer has confirmed it) or live (video flows).
    Planned moves that are under way are listed as handovers.
    """
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.placement import list_assignments, list_unmet

    with progress("reading the layout"):
        async with placement_client(servers) as client:
            assignments, stages, handovers = await list_assignments(client)
            unmet = await list_unmet(client)
    if as_json:
        print_json({"assignments": assignments, "unmet": unmet, "stages": stages, "handovers": handovers})
        return
    print_rows("assignment", [row | stage for row, stage in zip(assignments, stages, strict=True)])
    print()
    if handovers:
        print_rows("handover", handovers)
        print()
    print_unmet(unmet)

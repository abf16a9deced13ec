"""`headend layout`: what runs where in a running cluster."""

from headend.cli.options import AsJson, Servers, client_command
from headend.cli.output import print_json, print_rows, print_unmet


@client_command
async def layout(servers: Servers, as_json: AsJson = False) -> None:
    """Show the assignments and the unmet demands of a running cluster."""
    from headend.cli.remote.link import placement_link
    from headend.cli.remote.placement import list_assignments, list_unmet

    async with placement_link(servers) as link:
        assignments = await list_assignments(link)
        unmet = await list_unmet(link)
    if as_json:
        print_json({"assignments": assignments, "unmet": unmet})
        return
    print_rows("assignment", assignments)
    print()
    print_unmet(unmet)

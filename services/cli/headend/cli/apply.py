"""`headend apply`: a cluster file into a running cluster."""

from typing import Annotated

from headend.cli.exits import CommandError
from headend.cli.flags import option
from headend.cli.options import AsJson, File, Servers, client_command
from headend.cli.output import print_json, print_unmet, warn

Prune = Annotated[bool, option("prune", "Also delete every stream and streamer that the file does not list.")]

_UNMET_SHOWN = 20


@client_command
async def apply(servers: Servers, file: File, prune: Prune = False, as_json: AsJson = False) -> None:
    """Create or replace what a cluster file lists.

    It stores all of the file or none of it, leaves alone what the file does not list, and waits for placement.
    """
    from headend.cli.interrupts import interruptible
    from headend.cli.remote.inventory import apply_cluster
    from headend.cli.remote.link import inventory_link, placement_link
    from headend.cli.remote.placement import list_unmet, wait_until_planned
    from headend.clusterfile import read_cluster

    with interruptible():
        cluster = read_cluster(file)
    async with inventory_link(servers) as link:
        applied = await apply_cluster(link, cluster, prune=prune)
    if not as_json:
        for noun in ("streamers", "streams"):
            counts = ", ".join(f"{count:,} {outcome}" for outcome, count in applied[noun].items())
            print(f"{noun}: {counts}", flush=True)

    unmet = None
    try:
        async with placement_link(servers) as link:
            await wait_until_planned(link, applied["revision"])
            unmet = await list_unmet(link, applied["revision"], None if as_json else _UNMET_SHOWN + 1)
    except CommandError as error:
        warn(f"the write is stored as revision {applied['revision']}, but placement has not confirmed it: {error}")
    if as_json:
        print_json({**applied, "planned": unmet is not None, "unmet": unmet})
    elif unmet is not None:
        print_unmet(unmet, _UNMET_SHOWN)

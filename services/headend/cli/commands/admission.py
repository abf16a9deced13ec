"""`headend approve`, `cordon` and `uncordon`: whether a streamer is given work."""

from dataclasses import replace
from functools import partial
from typing import Any

from headend.cli.edits.confirmation import Consent, RefuseHarm, confirm_write, show_warnings
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, Yes, client_command
from headend.cli.flags.names import StreamerName
from headend.cli.terminal.output import Row, print_write
from headend.model.streamer import Kind, Streamer


@client_command
async def approve(
    servers: Servers, streamer: StreamerName, yes: Yes = False, refuse_harm: RefuseHarm = False, as_json: AsJson = False
) -> None:
    """Let a streamer that has announced itself or joined get work.

    On a terminal it asks first if recordings that the streamer holds would be deleted.
    """
    await confirm_switches(servers, streamer, f"Approve {streamer}?", yes=yes, refuse_harm=refuse_harm, approved=True)
    revision = await update_streamer(servers, streamer, approved=True)
    print_write(revision, f"approved {streamer}", as_json)


@client_command
async def cordon(servers: Servers, streamer: StreamerName, as_json: AsJson = False) -> None:
    """Give a streamer no new work.

    It keeps what it has, but for streams that a drain or a rebalance moved to it and that never came live.
    """
    await get_non_edge(servers, streamer)
    revision = await update_streamer(servers, streamer, cordoned=True)
    print_write(revision, f"{streamer} takes no new work until `headend uncordon {streamer}`", as_json)


@client_command
async def uncordon(servers: Servers, streamer: StreamerName, as_json: AsJson = False) -> None:
    """End a cordon or a drain.

    Nothing moves back by itself: `headend rebalance` does that.
    """
    revision = await update_streamer(servers, streamer, cordoned=False, draining=False)
    print_write(revision, f"{streamer} may take work again; `headend rebalance` moves some to it", as_json)


async def get_non_edge(servers: Servers, name: str) -> Streamer:
    """Reads a streamer, and refuses an edge.

    An edge serves every stream that fits it, so a cordon would only seem to work.
    """
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.resources import STREAMERS

    async with inventory_client(servers) as client:
        streamer = STREAMERS.from_proto(await STREAMERS.get(client, name))
    if streamer.kind is Kind.EDGE:
        raise CommandError(
            f"{name} is an edge, and an edge serves every stream that fits it, cordoned or not."
            f" To take it out of service, run `headend streamer edit {name} --set approved=false`.",
            BAD_INPUT,
        )
    return streamer


async def confirm_switches(
    servers: Servers, name: str, question: str, *, yes: bool, refuse_harm: bool, **switches: bool
) -> None:
    """Prints the warnings of what `update_streamer` would store, and asks or refuses if it would do harm."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.resources import STREAMERS

    async with inventory_client(servers) as client:
        stored = STREAMERS.from_proto(await STREAMERS.get(client, name))
    if any(getattr(stored, switch) != value for switch, value in switches.items()):
        preview = partial(_preview_switches, servers, name, switches)
        consent = Consent(yes, refuse_harm, scripts_go_ahead=True)
        show_warnings((await confirm_write(servers, preview, question, consent)).advice)


async def _preview_switches(servers: Servers, name: str, switches: dict[str, Any]) -> Row:
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.preview import preview_write
    from headend.cli.remote.resources import STREAMERS
    from headend.v1.placement_pb2 import PreviewChangeRequest

    async with inventory_client(servers) as client:
        after = replace(STREAMERS.from_proto(await STREAMERS.get(client, name)), **switches)
    return await preview_write(servers, PreviewChangeRequest(streamers=[STREAMERS.to_proto(after)], as_updates=True))


async def update_streamer(servers: Servers, name: str, **switches: Any) -> int:
    """Stores the given boolean settings of a streamer, and returns the revision of the write."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.resources import STREAMERS

    async with inventory_client(servers) as client:
        return await STREAMERS.update(client, Streamer(name, **switches), list(switches))

"""`headend rebalance`: the one way to even the load, or to return streams to the machines that they prefer."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from headend.cli.exits import CommandError
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.confirmation import confirm
from headend.cli.terminal.output import print_json, print_rows, warn
from headend.cli.terminal.progress import progress
from headend.model.wording import counted

if TYPE_CHECKING:
    from headend.v1.placement_pb2 import Move


@client_command
async def rebalance(
    servers: Servers,
    max_moves: Annotated[int, option("max-moves", "The most roles to move.", "N", min=1, max=1_000)] = 10,
    namespace: Annotated[str | None, option("namespace", "Keep to this namespace.", "NAMESPACE")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Even the load, and return streams to preferred machines.

    It shows the moves and asks. Then it makes those and no others, a few at a time, make before break.
    """
    from headend.cli.remote.client import inventory_client, placement_client
    from headend.cli.remote.inventory import latest_revision
    from headend.cli.remote.moves import move_of, propose_moves

    with progress("looking for moves"):
        async with inventory_client(servers) as client:
            revision = await latest_revision(client)
        async with placement_client(servers) as client:
            proposed = await propose_moves(client, max_moves, namespace, revision)
    rows = list(map(move_of, proposed.moves))
    going_ahead = bool(rows) and not dry_run
    if not as_json or (going_ahead and not yes):
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            print_rows("move", rows)
            if proposed.capped:
                print("More moves would help: raise --max-moves, or run it again afterwards.")
    if going_ahead:
        confirm(f"Make {counted(len(rows), 'move')}?", yes=yes)
        await _begin_moves(servers, proposed.moves)
    if as_json:
        print_json({"moves": rows, "capped": proposed.capped, "made": going_ahead})
    elif going_ahead:
        print("Every move has begun. `headend layout` lists the handovers that are still under way.")
    else:
        print("Nothing was changed." if rows else "No move would even the load or meet more preferred labels.")


async def _begin_moves(servers: Servers, moves: Sequence["Move"]) -> None:
    """Begins the moves, with one call for each, so that --timeout applies to each move and not to their sum."""
    import asyncio

    from headend.cli.remote.client import placement_client
    from headend.cli.remote.moves import begin_move

    begun = 0
    try:
        with progress("moving") as show:
            async with placement_client(servers) as client:
                for move in moves:
                    show(f"move {begun + 1:,} of {len(moves):,}: {move.stream} to {move.to_streamer}")
                    await begin_move(client, move)
                    begun += 1
    except (asyncio.CancelledError, CommandError):
        warn(f"stopped after {begun:,} of {counted(len(moves), 'move')}; run it again for a new preview")
        raise

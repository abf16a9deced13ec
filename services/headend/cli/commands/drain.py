"""`headend drain`: moves a streamer's work away, and follows that to its end."""

from dataclasses import replace
from typing import Annotated

from headend.cli.commands.admission import confirm_switches, get_non_edge, update_streamer
from headend.cli.edits.confirmation import Consent, RefuseHarm, check_dry_run
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, DryRun, Servers, Yes, client_command
from headend.cli.flags.names import StreamerName
from headend.cli.flags.options import option
from headend.cli.terminal.layout import print_dry_run, why_unmet
from headend.cli.terminal.output import Row, print_json, print_table, print_write, warn
from headend.cli.terminal.progress import progress
from headend.model.layout import Action
from headend.model.roles import COUNTED_ROLES
from headend.model.streamer import Connection
from headend.model.wording import counted, first_few

_POLL_SECONDS = 0.5


@client_command
async def drain(
    servers: Servers,
    streamer: StreamerName,
    detach: Annotated[bool, option("detach", "Begin the drain, and do not wait for it.")] = False,
    stop: Annotated[bool, option("stop", "Make no more moves. The streamer stays cordoned.")] = False,
    with_archive: Annotated[
        bool, option("with-archive", "Also copy its footage to other machines, and verify the copies.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    refuse_harm: RefuseHarm = False,
    as_json: AsJson = False,
) -> None:
    """Cordon a streamer and move its work away, make before break.

    A few streams move at a time. What has nowhere to go keeps running, and then the command says why and exits 1.
    So it does if moved streams do not come live, and the drain then waits for them.
    The drain goes on if the command ends: run it again to follow it.

    Footage stays on the streamer. With --with-archive, other machines then fetch all of it, and the command exits 0
    only when the streamer can be switched off. Copying pauses if the command ends, and goes on when it is run again.
    """
    if detach + stop + dry_run > 1:
        raise CommandError("give only one of --detach, --stop and --dry-run", BAD_INPUT)
    if with_archive and (detach or stop):
        raise CommandError(
            "--with-archive copies while the command runs, so it takes neither --detach nor --stop", BAD_INPUT
        )
    if dry_run:
        check_dry_run(await _preview(servers, streamer, as_json=as_json), Consent(refuse_harm=refuse_harm))
        return
    if not (await get_non_edge(servers, streamer)).draining and stop:
        raise CommandError(f"{streamer} is not draining, so nothing was changed")
    if not stop:
        question = f"Drain {streamer}?"
        await confirm_switches(servers, streamer, question, yes=yes, refuse_harm=refuse_harm, draining=True)
    revision = await update_streamer(servers, streamer, cordoned=True, draining=not stop)
    if stop or detach:
        outcome = (
            "is cordoned, and no longer draining" if stop else f"is draining; `headend drain {streamer}` follows it"
        )
        print_write(revision, f"{streamer} {outcome}", as_json)
        return
    state = await _follow(servers, streamer, revision)
    if with_archive and not (state["remaining"] or state["moving"]):
        await _move_footage(servers, state, revision, as_json=as_json)
        return
    (print_json if as_json else _print_end)(state)
    if state["remaining"] or state["moving"]:
        raise CommandError(_why_not_empty(state))


async def _follow(servers: Servers, streamer: str, revision: int) -> Row:
    """Polls the drain and shows its progress until it can go no further. Returns its last state."""
    import asyncio

    from headend.cli.remote.client import placement_client
    from headend.cli.remote.moves import get_drain

    try:
        with progress(f"draining {streamer}") as show:
            async with placement_client(servers) as client:
                while not _is_over(state := await get_drain(client, streamer, revision)):
                    show(_describe_state(state))
                    await asyncio.sleep(_POLL_SECONDS)
    except (asyncio.CancelledError, CommandError):
        warn(f"{streamer} stays set to drain: `headend drain {streamer}` follows it, and --stop ends it")
        raise
    return state


async def _move_footage(servers: Servers, state: Row, revision: int, *, as_json: bool) -> None:
    """Has other machines take the footage of a streamer that runs nothing, and says whether it can be switched off."""
    import asyncio

    from headend.cli.remote.archive_moves import move_archives

    name = state["streamer"]
    again = f"`headend drain {name} --with-archive`"
    try:
        with progress(f"copying from {name}") as show:
            footage = await move_archives(servers, name, revision, show)
    except (asyncio.CancelledError, CommandError):
        warn(f"do not switch {name} off yet: {again} goes on from here")
        raise
    moved, left = footage["moved"], footage["left"]
    if as_json:
        print_json(state | {"archives_moved": moved, "archives_left": left, "can_switch_off": not left})
    elif left:
        print(f"{name} is drained, and other machines hold {counted(len(moved), 'archive')} of it. These are left:")
        cells = [
            [row["stream"], row["to"] or "-", f"{row['seconds']:,.1f}" if row["seconds"] else "?", row["why"]]
            for row in left
        ]
        print_table(["stream", "to", "seconds left", "why"], cells)
    else:
        holders = first_few(sorted({other for row in moved for other in row["to"]}))
        footage_is = f"its {counted(len(moved), 'archive')} verified on {holders}" if moved else "no footage on it"
        print(f"{name} is drained, with {footage_is}. It can be switched off.")
    if left:
        archives = counted(len({row["stream"] for row in left}), "archive")
        raise CommandError(f"do not switch {name} off: {archives} did not move. Mend the cause, and run {again} again")


def _is_over(state: Row) -> bool:
    """Tells whether the drain has finished, was stopped, or has nothing left that can move."""
    if not state["draining"] or state["connection"] == Connection.OFFLINE:  # failover has moved all that it can
        return True
    if state["stalled"]:
        return True
    # A silent streamer's roles are frozen, so which of them are stuck says nothing yet.
    frozen = state["remaining"] and state["connection"] == Connection.SIGNAL_LOST
    return not (frozen or state["moving"] or state["remaining"] > state["stuck"])


def _describe_state(state: Row) -> str:
    if state["connection"] == Connection.SIGNAL_LOST:
        return f"{state['streamer']} has lost its signal: waiting for its return, or for failover"
    counts = f"{state['moving']:,} moving, {state['remaining'] - state['stuck']:,} to come"
    not_live = [row["stream"] for row in state["dark_roles"]]
    rest = f"not live yet: {first_few(not_live)}" if not_live else f"{state['stuck']:,} with nowhere to go"
    return f"draining {state['streamer']}: {counts}, {rest}"


def _print_end(state: Row) -> None:
    name, stuck = state["streamer"], state["stuck_roles"]
    if not (state["remaining"] or state["moving"]):
        print(f"{name} is drained; `headend uncordon {name}` returns it to service")
    elif stuck:
        print(f"{counted(state['stuck'], 'role')} with nowhere to go")
        print_table(
            ["stream", "role", "streamers turned down"], [[r["stream"], r["role"], why_unmet(r)] for r in stuck]
        )
        if state["stuck"] > len(stuck):
            print(f"  and {state['stuck'] - len(stuck):,} more")
    if not_live := state["dark_roles"]:
        print(f"{counted(len(not_live), 'role')} moved, and not live since")
        print_table(list(not_live[0]), [list(row.values()) for row in not_live])
    if state["archives"]:
        print(f"Recordings do not move: {counted(state['archives'], 'archive')} cannot be played while {name} is off.")
        print(f"The footage stays on {name}; `headend drain {name} --with-archive` copies it to other machines.")


def _why_not_empty(state: Row) -> str:
    name, held = state["streamer"], counted(state["remaining"] + state["moving"], "role")
    if not state["draining"]:
        return f"someone stopped the drain, and {name} still holds {held}"
    if not_live := state["dark_roles"]:
        target = not_live[0]["to"]
        return (
            f"the drain waits for these streams, and {name} still holds {counted(state['remaining'], 'role')}."
            " It goes on by itself once they are live, disabled or deleted.\n"
            f"To send them elsewhere, run `headend cordon {target}`;"
            f" to let them return as well, first run `headend uncordon {not_live[0]['from']}`."
        )
    holds = "still runs" if state["connection"] == Connection.ONLINE else "is offline, and still holds"
    example = state["stuck_roles"][0]["stream"] if state["stuck_roles"] else "STREAM"
    return f"{name} {holds} {held}, which will move when there is a place. `headend explain {example}` says more."


async def _preview(servers: Servers, name: str, *, as_json: bool) -> Row:
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.placement import list_assignments
    from headend.cli.remote.preview import preview_cluster
    from headend.model.cluster import Cluster
    from headend.serving.filters import literal

    draining = replace(await get_non_edge(servers, name), cordoned=True, draining=True)
    preview = await preview_cluster(servers, Cluster(streamers=[draining]), prune=False)
    async with placement_client(servers) as client:
        held = (await list_assignments(client, f"streamer = {literal(name)}")).assignments
    leaving = {
        row["stream"] for row in preview["changes"] if row["streamer"] == name and row["action"] == Action.REMOVE
    }
    staying = [row["stream"] for row in held if row["role"] in COUNTED_ROLES and row["stream"] not in leaving]
    print_dry_run(preview | {"staying": staying}, as_json=as_json)
    if staying and not as_json:
        print(f"{counted(len(staying), 'stream')} would stay on {name}: {first_few(staying)}")
    return preview

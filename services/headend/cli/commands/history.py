"""`headend history`: where a stream has been and who or what moved it, and how settings were changed."""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import stream_argument
from headend.cli.flags.options import option
from headend.cli.terminal.edits import settings_in_words
from headend.cli.terminal.output import Row, print_json, print_table, warn
from headend.cli.terminal.progress import progress
from headend.cli.terminal.times import shown
from headend.cli.terminal.uptime import length_in_words
from headend.model.layout import Action, Cause, Role
from headend.model.roles import COUNTED_ROLES
from headend.model.wording import counted, first_few

_WRITES_SHOWN = 50


@client_command
async def history(
    servers: Servers,
    stream: Annotated[str | None, stream_argument()] = None,
    streamer: Annotated[str | None, option("streamer", "List the edits of this streamer.", "STREAMER")] = None,
    revision: Annotated[
        int | None, option("revision", "List the edits of this write.", "N", min=1, max=2**63 - 1)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List a stream's moves, outages and edits, or the latest writes.

    The oldest comes first. A role with no FROM began then, and one with no TO ended. An edit shows its revision, which
    `headend undo` takes, and each setting before and after. Passwords and keys are hidden.
    """
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.edits import list_edits, list_writes
    from headend.v1.edits_pb2 import ListEditsRequest

    if sum(each is not None for each in (stream, streamer, revision)) > 1:
        raise CommandError("give one of STREAM, --streamer and --revision", BAD_INPUT)
    if stream:
        await _print_stream(servers, stream, as_json=as_json)
        return
    async with inventory_client(servers) as client:
        if streamer or revision:
            request = ListEditsRequest(streamer=streamer or "", revision=revision or 0)
            noun, rows = "edit", await list_edits(client, request)
        else:
            noun, rows = "write", await list_writes(client, _WRITES_SHOWN)
    if as_json:
        print_json({f"{noun}s": rows})
        return
    print(counted(len(rows), noun))
    if rows:
        words = _edit_in_words if noun == "edit" else _write_in_words
        print_table(["time", "revision", noun], [[_time(row), str(row["revision"]), words(row)] for row in rows])


async def _print_stream(servers: Servers, stream: str, *, as_json: bool) -> None:
    import grpc

    from headend.cli.remote.audit import actors_of
    from headend.cli.remote.client import RefusedError, inventory_client, placement_client
    from headend.cli.remote.edits import list_edits
    from headend.cli.remote.placement import list_history, timed_change_of
    from headend.cli.remote.uptime import list_outages
    from headend.v1.edits_pb2 import ListEditsRequest
    from headend.v1.layout_pb2 import Change

    edits: list[Row] = []
    changes: Sequence[Change] = []
    asks_inventory = True
    outages: list[Row] = []
    with progress(f"asking about {stream}"):
        try:
            async with inventory_client(servers) as client:
                edits = await list_edits(client, ListEditsRequest(stream=stream))
        except CommandError as error:
            warn(f"the edits are left out: {error}")
            asks_inventory = False
        async with placement_client(servers) as client:
            try:
                changes = await list_history(client, stream)
            except RefusedError as error:
                if error.code is not grpc.StatusCode.NOT_FOUND or not edits:  # a deleted stream has no moves
                    raise
            try:
                outages = [{"time": row["from"], **row} for row in await list_outages(client, stream)]
            except CommandError as error:
                warn(f"the outages are left out: {error}")
        timed = list(map(timed_change_of, changes))
        if changes and asks_inventory:
            try:
                async with inventory_client(servers) as client:
                    timed = [row | by for row, by in zip(timed, await actors_of(client, stream, changes), strict=True)]
            except CommandError as error:
                warn(f"who caused the moves is left out: {error}")
    events = paired(timed)
    if as_json:
        print_json({"stream": stream, "events": events, "edits": edits, "outages": outages})
        return
    counts = counted(len(events), "event") + (f" and {counted(len(edits), 'edit')}" if edits else "")
    print(counts + (f", with {counted(len(outages), 'interruption')}" if outages else ""))
    if rows := sorted([*edits, *events, *outages], key=lambda row: datetime.fromisoformat(row["time"])):
        print_table(["time", "action", "role", "from", "to", "cause"], list(map(_cells, rows)))


def paired(changes: Sequence[Row]) -> list[Row]:
    """Turns changes into events. A counted role that one decision ended here and began there becomes one move.

    So does an ingest whose standby took its place, with the cause for which the ingest left.
    """
    events: list[Row] = []
    promotions = {each["time"] for each in changes if (each["role"], each["cause"]) == (Role.STANDBY, Cause.PROMOTION)}
    halves: defaultdict[tuple[str, ...], deque[Row]] = defaultdict(deque)
    for change in changes:
        side, other = ("to", "from") if change["action"] == Action.ADD else ("from", "to")
        to_standby = change["role"] == Role.INGEST and change["time"] in promotions
        decision = change["time"], change["role"], "" if to_standby else change["cause"]
        by = {"by": change["by"]} if "by" in change else {}
        if change["role"] in COUNTED_ROLES and (waiting := halves[*decision, other]):
            cause = {"cause": change["cause"], **by} if side == "from" else {}
            waiting.popleft().update({"action": "move", side: change["streamer"], **cause})
        else:
            event = {"time": change["time"], "action": change["action"], "role": change["role"]}
            events.append(event | {"from": None, "to": None, side: change["streamer"], "cause": change["cause"]} | by)
            halves[*decision, side].append(events[-1])
    return events


def _cells(row: Row) -> list[str]:
    if "ongoing" in row:
        return [_time(row), row["kind"], "-", "-", "-", f"{length_in_words(row)}: {row['cause']}"]
    if "revision" not in row:
        return [_time(row), row["action"], row["role"], row["from"] or "-", row["to"] or "-", row["cause"] + _by(row)]
    cause = ": ".join(filter(None, [f"revision {row['revision']}{_undoes(row)}{_by(row)}", settings_in_words(row)]))
    return [_time(row), row["action"], "-", "-", "-", cause]


def _edit_in_words(edit: Row) -> str:
    what = f"{edit['action']} {edit['kind']} {edit['name']}{_undoes(edit)}{_by(edit)}"
    return ": ".join(filter(None, [what, settings_in_words(edit)]))


def _write_in_words(write: Row) -> str:
    counts = {outcome: write[outcome] for outcome in ("created", "changed", "deleted") if write[outcome]}
    what = ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
    return f"{what}{_undoes(write)}{_by(write)}: {first_few(write['examples'], sum(counts.values()))}"


def _undoes(row: Row) -> str:
    return f" (undoes {row['undoes']})" if row["undoes"] else ""


def _by(row: Row) -> str:
    return f" by {row['by']}" if "by" in row else ""


def _time(row: Row) -> str:
    return shown(datetime.fromisoformat(row["time"]))

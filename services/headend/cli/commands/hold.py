"""`headend hold`: keeping a range of an archive from deletion, and listing and releasing such holds."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName, stream_argument
from headend.cli.flags.options import duration_option, option
from headend.cli.terminal.output import Row, print_json, print_rows, say, warn
from headend.cli.terminal.times import TIME_FORMS, parse_time, shown

if TYPE_CHECKING:
    from headend.v1.hold_pb2 import Hold


class HoldGroup(TyperGroup):
    """Reads `headend hold STREAM` as `headend hold add STREAM`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = ["add", *args]
        return super().parse_args(ctx, args)


@client_command
async def add(
    servers: Servers,
    stream: StreamName,
    since: Annotated[str, option("from", TIME_FORMS, "TIME")],
    until: Annotated[str, option("to", "The end, in the same forms. It may lie in the future.", "TIME")],
    note: Annotated[str, option("note", "Says why, such as a case number.", "TEXT")] = "",
    wait: Annotated[
        timedelta, duration_option("confirm-within", "How long to wait for the machines to confirm.", "15s")
    ] = timedelta(seconds=15),
    as_json: AsJson = False,
) -> None:
    """Keep a range of a stream's archive until the hold is released. The word `add` may be left out.

    The range outlives retention, a full disk and the stream's deletion, on every machine that has it.
    """
    now = datetime.now(UTC)
    start, end = parse_time("--from", since, now), parse_time("--to", until, now)
    if start >= end:
        raise CommandError("--from must be before --to", BAD_INPUT)

    from headend.cli.remote.holds import place_hold

    hold = await place_hold(servers, stream, start, end, note, wait)
    if as_json:
        print_json(_row(hold))
    else:
        say(f"placed the hold {hold.id} on {hold.stream}, from {shown(start)} to {shown(end)}")
        if hold.confirmed_streamers:
            say(f"confirmed by {', '.join(hold.confirmed_streamers)}")
    if hold.unconfirmed_streamers:
        warn(
            f"not confirmed by {', '.join(hold.unconfirmed_streamers)}. A machine that is offline or cut off gets the"
            " hold when it returns; `headend hold list` shows when it has."
        )
    elif not hold.confirmed_streamers:
        warn(f"no machine reports an archive of {hold.stream}, so the hold covers only what is recorded from now on")


@client_command
async def list_holds(
    servers: Servers,
    stream: Annotated[str | None, stream_argument("Only this stream's holds.")] = None,
    released: Annotated[bool, option("released", "Also list the holds that were released.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the holds, and the machines that have not confirmed them."""
    from headend.cli.remote.client import inventory_client
    from headend.cli.remote.holds import read_holds

    async with inventory_client(servers) as client:
        holds = await read_holds(client, stream or "", released=released)
    holds.sort(key=lambda hold: (hold.stream, hold.start_time.ToNanoseconds(), hold.revision))
    if as_json:
        print_json({"holds": [_row(hold) for hold in holds]})
    else:
        print_rows("hold", [_line(hold) for hold in holds])


@client_command
async def release(
    servers: Servers,
    hold_id: Annotated[str, typer.Argument(metavar="ID", help="As `headend hold list` shows it.")],
    as_json: AsJson = False,
) -> None:
    """Release a hold. Its range is kept for one grace period more, and then retention applies to it."""
    from headend.cli.remote.holds import release_hold

    hold = await release_hold(servers, hold_id)
    if as_json:
        print_json(_row(hold))
    else:
        line = _line(hold)
        say(f"released the hold {hold.id} on {hold.stream}, from {line['from']} to {line['to']}")
        say("the range is kept for one grace period more; to undo this, place a new hold before then")


def _row(hold: "Hold") -> Row:
    return {
        "id": hold.id,
        "stream": hold.stream,
        "start": hold.start_time.ToJsonString(),
        "end": hold.end_time.ToJsonString(),
        "note": hold.note,
        "create_time": hold.create_time.ToJsonString(),
        "release_time": hold.release_time.ToJsonString() if hold.HasField("release_time") else None,
        "confirmed": list(hold.confirmed_streamers),
        "unconfirmed": list(hold.unconfirmed_streamers),
    }


def _line(hold: "Hold") -> Row:
    if hold.HasField("release_time"):
        state = f"released {shown(hold.release_time.ToDatetime(UTC))}"
    elif hold.unconfirmed_streamers:
        state = f"not confirmed by {', '.join(hold.unconfirmed_streamers)}"
    elif hold.confirmed_streamers:
        state = f"held on {', '.join(hold.confirmed_streamers)}"
    else:
        state = "no machine reports an archive"
    start, end = shown(hold.start_time.ToDatetime(UTC)), shown(hold.end_time.ToDatetime(UTC))
    return {"id": hold.id, "stream": hold.stream, "from": start, "to": end, "state": state, "note": hold.note}


HOLD_COMMANDS = {"add": add, "list": list_holds, "release": release}

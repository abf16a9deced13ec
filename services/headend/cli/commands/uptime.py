"""`headend uptime`: for how much of a range each stream was live and recorded, and its outages."""

import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_json, print_table, printable, warn
from headend.cli.terminal.progress import progress
from headend.cli.terminal.times import TIME_FORMS, parse_time, shown
from headend.cli.terminal.uptime import length_in_words, seconds_in_words
from headend.model.wording import counted


@client_command
async def uptime(
    servers: Servers,
    stream: Annotated[
        str | None, typer.Argument(metavar="[STREAM]", help="A stream's name, in which * stands for any text.")
    ] = None,
    since: Annotated[str, option("from", TIME_FORMS, "TIME")] = "-1d",
    until: Annotated[str, option("to", "The end, in the same forms.", "TIME")] = "now",
    namespace: Annotated[str | None, option("namespace", "Only the streams of this namespace.", "NAME")] = None,
    labels: Annotated[list[str] | None, option("label", "Only streams with this label. Repeatable.", "LABEL")] = None,
    troubled: Annotated[bool, option("troubled", "Only streams that were down or not recorded.")] = False,
    outages: Annotated[bool, option("outages", "List each outage, as is done for a single stream.")] = False,
    as_csv: Annotated[
        bool, option("csv", "Print CSV: a row for each stream, or with --outages for each outage.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show the share of time that each stream was live and recorded, and its outages.

    Time that nobody observed is unknown, and is not counted as live. Time in which a stream was disabled is left out.
    """
    now = datetime.now(UTC)
    start, end = parse_time("--from", since, now), parse_time("--to", until, now)
    if start >= min(end, now):
        raise CommandError("--from must be before --to, and in the past", BAD_INPUT)
    if as_csv and as_json:
        raise CommandError("give one of --csv and --json", BAD_INPUT)

    from headend.cli.remote.client import placement_client
    from headend.cli.remote.uptime import uptime_pages
    from headend.serving.filters import literal, pattern
    from headend.v1.uptime_pb2 import ListUptimeRequest
    from headend.wire.uptime import time_to_json, to_csv, uptime_to_json

    single = stream is not None and "*" not in stream
    terms = [f"labels:{literal(label)}" for label in labels or ()]
    terms += [f"stream={pattern(stream)}"] if stream is not None else []
    terms += [f"namespace={literal(namespace)}"] if namespace is not None else []
    request = ListUptimeRequest(filter=" ".join(terms), troubled_only=troubled)
    request.start_time.FromDatetime(start)
    request.with_interruptions = listed = outages or as_json or (single and not as_csv)
    if end != now:  # the server's clock may be ahead of this one
        request.end_time.FromDatetime(end)
    rows: list[Row] = []
    with progress("reading uptime"):
        async with placement_client(servers) as client:
            async for page in uptime_pages(client, request):
                rows += map(uptime_to_json, page.streams)
    if single and not (rows or troubled or terms[1:]):
        raise CommandError(f"there was no stream named {stream!r} in that range. A renamed one has its present name.")
    first, last = time_to_json(request.start_time), time_to_json(request.end_time)
    if as_json:
        print_json({"from": first, "to": last, "streams": rows})
    elif as_csv:
        text = to_csv(rows, first, last, interruptions=outages)
        print("\n".join(map(printable, text.splitlines()))) if sys.stdout.isatty() else sys.stdout.write(text)
    else:
        print(f"{counted(len(rows), 'stream')}, from {_time(first)} to {_time(last)}")
        _print(rows, with_interruptions=listed)
    if terms and not (rows or troubled):
        warn("no stream matches")


def _print(streams: Sequence[Row], *, with_interruptions: bool) -> None:
    if not streams:
        return
    print_table(["stream", "live", "recorded", "unknown", "outages", "down"], list(map(_shares, streams)))
    rows = [
        [stream["stream"], each["kind"], _time(each["from"]), length_in_words(each), each["cause"]]
        for stream in streams
        for each in stream["interruptions"]
    ]
    if with_interruptions:
        print(counted(len(rows), "interruption"))
    if rows:
        print_table(["stream", "kind", "from", "length", "cause"], rows)


def _shares(row: Row) -> list[str]:
    shares = (row[f"{what}_percent"] for what in ("live", "recorded", "unknown"))
    return [
        row["stream"] + (" (deleted)" if row["deleted"] else ""),
        *("-" if share is None else f"{share:g}%" for share in shares),
        f"{row['outages']:,}",
        seconds_in_words(row["down_seconds"]) if row["down_seconds"] else "-",
    ]


def _time(text: str) -> str:
    return shown(datetime.fromisoformat(text))

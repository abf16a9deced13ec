"""`headend audit`: who did what, and when."""

import math
from datetime import UTC, datetime
from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_json, print_table, warn
from headend.cli.terminal.times import TIME_FORMS, parse_time, shown
from headend.model.wording import counted, first_few


@client_command
async def audit(
    servers: Servers,
    who: Annotated[str | None, option("who", "Only this token's id, or names that hold this text.", "TEXT")] = None,
    action: Annotated[
        str | None, option("action", "Only this action, such as token.revoke, or its kind, such as token.", "ACTION")
    ] = None,
    stream: Annotated[str | None, option("stream", "Only what concerns this stream.", "STREAM")] = None,
    streamer: Annotated[str | None, option("streamer", "Only what concerns this streamer.", "STREAMER")] = None,
    target: Annotated[
        str | None, option("target", "Only what concerns this token, hold, link, webhook or operation.", "ID")
    ] = None,
    since: Annotated[str | None, option("from", TIME_FORMS, "TIME")] = None,
    until: Annotated[str | None, option("to", "The end, in the same forms.", "TIME")] = None,
    limit: Annotated[int, option("limit", "The most records to list; 0 lists all.", "N", min=0)] = 50,
    page: Annotated[str | None, option("page", "Go on where an earlier list ended.", "TOKEN")] = None,
    as_json: AsJson = False,
) -> None:
    """List who changed what, and who made tokens, links, holds and exports.

    The newest comes first. It needs an admin's token. `headend history --revision N` shows the values of a write.
    """
    from headend.cli.remote.audit import list_records
    from headend.cli.remote.client import inventory_client
    from headend.v1.audit_pb2 import ListAuditRecordsRequest

    now = datetime.now(UTC)
    start = None if since is None else parse_time("--from", since, now)
    end = None if until is None else parse_time("--to", until, now)
    if start and end and start >= end:
        raise CommandError("--from must be before --to", BAD_INPUT)
    request = ListAuditRecordsRequest(actor=who or "", action=action or "", target=target or "", page_token=page or "")
    request.stream, request.streamer = stream or "", streamer or ""
    for field, time in ((request.start_time, start), (request.end_time, end)):
        if time:
            field.FromDatetime(time)
    async with inventory_client(servers) as client:
        rows, token = await list_records(client, request, limit or math.inf)
    if as_json:
        print_json({"records": rows, "next_page": token or None})
        return
    print(counted(len(rows), "record"))
    if rows:
        cells = [[shown(datetime.fromisoformat(row["time"])), row["who"], row["action"], _what(row)] for row in rows]
        print_table(["time", "who", "action", "what"], cells)
    if token:
        warn(f"there are older records: raise --limit, or add --page {token}")


def _what(row: Row) -> str:
    names = [first_few(row[f"{noun}s"], row[f"{noun}_count"]) for noun in ("stream", "streamer") if row[f"{noun}s"]]
    details = [f"{key}: {value}" for key, value in row["details"].items()]
    return "; ".join(filter(None, [*names, row["target"], *details, row["revision"] and f"revision {row['revision']}"]))

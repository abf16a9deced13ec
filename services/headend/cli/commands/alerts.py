"""`headend alerts`: what has broken and recovered lately."""

import json
from datetime import UTC
from typing import TYPE_CHECKING, Annotated

from headend.cli.flags.alerts import Labels, Names, Namespaces, type_patterns
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_json, print_table
from headend.cli.terminal.times import shown
from headend.model.wording import counted

if TYPE_CHECKING:
    from headend.v1.operations_pb2 import Alert


@client_command
async def alerts(
    servers: Servers,
    types: Annotated[
        list[str] | None,
        option("type", "Only these types, such as stream.down or 'disk.*'.", "TYPE,..."),
    ] = None,
    namespaces: Namespaces = None,
    labels: Labels = None,
    names: Names = None,
    last: Annotated[int, option("last", "How many to list.", "N", min=1, max=100_000)] = 50,
    as_json: AsJson = False,
) -> None:
    """List the latest alerts of the past week, the oldest first."""
    from headend.cli.remote.operations import OperationsClient
    from headend.v1.operations_pb2 import AlertFilter, ListAlertsRequest

    wanted = AlertFilter(types=type_patterns(types), namespaces=namespaces, labels=labels, names=names)
    request = ListAlertsRequest(filter=wanted)
    found: list[Alert] = []
    async with OperationsClient(servers) as client:
        while len(found) < last:
            request.page_size = last - len(found)
            page = await client.call(lambda: client.stub.ListAlerts(request))
            found += page.alerts
            request.page_token = page.next_page_token
            if not request.page_token:
                break
    found.reverse()
    if as_json:
        print_json({"alerts": list(map(_row, found))})
        return
    print(counted(len(found), "alert"))
    if found:
        rows = [[shown(each.event_time.ToDatetime(UTC)), each.event_type, each.summary] for each in found]
        print_table(["time", "type", "summary"], rows)


def _row(alert: "Alert") -> Row:
    return {
        "id": alert.id,
        "type": alert.event_type,
        "time": alert.event_time.ToJsonString(),
        **json.loads(alert.details_json),
    }

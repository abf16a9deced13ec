"""`headend history`: where a stream has been, and why it moved."""

from collections import defaultdict, deque
from collections.abc import Sequence
from datetime import datetime

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.terminal.output import Row, print_json, print_table
from headend.cli.terminal.progress import progress
from headend.cli.terminal.times import shown
from headend.model.layout import Action
from headend.model.roles import COUNTED_ROLES
from headend.model.wording import counted


@client_command
async def history(servers: Servers, stream: StreamName, as_json: AsJson = False) -> None:
    """List a stream's moves, with time and cause.

    The oldest comes first. A role with no FROM began then, and one with no TO ended.
    """
    from headend.cli.remote.client import placement_client
    from headend.cli.remote.placement import list_history

    with progress(f"asking about {stream}"):
        async with placement_client(servers) as client:
            events = paired(await list_history(client, stream))
    if as_json:
        print_json({"stream": stream, "events": events})
        return
    print(counted(len(events), "event"))
    if events:
        print_table(["time", "action", "role", "from", "to", "cause"], list(map(_cells, events)))


def paired(changes: Sequence[Row]) -> list[Row]:
    """Turns changes into events. A counted role that one decision ended here and began there becomes one move."""
    events: list[Row] = []
    halves: defaultdict[tuple[str, ...], deque[Row]] = defaultdict(deque)
    for change in changes:
        side, other = ("to", "from") if change["action"] == Action.ADD else ("from", "to")
        decision = change["time"], change["role"], change["cause"]
        if change["role"] in COUNTED_ROLES and (waiting := halves[*decision, other]):
            waiting.popleft().update({"action": "move", side: change["streamer"]})
        else:
            event = {"time": change["time"], "action": change["action"], "role": change["role"]}
            events.append(event | {"from": None, "to": None, side: change["streamer"], "cause": change["cause"]})
            halves[*decision, side].append(events[-1])
    return events


def _cells(event: Row) -> list[str]:
    time = shown(datetime.fromisoformat(event["time"]))
    return [time, event["action"], event["role"], event["from"] or "-", event["to"] or "-", event["cause"]]

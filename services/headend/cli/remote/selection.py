"""Selects streams or streamers by a filter. A stream's state is placement's to tell, and the rest inventory's."""

from typing import Any

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client, placement_client
from headend.cli.remote.resources import STREAMS, ResourceApi
from headend.cli.remote.stream_health import list_health
from headend.cli.terminal.progress import progress
from headend.rpc.refusal import RefusalError
from headend.serving.filters import Term, read_terms
from headend.v1.health_pb2 import HealthState
from headend.wire.health import state_name

_STATES = [state_name(state) for state in HealthState.values() if state]


def terms_of(where: str) -> list[Term]:
    try:
        return read_terms(where)
    except RefusalError as error:
        raise CommandError(str(error), BAD_INPUT) from None


async def select(servers: Servers, resource: ResourceApi[Any], where: str) -> list[Any]:
    """Returns the messages that match. It fails if a state is asked for and placement cannot tell."""
    terms = terms_of(where)
    states = {term.value.lower() for term in terms if term.field == "state" and resource is STREAMS}
    if not states <= set(_STATES):
        raise CommandError(f"state must be one of {', '.join(_STATES)}", BAD_INPUT)
    if states:
        where = " ".join(term.written() for term in terms if term.field != "state")
    with progress(f"reading {resource.noun}s") as show:
        async with inventory_client(servers) as client:
            messages = (await resource.list(client, where, show)).messages
        if not states:
            return messages
        async with placement_client(servers) as client:
            names = {row["stream"] for row in await list_health(client) if {row["state"]} == states}
    return [message for message in messages if message.name in names]

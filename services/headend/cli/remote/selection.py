"""Selects streams or streamers by a filter. A stream's state is placement's to tell, and the rest inventory's."""

from typing import Any, NamedTuple

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client, placement_client
from headend.cli.remote.resources import MAX_PAGE_SIZE, STREAMS, ResourceApi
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


class Page(NamedTuple):
    """One page of streams. The total is None where it would take a look at every stream."""

    messages: list[Any]
    total_size: int | None
    next_page_token: str


def _without_states(where: str) -> tuple[str, set[str]]:
    """Splits a filter of streams into inventory's part and the states that it asks for."""
    terms = terms_of(where)
    states = {term.value.lower() for term in terms if term.field == "state"}
    if not states <= set(_STATES):
        raise CommandError(f"state must be one of {', '.join(_STATES)}", BAD_INPUT)
    return " ".join(term.written() for term in terms if term.field != "state") if states else where, states


async def select_page(servers: Servers, where: str, size: int, token: str) -> Page:
    """Returns one page of the streams that `select` would."""
    where, states = _without_states(where)
    async with inventory_client(servers) as inventory:
        if not states:
            page = await STREAMS.page(inventory, where, size, token)
            return Page(list(page.streams), page.total_size, page.next_page_token)
        found: list[Any] = []
        async with placement_client(servers) as placement:
            while True:
                page = await STREAMS.page(inventory, where, MAX_PAGE_SIZE, token)
                health = await list_health(placement, [each.name for each in page.streams]) if page.streams else []
                names = {row["stream"] for row in health if {row["state"]} == states}
                for position, message in enumerate(page.streams):
                    if message.name not in names:
                        continue
                    if len(found) == size:
                        if position:  # only inventory can make the token that leads here
                            token = (await STREAMS.page(inventory, where, position, token)).next_page_token
                        return Page(found, None, token)
                    found.append(message)
                if not (token := page.next_page_token):
                    return Page(found, None, "")


async def select(servers: Servers, resource: ResourceApi[Any], where: str) -> list[Any]:
    """Returns the messages that match. It fails if a state is asked for and placement cannot tell."""
    terms_of(where)
    where, states = _without_states(where) if resource is STREAMS else (where, set())
    with progress(f"reading {resource.noun}s") as show:
        async with inventory_client(servers) as client:
            messages = (await resource.list(client, where, show)).messages
        if not states:
            return messages
        async with placement_client(servers) as client:
            names = {row["stream"] for row in await list_health(client) if {row["state"]} == states}
    return [message for message in messages if message.name in names]

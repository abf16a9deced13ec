"""Asks inventory whether a stream's shortened retention still waits out the grace period."""

from headend.cli.exits import CommandError
from headend.cli.flags.client import Servers
from headend.cli.remote.client import inventory_client
from headend.cli.terminal.output import Row
from headend.model.duration import format_duration
from headend.v1.inventory_pb2 import GetStreamRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub


async def pending_retention(servers: Servers, name: str) -> Row | None:
    """Returns the retention that waits. It is None if none does, or if inventory does not answer."""
    try:
        async with inventory_client(servers) as client:
            stub = InventoryServiceStub(client.channel)
            found = await client.call(lambda: stub.GetStream(GetStreamRequest(name=name)), retry=False)
    except CommandError:
        return None
    if not found.HasField("pending_retention"):
        return None
    return {
        "retention": format_duration(found.stream.dvr.retention.ToTimedelta()),
        "kept": format_duration(found.pending_retention.kept.ToTimedelta()),
        "effective_time": f"{found.pending_retention.effective_time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}",
    }


def pending_in_words(name: str, pending: Row) -> str:
    return (
        f"the retention of {pending['retention']} takes effect at {pending['effective_time']}; {pending['kept']} is"
        f" kept at present, and `headend approve-retention {name}` deletes now"
    )

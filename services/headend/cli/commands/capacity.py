"""`headend capacity`: what the fleet survives, how much more it takes, and how many more machines it needs."""

from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.exits import BAD_INPUT, FAILED, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import complete_stream, complete_streamer, name_parser
from headend.cli.flags.options import option
from headend.cli.terminal.capacity import print_capacity
from headend.cli.terminal.output import Row, print_json
from headend.cli.terminal.progress import progress
from headend.model.names import valid_stream_name, valid_streamer_name, valid_zone

if TYPE_CHECKING:
    from headend.v1.capacity_pb2 import GetCapacityRequest


_FILE = typer.Argument(metavar="[FILE]", help="Ask about this cluster file, with no server; - is standard input.")
_LIKE_STREAM = option(
    "like-stream",
    "Count how many more streams like this one fit.",
    "STREAM",
    parser=name_parser(valid_stream_name),
    autocompletion=complete_stream,
)
_LIKE_STREAMER = option(
    "like-streamer",
    "Count how many machines like this one must be added for the fleet to survive.",
    "STREAMER",
    parser=name_parser(valid_streamer_name),
    autocompletion=complete_streamer,
)
_IN_ZONE = option(
    "in-zone", "Add them in this zone, which may be new. May be repeated.", "ZONE", parser=name_parser(valid_zone)
)


@client_command
async def capacity(
    servers: Servers,
    file: Annotated[str | None, _FILE] = None,
    like_stream: Annotated[str | None, _LIKE_STREAM] = None,
    like_streamer: Annotated[str | None, _LIKE_STREAMER] = None,
    zones: Annotated[list[str] | None, _IN_ZONE] = None,
    every_role: Annotated[bool, option("every-role", "Count a lost standby or backup as not surviving.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show what the fleet survives and what more fits.

    It tries the loss of each streamer and of each zone with the planner, and changes nothing.
    """
    from headend.cli.remote.capacity import get_capacity
    from headend.cli.remote.client import placement_client
    from headend.v1.capacity_pb2 import GetCapacityRequest

    if zones and not like_streamer:
        raise CommandError("--in-zone says where added machines stand, so it needs --like-streamer.", BAD_INPUT)
    request = GetCapacityRequest(
        like_stream=like_stream or "", like_streamer=like_streamer or "", zones=zones, every_role=every_role
    )
    if file is not None:
        answer = await _of_file(file, request, servers.timeout)
    else:
        with progress("trying each loss"):
            async with placement_client(servers) as client:
                answer = await get_capacity(client, request)
    if as_json:
        print_json(answer)
    else:
        print_capacity(answer, like_streamer or "")


async def _of_file(file: str, request: "GetCapacityRequest", seconds: float) -> Row:
    import asyncio

    import grpc

    from headend.cli.remote.capacity import capacity_of
    from headend.clusterfile import read_cluster
    from headend.placement.api.capacity.asking import ask, check_size, checked_request
    from headend.rpc.refusal import RefusalError

    cluster = read_cluster(file, with_secrets=False)
    try:
        check_size(len(cluster.streamers), len(cluster.streams))
        with progress("trying each loss"):
            async with asyncio.timeout(seconds):
                return capacity_of(await ask(cluster, checked_request(request)))
    except RefusalError as error:
        raise CommandError(str(error), FAILED if error.code is grpc.StatusCode.NOT_FOUND else BAD_INPUT) from None
    except TimeoutError:
        raise CommandError(f"capacity was not worked out within {seconds:g} s. Raise --timeout.") from None

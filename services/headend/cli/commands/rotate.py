"""`headend rotate`: new keys for streams or for links, while the earlier ones are accepted for a time."""

import uuid
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

import typer

from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import print_json, say, warn
from headend.model.duration import parse_duration
from headend.model.wording import first_few

if TYPE_CHECKING:
    from headend.v1.keys_pb2 import RotateLinkKeyResponse, RotateStreamKeysResponse


def _overlap_option(summary: str) -> Any:
    def parse(text: str) -> timedelta:
        try:
            return timedelta() if text.strip() == "0" else parse_duration(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return option("overlap", summary, "DURATION", parser=parse)


@client_command
async def stream_keys(
    servers: Servers,
    streams: Annotated[list[str], typer.Argument(metavar="STREAM...")],
    archive_key: Annotated[bool, option("archive-key", "Only the key that reads the archive.")] = False,
    publish_key: Annotated[bool, option("publish-key", "Only the key that an encoder presents.")] = False,
    overlap: Annotated[
        timedelta | None, _overlap_option("How much longer the earlier keys work, or 0.  [default: 1d]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give streams a new archive key and a new publish key. No viewer, recorder or encoder is disconnected."""
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub
    from headend.v1.keys_pb2 import RotateStreamKeysRequest

    request = RotateStreamKeysRequest(
        names=streams, archive=archive_key, publish=publish_key, request_id=uuid.uuid4().hex
    )
    if overlap is not None:
        request.overlap.FromTimedelta(overlap)
    async with inventory_client(servers) as client:
        rotated = await client.call(lambda: InventoryServiceStub(client.channel).RotateStreamKeys(request))
    own = list(rotated.streams_with_own_key)
    if as_json:
        print_json(_row(rotated) | {"streams_with_own_key": own})
        return
    say(f"rotated the keys of {first_few(list(dict.fromkeys(streams)))}: {_ending('the earlier ones', rotated)}")
    if own:
        warn(f"the publish key of {first_few(own)} is in the settings, and stays: change publish_key there")
    if (publish_key or not archive_key) and set(streams) - set(own):
        say("give each encoder its new address, from `headend publish-urls`")


@client_command
async def link_key(
    servers: Servers,
    overlap: Annotated[
        timedelta | None, _overlap_option("How much longer the earlier keys' links work, or 0.  [default: 7d]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Sign links with a new key. With --overlap 0, this revokes every link."""
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub
    from headend.v1.keys_pb2 import RotateLinkKeyRequest

    request = RotateLinkKeyRequest(request_id=uuid.uuid4().hex)
    if overlap is not None:
        request.overlap.FromTimedelta(overlap)
    async with inventory_client(servers) as client:
        rotated = await client.call(lambda: InventoryServiceStub(client.channel).RotateLinkKey(request))
    if as_json:
        print_json(_row(rotated))
        return
    say(f"a new key signs links from {rotated.switch_time.ToJsonString()}: {_ending('earlier links', rotated)}")
    say("after that time, give each portal the new key, from `headend link-key`")


def _ending(subject: str, rotated: "RotateStreamKeysResponse | RotateLinkKeyResponse") -> str:
    return f"{subject} work until {rotated.expire_time.ToJsonString()}"


def _row(rotated: "RotateStreamKeysResponse | RotateLinkKeyResponse") -> dict[str, object]:
    times = {"switch_time": rotated.switch_time.ToJsonString(), "expire_time": rotated.expire_time.ToJsonString()}
    return {"revision": rotated.revision, **times}


ROTATE_COMMANDS = {"stream-keys": stream_keys, "link-key": link_key}

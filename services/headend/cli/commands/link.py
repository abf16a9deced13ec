"""`headend link` and `headend link-key`: a link to a stream, and the key with which a portal signs its own."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.names import StreamName
from headend.cli.flags.options import duration_option, option
from headend.cli.terminal.output import print_json, warn
from headend.cli.terminal.times import TIME_FORMS, parse_time


@client_command
async def link(
    servers: Servers,
    stream: StreamName,
    expires: Annotated[timedelta, duration_option("expires", "How long the link lasts.", "1h")] = timedelta(hours=1),
    archive: Annotated[bool, option("archive", "Open all of the archive, as well as live video.")] = False,
    since: Annotated[str | None, option("from", f"Open one range and nothing else. {TIME_FORMS}", "TIME")] = None,
    until: Annotated[str | None, option("to", "The end of that range, in the same forms.", "TIME")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a link that opens a stream's live video, or its archive, until it expires. It cannot be revoked alone."""
    import grpc

    from headend.cli.remote.client import RefusedError, inventory_client, renderer_client
    from headend.cli.remote.inventory import latest_revision
    from headend.v1.renderer_pb2 import CreateLinkRequest
    from headend.v1.renderer_pb2_grpc import RendererServiceStub

    request, now = CreateLinkRequest(name=stream, archive=archive), datetime.now(UTC)
    request.lifetime.FromTimedelta(expires)
    if (since is None) != (until is None):
        raise CommandError("a range needs both --from and --to", BAD_INPUT)
    if since is not None and until is not None:
        if archive:
            raise CommandError("give --archive for all of the archive, or --from and --to for one range", BAD_INPUT)
        request.start_time.FromDatetime(parse_time("--from", since, now))
        request.end_time.FromDatetime(parse_time("--to", until, now))
    async with renderer_client(servers) as client:
        stub = RendererServiceStub(client.channel)
        try:
            made = await client.call(lambda: stub.CreateLink(request))
        except RefusedError as error:
            if error.code is not grpc.StatusCode.NOT_FOUND:
                raise
            # The stream may be so new that the renderer has yet to hear of it.
            async with inventory_client(servers) as inventory:
                request.min_revision = await latest_revision(inventory)
            made = await client.call(lambda: stub.CreateLink(request))
    row = {"token": made.token, "play": made.play_url, "embed": made.embed_url}
    row["expires"] = made.expire_time.ToJsonString()
    if as_json:
        print_json(row)
    else:
        print("\n".join(f"{label:<8} {value}" for label, value in row.items()))
    if made.play_url.startswith("/"):
        warn("the addresses have no host: start the renderer with --public-url, the address of the web port")


@client_command
async def link_key(servers: Servers, as_json: AsJson = False) -> None:
    """Print the private key with which a portal signs links of its own. It opens every stream and every archive."""
    from headend.cli.remote.client import renderer_client
    from headend.v1.renderer_pb2 import GetLinkKeyRequest
    from headend.v1.renderer_pb2_grpc import RendererServiceStub

    async with renderer_client(servers) as client:
        key = await client.call(lambda: RendererServiceStub(client.channel).GetLinkKey(GetLinkKeyRequest()))
    if as_json:
        print_json({"algorithm": key.algorithm, "key_id": key.key_id, "private_key": key.private_key})
    else:
        print(key.private_key, end="")
        warn(f"sign with {key.algorithm}, and give {key.key_id} as the kid")

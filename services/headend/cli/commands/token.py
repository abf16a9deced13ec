"""`headend token`: making, listing and revoking tokens."""

import math
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import duration_option, option
from headend.cli.terminal.output import Row, print_json, print_rows, print_write, warn
from headend.rpc.tokens import TokenRole

if TYPE_CHECKING:
    from headend.v1.token_pb2 import Token


@client_command
async def create(
    servers: Servers,
    role: Annotated[
        TokenRole,
        typer.Argument(metavar="ROLE", help="admin, operator, orchestrator, read-only, viewer, streamer or join."),
    ],
    streamer: Annotated[str, typer.Argument(metavar="STREAMER", help="For a streamer: its name.")] = "",
    note: Annotated[str, option("note", "Says whose it is.", "TEXT")] = "",
    streams: Annotated[
        list[str] | None,
        option(
            "streams", "For a viewer: the streams that it may see, such as 'shops/12/*'. May be repeated.", "PATTERN"
        ),
    ] = None,
    expires: Annotated[timedelta | None, duration_option("expires", "How long the token works.", "for ever")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from headend.access.keyring import TOKEN_ROLE_TO_PROTO
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2 import CreateTokenRequest, GetCallerRequest, RevokeTokenRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub
    from headend.v1.token_pb2 import Token

    if (role is TokenRole.STREAMER) != bool(streamer):
        raise CommandError("a streamer's token needs the streamer's name, and no other token takes one", BAD_INPUT)
    if (role is TokenRole.VIEWER) != bool(streams):
        raise CommandError(
            "a viewer's token needs --streams, such as '*' for all, and no other token takes it", BAD_INPUT
        )
    wanted = Token(role=TOKEN_ROLE_TO_PROTO[role], streamer=streamer, note=note, streams=streams)
    if expires:
        wanted.expire_time.FromSeconds(math.ceil((datetime.now(UTC) + expires).timestamp()))
    async with inventory_client(servers) as client:
        stub = InventoryServiceStub(client.channel)
        maker = (await client.call(lambda: stub.GetCaller(GetCallerRequest()))).token
        made = await client.call(lambda: stub.CreateToken(CreateTokenRequest(token=wanted)))
        if expires and not made.token.HasField("expire_time"):
            await client.call(lambda: stub.RevokeToken(RevokeTokenRequest(id=made.token.id)))
            raise CommandError("inventory is too old to make a token that expires: upgrade it")
    if as_json:
        print_json({**_row(made.token), "secret": made.secret})
    else:
        print(made.secret)
        warn(f"made the {role} token {made.token.id}, which cannot be shown again")
        if role is TokenRole.VIEWER:
            warn("a stream that is not private can be watched live with no token at all")
    if role is TokenRole.ADMIN and expires:
        warn(
            "until it expires, an admin's token can make tokens that do not: `headend audit --action token` lists them"
        )
    if _end(made.token) > _end(maker):
        warn(f"it outlasts the token that made it, which expires at {_row(maker)['expire_time']}: see --expires")


@client_command
async def list_tokens(servers: Servers, as_json: AsJson = False) -> None:
    """List the tokens that are not revoked: active, expired, or of streamers that wait for approval."""
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2 import ListTokensRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    request, rows = ListTokensRequest(page_size=1_000), list[Row]()
    async with inventory_client(servers) as client:
        async for page in client.pages(InventoryServiceStub(client.channel).ListTokens, request):
            rows += map(_row, page.tokens)
    rows.sort(key=lambda row: (row["role"], row["streamer"], row["create_time"]))
    if as_json:
        print_json({"tokens": rows})
    else:
        shown = ({"expire_time": row["expire_time"] or "", "streams": " ".join(row["streams"])} for row in rows)
        print_rows("token", [row | cells for row, cells in zip(rows, shown, strict=True)])


@client_command
async def revoke(
    servers: Servers,
    token_id: Annotated[str, typer.Argument(metavar="ID", help="As `headend token list` shows it.")],
    as_json: AsJson = False,
) -> None:
    """Revoke a token, and end the watches that were opened with it."""
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2 import RevokeTokenRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub

    request = RevokeTokenRequest(id=token_id)
    async with inventory_client(servers) as client:
        revoked = await client.call(lambda: InventoryServiceStub(client.channel).RevokeToken(request))
    print_write(revoked.revision, f"revoked {token_id}", as_json)


def _end(token: "Token") -> float:
    return token.expire_time.seconds if token.HasField("expire_time") else math.inf


def _row(token: "Token") -> Row:
    from headend.access.keyring import TOKEN_ROLE_FROM_PROTO

    expiry = token.expire_time.ToDatetime(UTC) if token.HasField("expire_time") else None
    return {
        "id": token.id,
        "role": TOKEN_ROLE_FROM_PROTO.get(token.role, "unknown"),
        "streamer": token.streamer,
        "state": "expired" if expiry and expiry <= datetime.now(UTC) else "pending" if token.pending else "active",
        "create_time": f"{token.create_time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}",
        "expire_time": expiry and f"{expiry:%Y-%m-%dT%H:%M:%SZ}",
        "streams": list(token.streams),
        "note": token.note,
    }


TOKEN_COMMANDS = {"create": create, "list": list_tokens, "revoke": revoke}

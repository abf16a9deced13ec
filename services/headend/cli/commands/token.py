"""`headend token`: making, listing and revoking tokens."""

from typing import TYPE_CHECKING, Annotated

import typer

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.client import AsJson, Servers, client_command
from headend.cli.flags.options import option
from headend.cli.terminal.output import Row, print_json, print_rows, print_write, warn
from headend.rpc.tokens import TokenRole

if TYPE_CHECKING:
    from headend.v1.token_pb2 import Token


@client_command
async def create(
    servers: Servers,
    role: Annotated[TokenRole, typer.Argument(metavar="ROLE", help="admin, read-only, streamer or join.")],
    streamer: Annotated[str, typer.Argument(metavar="STREAMER", help="For a streamer: its name.")] = "",
    note: Annotated[str, option("note", "Says whose it is.", "TEXT")] = "",
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from headend.access.keyring import TOKEN_ROLE_TO_PROTO
    from headend.cli.remote.client import inventory_client
    from headend.v1.inventory_pb2 import CreateTokenRequest
    from headend.v1.inventory_pb2_grpc import InventoryServiceStub
    from headend.v1.token_pb2 import Token

    if (role is TokenRole.STREAMER) != bool(streamer):
        raise CommandError("a streamer's token needs the streamer's name, and no other token takes one", BAD_INPUT)
    request = CreateTokenRequest(token=Token(role=TOKEN_ROLE_TO_PROTO[role], streamer=streamer, note=note))
    async with inventory_client(servers) as client:
        made = await client.call(lambda: InventoryServiceStub(client.channel).CreateToken(request))
    if as_json:
        print_json({**_row(made.token), "secret": made.secret})
    else:
        print(made.secret)
        warn(f"made the {role} token {made.token.id}, which cannot be shown again")


@client_command
async def list_tokens(servers: Servers, as_json: AsJson = False) -> None:
    """List the tokens that are in force, and those of streamers that wait for approval."""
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
        print_rows("token", rows)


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


def _row(token: "Token") -> Row:
    from headend.access.keyring import TOKEN_ROLE_FROM_PROTO

    return {
        "id": token.id,
        "role": TOKEN_ROLE_FROM_PROTO.get(token.role, "unknown"),
        "streamer": token.streamer,
        "state": "pending" if token.pending else "active",
        "create_time": f"{token.create_time.ToDatetime():%Y-%m-%dT%H:%M:%SZ}",
        "note": token.note,
    }


TOKEN_COMMANDS = {"create": create, "list": list_tokens, "revoke": revoke}

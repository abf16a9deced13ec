"""The arguments and flags that the client commands share, each declared once."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from typing import Annotated, Any

import typer

from headend.cli.flags.options import address_option, duration_option, option, with_flags
from headend.cli.flags.ports import DEFAULT_LISTEN
from headend.cli.flags.security import Security, client_security

File = Annotated[str, typer.Argument(metavar="FILE", help="A cluster file in YAML or JSON; - is standard input.")]
AsJson = Annotated[bool, option("json", "Print JSON, for programs.")]
DryRun = Annotated[bool, option("dry-run", "Show what would follow, and change nothing.")]
Yes = Annotated[bool, option("yes", "Go ahead without asking.")]


@dataclass(frozen=True, slots=True)
class Servers:
    """Where a client command finds each service, and how many seconds it waits for an answer."""

    inventory: str
    placement: str
    renderer: str
    operations: str
    timeout: float
    security: Security


@with_flags(client_security)
def servers_from_flags(
    security: Security,
    server: Annotated[str, address_option("server", "The server's gRPC address.")] = DEFAULT_LISTEN,
    placement: Annotated[str | None, address_option("placement", "Placement, if it runs apart from --server.")] = None,
    renderer: Annotated[str | None, address_option("renderer", "The renderer, if it runs apart from --server.")] = None,
    operations: Annotated[str | None, address_option("operations", "Operations, if apart from --server.")] = None,
    timeout: Annotated[timedelta, duration_option("timeout", "How long to wait for each answer.", "1m")] = timedelta(
        minutes=1
    ),
) -> Servers:
    """Builds `Servers` from the connection flags. Its parameters are the flags of every client command."""
    return Servers(
        server, placement or server, renderer or server, operations or server, timeout.total_seconds(), security
    )


def client_command(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Makes a command of a coroutine whose first parameter is `Servers`, and gives it the connection flags."""

    @with_flags(servers_from_flags)
    @wraps(command)
    def run(servers: Servers, **flags: Any) -> None:
        import asyncio

        asyncio.run(command(servers, **flags))

    return run

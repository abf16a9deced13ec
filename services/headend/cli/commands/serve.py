"""`headend up` and `headend serve`."""

from typing import Annotated

import typer

from headend.cli.flags.options import with_flags
from headend.cli.flags.serving import Hosting, ServiceName, Serving


@with_flags(Hosting)
def up(hosting: Hosting) -> None:
    """Run every service in one process. It needs no other server."""
    from headend.cli.hosting.process import host

    host(hosting, list(ServiceName))


@with_flags(Serving)
def serve(hosting: Serving, service: Annotated[ServiceName, typer.Argument(metavar="SERVICE")]) -> None:
    """Run one service: inventory, placement, renderer, operations or console."""
    from headend.cli.hosting.process import host

    host(hosting, [service])

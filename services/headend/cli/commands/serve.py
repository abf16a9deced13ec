"""`headend up` and `headend serve`."""

from typing import Annotated

import typer

from headend.cli.flags.options import with_flags
from headend.cli.flags.serving import Hosting, ServiceName, Serving


@with_flags(Hosting)
def up(hosting: Hosting) -> None:
    """Run every service in one process. It needs no other server."""
    _host(hosting, list(ServiceName))


@with_flags(Serving)
def serve(hosting: Serving, service: Annotated[ServiceName, typer.Argument(metavar="SERVICE")]) -> None:
    """Run one service: inventory, placement, renderer, operations or console."""
    _host(hosting, [service])


def _host(hosting: Hosting, names: list[ServiceName]) -> None:
    from headend.cli.hosting.process import host

    host(hosting, names)

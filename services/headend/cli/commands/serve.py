"""`headend up` and `headend serve`."""

import gc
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
    # The services hold a great many small objects and almost no cycles, and the default would walk them all too often.
    # So do their modules, which is why this comes before the import.
    gc.set_threshold(50_000, 20, 100)
    from headend.cli.hosting.process import host

    host(hosting, names)

"""Arguments that name a stream or a streamer. The shell completes them from the server."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import typer

from headend.cli.exits import CommandError
from headend.cli.flags.client import servers_from_flags
from headend.model.names import valid_stream_name, valid_streamer_name

Noun = Literal["stream", "streamer"]

_TIMEOUT_SECONDS = 1.0


def complete_stream(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete("stream", ctx, incomplete)


def complete_streamer(ctx: typer.Context, incomplete: str) -> list[str]:
    return _complete("streamer", ctx, incomplete)


def _complete(noun: Noun, ctx: typer.Context, incomplete: str) -> list[str]:
    """Lists the names that begin with `incomplete`. If the server does not answer quickly, the list is empty."""
    import asyncio

    from headend.cli.remote.names import names_beginning

    wanted = inspect.signature(servers_from_flags).parameters
    flags = {name: ctx.params.get(name) or parameter.default for name, parameter in wanted.items()}
    try:
        servers = servers_from_flags(**flags)
        return asyncio.run(names_beginning(replace(servers, timeout=_TIMEOUT_SECONDS), noun, incomplete))
    except CommandError:
        return []


def name_parser(valid: Callable[[str], str]) -> Callable[[str], str]:
    """Wraps a check of names so that Typer reports its ValueError as a bad argument."""

    def name(text: str) -> str:
        try:
            return valid(text)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None

    return name


def stream_argument(summary: str = "The stream's name.", metavar: str = "STREAM") -> Any:
    parser = name_parser(valid_stream_name)
    return typer.Argument(metavar=metavar, help=summary, parser=parser, autocompletion=complete_stream)


def streamer_argument(summary: str = "The streamer's name.", metavar: str = "STREAMER") -> Any:
    parser = name_parser(valid_streamer_name)
    return typer.Argument(metavar=metavar, help=summary, parser=parser, autocompletion=complete_streamer)


StreamName = Annotated[str, stream_argument()]
StreamerName = Annotated[str, streamer_argument()]

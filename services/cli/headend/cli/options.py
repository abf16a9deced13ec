"""The arguments and options that several commands share, each declared once."""

import inspect
import re
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from headend.model.duration import parse_duration

File = Annotated[str, typer.Argument(metavar="FILE", help="A cluster file in YAML or JSON; - is standard input.")]
AsJson = Annotated[bool, typer.Option("--json", envvar="HEADEND_JSON", help="Print JSON, for programs.")]

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_LONGEST_TIMEOUT_DAYS = 365


@dataclass(frozen=True, slots=True)
class Servers:
    """Where a client command finds each service, and how many seconds it waits for an answer."""

    inventory: str
    placement: str
    renderer: str
    timeout: float


def _address(text: str) -> str:
    parts = _ADDRESS.fullmatch(text.strip())
    if parts is None or not 0 < int(parts[1]) < 65536:
        raise typer.BadParameter("must be HOST:PORT with no scheme, such as 127.0.0.1:7400 or [::1]:7400")
    return parts[0]


def _address_option(flag: str, summary: str) -> Any:
    return typer.Option(
        f"--{flag}", envvar=f"HEADEND_{flag.upper()}", metavar="HOST:PORT", parser=_address, help=summary
    )


def _servers(
    server: Annotated[str, _address_option("server", "The server's gRPC address.")] = "127.0.0.1:7400",
    placement: Annotated[str | None, _address_option("placement", "Placement, if it runs apart from --server.")] = None,
    renderer: Annotated[
        str | None, _address_option("renderer", "The renderer, if it runs apart from --server.")
    ] = None,
    timeout: Annotated[
        str, typer.Option(envvar="HEADEND_TIMEOUT", metavar="DURATION", help="How long to wait for each answer.")
    ] = "60s",
) -> Servers:
    """Its parameters are the options of every client command."""
    try:
        wait = parse_duration(timeout)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="'--timeout'") from None
    if not wait or wait.days >= _LONGEST_TIMEOUT_DAYS:
        raise typer.BadParameter(f"must be above 0 and below {_LONGEST_TIMEOUT_DAYS}d", param_hint="'--timeout'")
    return Servers(server, placement or server, renderer or server, wait.total_seconds())


def client_command(command: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
    """Makes a command of a coroutine whose first parameter is `Servers`, and gives it the connection options."""
    own = list(inspect.signature(command).parameters.values())[1:]
    shared = inspect.signature(_servers).parameters

    @wraps(command)
    def run(**options: Any) -> None:
        import asyncio

        servers = _servers(**{name: options.pop(name) for name in shared})
        asyncio.run(command(servers, **options))

    # Typer reads a command's options from these two.
    parameters = [*own, *shared.values()]
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run

"""Functions that declare a flag, and the decorator that gives a command a whole group of flags."""

import inspect
import re
from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar

import typer

from headend.model.duration import parse_duration

T = TypeVar("T")

_ADDRESS = re.compile(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_LONGEST = timedelta(days=36_500)


class DefaultAddress(str):
    """The default of an address flag. It keeps its type, which tells it from the same address given by the user."""


def option(flag: str, summary: str, metavar: str | None = None, **more: Any) -> Any:
    """Declares the flag --FLAG, which can also be set by the variable HEADEND_FLAG."""
    variable = f"HEADEND_{flag.upper().replace('-', '_')}"
    return typer.Option(f"--{flag}", envvar=variable, metavar=metavar, help=summary, **more)


def address_option(flag: str, summary: str, *, several: bool = False, any_port: bool = False) -> Any:
    """Declares a HOST:PORT flag. `several` allows a list joined by commas, and `any_port` allows port 0."""

    def parse(text: str) -> str:
        if isinstance(text, DefaultAddress):
            return text
        addresses = [part.strip() for part in (text.split(",") if several else [text])]
        for address in addresses:
            parts = _ADDRESS.fullmatch(address)
            if parts is None or not (0 if any_port else 1) <= int(parts[1]) < 65536:
                raise typer.BadParameter("must be HOST:PORT with no scheme, such as 127.0.0.1:7400 or [::1]:7400")
        return ",".join(addresses)

    return option(flag, summary, "HOST:PORT,..." if several else "HOST:PORT", parser=parse)


def duration_option(flag: str, summary: str, shown_default: str) -> Any:
    """Declares a flag that takes a positive duration, such as 30s."""

    def parse(given: str | timedelta) -> timedelta:
        try:
            duration = given if isinstance(given, timedelta) else parse_duration(given)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        if not timedelta() < duration <= _LONGEST:
            raise typer.BadParameter(f"must be above 0 and at most {_LONGEST.days}d")
        return duration

    return option(flag, f"{summary}  [default: {shown_default}]", "DURATION", parser=parse, show_default=False)


def with_flags(group: Callable[..., Any]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Gives a command the parameters of `group` as flags, and what `group` returns as its first argument."""
    shared = inspect.signature(group).parameters

    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @wraps(command)
        def run(**flags: Any) -> T:
            return command(group(**{name: flags.pop(name) for name in shared}), **flags)

        # Typer reads a command's flags from these two.
        parameters = [*list(inspect.signature(command).parameters.values())[1:], *shared.values()]
        run.__dict__["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate

"""The `headend` command.

Every command's module is imported here, so each imports what is heavy (gRPC, protobuf, SQL, Kafka) only when it runs.
"""

import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Annotated, ParamSpec

import typer

from headend.cli.agent import agent
from headend.cli.apply import apply
from headend.cli.approve_cleanup import approve_cleanup
from headend.cli.clip import clip
from headend.cli.exits import BAD_INPUT, FAILED, INTERRUPTED, PIPE_CLOSED, CommandError
from headend.cli.layout import layout
from headend.cli.plan import plan
from headend.cli.serve import serve, up
from headend.cli.timeline import timeline
from headend.cli.token import TOKEN_COMMANDS
from headend.cli.watch import watch
from headend.model.errors import InvalidError

P = ParamSpec("P")

app = typer.Typer(
    help="The control plane for fleets of live-video servers.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    # Typer's tracebacks can show local variables, and with them camera passwords.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"headend {version('headend')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _with_exit_codes(command: Callable[P, None]) -> Callable[P, None]:
    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
            sys.stdout.flush()
        except InvalidError as error:
            print(error, file=sys.stderr)
            raise typer.Exit(BAD_INPUT) from None
        except CommandError as error:
            print(f"headend: {error}", file=sys.stderr)
            raise typer.Exit(error.exit_code) from None
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            _discard_output()
            raise typer.Exit(PIPE_CLOSED) from None
        except OSError as error:
            _discard_output()
            print(f"headend: {error}", file=sys.stderr)
            raise typer.Exit(FAILED) from None

    return run


def _discard_output() -> None:
    # Python flushes standard output as it exits, and would fail again, aloud.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


_COMMANDS: tuple[Callable[..., None], ...] = (
    up,
    serve,
    agent,
    plan,
    apply,
    layout,
    watch,
    timeline,
    clip,
    approve_cleanup,
)
for _command in _COMMANDS:
    app.command()(_with_exit_codes(_command))

_token = typer.Typer(help="Make, list, approve and revoke tokens.", no_args_is_help=True, rich_markup_mode=None)
for _name, _command in TOKEN_COMMANDS.items():
    _token.command(_name)(_with_exit_codes(_command))
app.add_typer(_token, name="token")


def main() -> None:
    app(prog_name="headend")

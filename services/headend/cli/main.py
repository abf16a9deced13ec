"""The `headend` command.

Every command's module is imported here, so each imports what is heavy (gRPC, protobuf, SQL, Kafka) only when it runs.
"""

import io
import os
import sys
from collections.abc import Callable, Mapping
from copy import copy
from functools import wraps
from typing import Annotated, ParamSpec

import typer
from typer.core import TyperGroup

from headend.cli.commands.accept_disk import accept_disk
from headend.cli.commands.admission import approve, cordon, uncordon
from headend.cli.commands.agent import agent
from headend.cli.commands.alerts import alerts
from headend.cli.commands.apply import apply
from headend.cli.commands.approve_cleanup import approve_cleanup
from headend.cli.commands.approve_retention import approve_retention
from headend.cli.commands.audit import audit
from headend.cli.commands.capacity import capacity
from headend.cli.commands.clip import clip
from headend.cli.commands.drain import drain
from headend.cli.commands.explain import explain
from headend.cli.commands.export import export
from headend.cli.commands.gaps import gaps
from headend.cli.commands.history import history
from headend.cli.commands.hold import HOLD_COMMANDS, HoldGroup
from headend.cli.commands.importing import import_streams
from headend.cli.commands.key_file import KEY_FILE_COMMANDS
from headend.cli.commands.layout import layout
from headend.cli.commands.link import link, link_key
from headend.cli.commands.migrate import migrate
from headend.cli.commands.op import OP_COMMANDS
from headend.cli.commands.plan import plan
from headend.cli.commands.publish_urls import publish_urls
from headend.cli.commands.rebalance import rebalance
from headend.cli.commands.rotate import ROTATE_COMMANDS
from headend.cli.commands.serve import serve, up
from headend.cli.commands.status import status
from headend.cli.commands.stream import STREAM_COMMANDS
from headend.cli.commands.streamer import STREAMER_COMMANDS
from headend.cli.commands.timeline import timeline
from headend.cli.commands.token import TOKEN_COMMANDS
from headend.cli.commands.undo import undo
from headend.cli.commands.uptime import uptime
from headend.cli.commands.watch import watch
from headend.cli.commands.webhook import WEBHOOK_COMMANDS
from headend.cli.commands.what_if import what_if
from headend.cli.exits import BAD_INPUT, FAILED, INTERRUPTED, PIPE_CLOSED, CommandError
from headend.cli.sections import Section, SectionedGroup
from headend.cli.terminal.output import warn
from headend.model.errors import InvalidError

P = ParamSpec("P")

app = typer.Typer(
    help="The control plane for fleets of live-video servers.",
    no_args_is_help=True,
    cls=SectionedGroup,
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
    """Wraps a command so that each expected failure prints one message and gives its exit code."""

    @wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
            sys.stdout.flush()
        except InvalidError as error:
            print(error, file=sys.stderr)
            raise typer.Exit(BAD_INPUT) from None
        except CommandError as error:
            warn(str(error))
            raise typer.Exit(error.exit_code) from None
        except UnicodeEncodeError as error:
            if error.encoding != "utf-8":
                raise
            warn("an argument or a variable is not UTF-8 text: look at the terminal's encoding")
            raise typer.Exit(BAD_INPUT) from None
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


def _add(section: Section, command: Callable[..., None], name: str | None = None) -> None:
    app.command(name or command.__name__.replace("_", "-"), rich_help_panel=section)(_with_exit_codes(command))


def _add_group(
    section: Section,
    name: str,
    summary: str,
    commands: Mapping[str, Callable[..., None]],
    kind: type[TyperGroup] = TyperGroup,
) -> None:
    group = typer.Typer(cls=kind, help=summary, no_args_is_help=True, rich_markup_mode=None)
    for verb, command in commands.items():
        group.command(verb)(_with_exit_codes(command))
    app.add_typer(group, name=name, rich_help_panel=section)


_add(Section.ASK, status)
_add(Section.ASK, alerts)
_add(Section.ASK, explain)
_add(Section.ASK, history)
_add(Section.ASK, uptime)
_add(Section.ASK, audit)
_add(Section.ASK, what_if)
_add(Section.ASK, capacity)
_add(Section.ASK, layout)
_add(Section.ASK, watch)
_add(Section.SETTINGS, plan)
_add(Section.SETTINGS, apply)
_add(Section.SETTINGS, undo)
_add(Section.SETTINGS, export)
_add(Section.SETTINGS, import_streams, "import")
_add_group(Section.SETTINGS, "stream", "List, read, edit, rename and delete streams.", STREAM_COMMANDS)
_add_group(Section.SETTINGS, "streamer", "List, read, edit and delete streamers.", STREAMER_COMMANDS)
_add(Section.MACHINES, approve)
_add(Section.MACHINES, cordon)
_add(Section.MACHINES, drain)
_add(Section.MACHINES, uncordon)
_add(Section.MACHINES, rebalance)
_add(Section.VIEWING, link)
_add(Section.VIEWING, link_key)
_add(Section.VIEWING, publish_urls)
_add_group(Section.VIEWING, "rotate", "Replace the keys of streams, or the key that signs links.", ROTATE_COMMANDS)
_add(Section.ARCHIVE, timeline)
_add(Section.ARCHIVE, gaps)
_add(Section.ARCHIVE, clip)
_add_group(
    Section.ARCHIVE,
    "hold",
    "Keep footage from deletion: `hold STREAM --from TIME --to TIME`.",
    HOLD_COMMANDS,
    HoldGroup,
)
_add(Section.ARCHIVE, accept_disk)
_add(Section.ARCHIVE, approve_cleanup)
_add(Section.ARCHIVE, approve_retention)
_add_group(Section.OPERATIONS, "op", "Submit, follow and cancel operations.", OP_COMMANDS)
_add_group(Section.OPERATIONS, "webhook", "Have alerts and operations' responses pushed to URLs.", WEBHOOK_COMMANDS)
_add(Section.RUN, up)
_add(Section.RUN, serve)
_add(Section.RUN, migrate)
_add(Section.RUN, agent)
_add_group(Section.RUN, "key-file", "Make and rotate the keys that encrypt stored secrets.", KEY_FILE_COMMANDS)
_add_group(Section.RUN, "token", "Make, list and revoke tokens.", TOKEN_COMMANDS)


def narrowed_to(word: str) -> typer.Typer:
    """Returns the app with only the command that this first argument names, or with all if it names none.

    Typer builds every flag of every command before it reads an argument, which would be a fifth of the start.
    """
    narrowed = copy(app)
    narrowed.registered_commands = [command for command in app.registered_commands if command.name == word]
    narrowed.registered_groups = [group for group in app.registered_groups if group.name == word]
    return narrowed if narrowed.registered_commands or narrowed.registered_groups or word == "--version" else app


def main() -> None:
    # A title in another script must not end a command whose terminal cannot show it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    narrowed_to(sys.argv[1] if len(sys.argv) > 1 else "")(prog_name="headend")

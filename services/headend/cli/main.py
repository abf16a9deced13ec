"""The `headend` command.

Only the module of the command that runs is imported. `--help` imports them all, so each imports what is heavy (gRPC,
protobuf, SQL, Kafka) only when it runs.
"""

import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Iterable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any, NamedTuple, ParamSpec

import typer
from typer.core import TyperGroup

from headend.cli.exits import BAD_INPUT, FAILED, INTERRUPTED, PIPE_CLOSED, CommandError
from headend.cli.sections import Section, SectionedGroup
from headend.cli.terminal.output import warn
from headend.model.errors import InvalidError

P = ParamSpec("P")


class _Command(NamedTuple):
    """Where a command's function is, in `headend.cli.commands`."""

    section: Section
    module: str
    function: str


class _Group(NamedTuple):
    """Where the functions of a command with verbs are: `verbs` names a dictionary, and `kind` any class of group."""

    section: Section
    module: str
    verbs: str
    summary: str
    kind: str = ""


_COMMANDS: dict[str, _Command | _Group] = {
    "status": _Command(Section.ASK, "status", "status"),
    "alerts": _Command(Section.ASK, "alerts", "alerts"),
    "explain": _Command(Section.ASK, "explain", "explain"),
    "history": _Command(Section.ASK, "history", "history"),
    "uptime": _Command(Section.ASK, "uptime", "uptime"),
    "audit": _Command(Section.ASK, "audit", "audit"),
    "what-if": _Command(Section.ASK, "what_if", "what_if"),
    "capacity": _Command(Section.ASK, "capacity", "capacity"),
    "layout": _Command(Section.ASK, "layout", "layout"),
    "watch": _Command(Section.ASK, "watch", "watch"),
    "plan": _Command(Section.SETTINGS, "plan", "plan"),
    "apply": _Command(Section.SETTINGS, "apply", "apply"),
    "undo": _Command(Section.SETTINGS, "undo", "undo"),
    "export": _Command(Section.SETTINGS, "export", "export"),
    "import": _Command(Section.SETTINGS, "importing", "import_streams"),
    "stream": _Group(Section.SETTINGS, "stream", "STREAM_COMMANDS", "List, read, edit, rename and delete streams."),
    "streamer": _Group(Section.SETTINGS, "streamer", "STREAMER_COMMANDS", "List, read, edit and delete streamers."),
    "approve": _Command(Section.MACHINES, "admission", "approve"),
    "cordon": _Command(Section.MACHINES, "admission", "cordon"),
    "drain": _Command(Section.MACHINES, "drain", "drain"),
    "uncordon": _Command(Section.MACHINES, "admission", "uncordon"),
    "rebalance": _Command(Section.MACHINES, "rebalance", "rebalance"),
    "link": _Command(Section.VIEWING, "link", "link"),
    "link-key": _Command(Section.VIEWING, "link", "link_key"),
    "publish-urls": _Command(Section.VIEWING, "publish_urls", "publish_urls"),
    "rotate": _Group(
        Section.VIEWING, "rotate", "ROTATE_COMMANDS", "Replace the keys of streams, or the key that signs links."
    ),
    "timeline": _Command(Section.ARCHIVE, "timeline", "timeline"),
    "gaps": _Command(Section.ARCHIVE, "gaps", "gaps"),
    "clip": _Command(Section.ARCHIVE, "clip", "clip"),
    "hold": _Group(
        Section.ARCHIVE,
        "hold",
        "HOLD_COMMANDS",
        "Keep footage from deletion: `hold STREAM --from TIME --to TIME`.",
        "HoldGroup",
    ),
    "accept-disk": _Command(Section.ARCHIVE, "accept_disk", "accept_disk"),
    "approve-cleanup": _Command(Section.ARCHIVE, "approve_cleanup", "approve_cleanup"),
    "approve-retention": _Command(Section.ARCHIVE, "approve_retention", "approve_retention"),
    "op": _Group(Section.OPERATIONS, "op", "OP_COMMANDS", "Submit, follow and cancel operations."),
    "webhook": _Group(
        Section.OPERATIONS, "webhook", "WEBHOOK_COMMANDS", "Have alerts and operations' responses pushed to URLs."
    ),
    "up": _Command(Section.RUN, "serve", "up"),
    "serve": _Command(Section.RUN, "serve", "serve"),
    "migrate": _Command(Section.RUN, "migrate", "migrate"),
    "agent": _Command(Section.RUN, "agent", "agent"),
    "key-file": _Group(
        Section.RUN, "key_file", "KEY_FILE_COMMANDS", "Make and rotate the keys that encrypt stored secrets."
    ),
    "token": _Group(Section.RUN, "token", "TOKEN_COMMANDS", "Make, list and revoke tokens."),
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"headend {version('headend')}")
        raise typer.Exit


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


def _app_of(names: Iterable[str]) -> typer.Typer:
    app = typer.Typer(
        help="The control plane for fleets of live-video servers.",
        no_args_is_help=True,
        cls=SectionedGroup,
        callback=_root,
        rich_markup_mode=None,
        # Typer's tracebacks can show local variables, and with them camera passwords.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        entry = _COMMANDS[name]
        module = import_module(f"headend.cli.commands.{entry.module}")
        if isinstance(entry, _Command):
            app.command(name, rich_help_panel=entry.section)(_with_exit_codes(getattr(module, entry.function)))
            continue
        kind = getattr(module, entry.kind) if entry.kind else TyperGroup
        group = typer.Typer(cls=kind, help=entry.summary, no_args_is_help=True, rich_markup_mode=None)
        for verb, command in getattr(module, entry.verbs).items():
            group.command(verb)(_with_exit_codes(command))
        app.add_typer(group, name=name, rich_help_panel=entry.section)
    return app


def narrowed_to(word: str) -> typer.Typer:
    """Returns the app with only the command that this first argument names, or with all if it names none.

    Typer builds every flag of every command that it has before it reads an argument.
    """
    return _app_of([word] if word in _COMMANDS else [] if word == "--version" else _COMMANDS)


def __getattr__(name: str) -> Any:
    """Gives `app`, with every command, to those who ask for it."""
    if name != "app":
        raise AttributeError(name)
    return _app_of(_COMMANDS)


def main() -> None:
    # A title in another script must not end a command whose terminal cannot show it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    word = sys.argv[1] if len(sys.argv) > 1 else ""
    if word != "agent":  # its objects are few, and hold video
        # Modules and most results live until the exit. The default would walk them over and over, and again at the end.
        gc.set_threshold(200_000, 20, 100)
        atexit.register(gc.freeze)
    narrowed_to(word)(prog_name="headend")

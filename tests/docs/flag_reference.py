"""Writes docs/flags.md from the commands themselves: `make docs`."""

import inspect
import re

import typer.main

from headend.cli.flags.client import servers_from_flags
from headend.cli.flags.kafka import PASSWORD_VARIABLE
from headend.cli.flags.security import ADMIN_TOKEN_VARIABLE
from headend.cli.main import app
from headend.cli.sections import Section
from tests.support.choices import choices_of
from tests.support.programs import ROOT

PAGE = ROOT / "docs/flags.md"
CONNECTION = inspect.signature(servers_from_flags).parameters.keys()
OPENING = f"""\
# Commands and flags

<!-- Written by `make docs` from the commands' help. Edit that, not this page. -->

Look up a command's arguments, flags and defaults here, or run it with `--help`.

Each flag of a command can also be set by the environment variable beside it, and the flag wins if both are given. Two
secrets have a variable and no flag, because other users of a machine can read a command line: `{ADMIN_TOKEN_VARIABLE}`
stands in for `--admin-token-file`, and `{PASSWORD_VARIABLE}` for `--kafka-password-file`.

A command exits with 0 if it succeeded, 1 if it failed, 2 if its input was bad, 130 after Ctrl-C, and 141 if the program
that read its output went away.
"""


def text(words):
    """As Markdown, with flags as code, so that no dash is changed and no `|` or `*` is taken for markup."""
    parts = re.split(r"(`[^`]*`)", words)
    parts[::2] = [re.sub(r"--[a-z][a-z-]*", r"`\g<0>`", re.sub(r"[*<]", r"\\\g<0>", part)) for part in parts[::2]]
    return "".join(parts)


def row(parameter):
    summary, _, stated = (parameter.help or "").partition("  [default: ")
    choices = "|".join(choices_of(parameter))
    if parameter.param_type_name == "argument":
        name = parameter.metavar.strip("[]") + ("..." if parameter.nargs == -1 else "")
        summary = summary or (choices and f"One of {choices.replace('|', ', ')}.")
    else:
        name = f"{', '.join(parameter.opts)} {'' if parameter.is_flag else parameter.metavar or choices}".strip()
    if parameter.required or stated:
        default = "required" if parameter.required else text(stated.removesuffix("]"))
    else:
        default = "" if parameter.default is False or parameter.default in (None, "") else f"`{parameter.default}`"
    cells = f"`{name}`", f"`{parameter.envvar}`" if parameter.envvar else "", default, text(summary)
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def table(parameters):
    return "\n".join(
        ["| Argument or flag | Variable | Default | Meaning |", "|---|---|---|---|", *map(row, parameters)]
    )


def paragraphs_of(command, path, shared):
    """`shared` maps a sentence to the flags that it stands for, in a command that has them all."""
    if hasattr(command, "commands"):
        for name, subcommand in command.commands.items():
            yield from paragraphs_of(subcommand, f"{path} {name}", shared)
        return
    yield f"### {path}"
    yield text(inspect.cleandoc(command.help))
    own, notes = command.params, []
    for note, parameters in shared.items():
        if (rows := set(map(row, parameters))) <= set(map(row, own)) and parameters is not own:
            own = [parameter for parameter in own if row(parameter) not in rows]
            notes.append(note)
    if own:
        yield table(own)
    yield from notes


def render():
    commands = typer.main.get_command(app).commands
    connection = [parameter for parameter in commands["status"].params if parameter.name in CONNECTION]
    shared = {
        "It also takes the [connection flags](#connection-flags).": connection,
        "It also takes every flag of [`headend up`](#headend-up).": commands["up"].params,
    }
    parts = [
        OPENING.strip(),
        "## Connection flags",
        "Every command that calls a server takes these.",
        table(connection),
    ]
    for section in Section:
        parts.append(f"## {section}")
        for name, command in commands.items():
            if command.rich_help_panel == section:
                parts += paragraphs_of(command, f"headend {name}", shared)
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())

"""Holds a command line and its variables against the real `headend`, without running it."""

import os
import re
from unittest import mock

import typer.main

from headend.cli.flags.kafka import PASSWORD_VARIABLE
from headend.cli.flags.security import ADMIN_TOKEN_VARIABLE
from headend.cli.main import app

HEADEND = typer.main.get_command(app)
WITHOUT_FLAG = {ADMIN_TOKEN_VARIABLE, PASSWORD_VARIABLE}


def variables_in(text):
    return set(re.findall(r"\bHEADEND_[A-Z][A-Z_]*", text))


def variables_of(command=HEADEND):
    own = {parameter.envvar for parameter in command.params if parameter.envvar}
    return own.union(*map(variables_of, getattr(command, "commands", {}).values()))


def parsed(arguments, environment=None):
    """The command's parameters. Raises on a flag or value that it would refuse, or a variable it would ignore."""
    command, arguments, environment = HEADEND, list(arguments), environment or {}
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    assert variables_in(" ".join(environment)) <= variables_of(command) | WITHOUT_FLAG
    with mock.patch.dict(os.environ, environment, clear=True):
        return command.make_context("headend", arguments).params

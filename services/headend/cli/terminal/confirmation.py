"""Asking before something that cannot be taken back."""

import sys

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.terminal.interrupts import interruptible
from headend.cli.terminal.output import printable


def confirm(question: str, *, yes: bool) -> None:
    """Returns if the operator agrees, now or by --yes. Otherwise it ends the command."""
    if yes:
        return
    sys.stdout.flush()
    if not sys.stdin.isatty():
        raise CommandError("nothing was changed: there is no terminal to ask at, so give --yes to go ahead", BAD_INPUT)
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    with interruptible():
        answer = sys.stdin.readline()
    if answer.strip().lower() not in ("y", "yes"):
        raise CommandError("nothing was changed")

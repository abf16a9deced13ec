"""Shows what a write would do, and asks first if it would do harm."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.terminal.confirmation import confirm
from headend.cli.terminal.layout import print_warnings
from headend.cli.terminal.output import Row, warn

_HARMLESS = ("unknown_label",)


async def confirm_write(
    preview: Callable[[], Awaitable[Row]], question: str, *, yes: bool, always_ask: bool = False
) -> None:
    """Previews a write, and asks the operator if it would do harm or if its effect is not known.

    --yes skips the preview too, so that a write can be made at once while placement is down.
    """
    if yes:
        return
    try:
        warnings = [row for row in (await preview())["warnings"] if row["kind"] not in _HARMLESS]
    except CommandError as error:
        if error.exit_code == BAD_INPUT:
            raise
        warn(f"what would follow is not known: {error}")
        warnings, always_ask = [], True
    with redirect_stdout(sys.stderr):
        print_warnings(warnings)
    confirm(question, yes=not (warnings or always_ask))

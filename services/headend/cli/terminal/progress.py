"""A line on standard error that shows long work going on. Pipes and logs get none."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headend.cli.terminal.output import printable


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner with `doing`, and yields a function that replaces the text.

    The line is erased at the end, so print results after the block.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    spinner = SpinnerColumn("line" if console.options.ascii_only else "dots")
    columns = spinner, TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as shown:
        task = shown.add_task(printable(doing))
        yield lambda text: shown.update(task, description=printable(text))

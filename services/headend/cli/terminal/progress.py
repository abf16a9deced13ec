"""A line on standard error that shows long work going on. Pipes and logs get none."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headend.cli.terminal.output import printable

_QUIET_SECONDS = 0.3  # quicker work needs no spinner, and loading Rich would slow it by a quarter
_FRAME_SECONDS = 0.1


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """Shows a spinner with `doing` if the block lasts, and yields a function that replaces the text.

    The line is erased at the end, so print results after the block.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    def replace(text: str) -> None:
        nonlocal doing
        doing = text

    done = threading.Event()
    spinner = threading.Thread(target=_spin, args=(lambda: printable(doing), done), daemon=True)
    spinner.start()
    try:
        yield replace
    finally:
        done.set()
        spinner.join()


def _spin(text: Callable[[], str], done: threading.Event) -> None:
    if done.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    spinner = SpinnerColumn("line" if console.options.ascii_only else "dots")
    columns = spinner, TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, auto_refresh=False) as shown:
        task = shown.add_task(text())
        while not done.wait(_FRAME_SECONDS):
            shown.update(task, description=text(), refresh=True)

"""Ctrl-C during blocking work inside a coroutine."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """asyncio turns Ctrl-C into a cancellation at the next `await`, which reading a terminal would never reach."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)

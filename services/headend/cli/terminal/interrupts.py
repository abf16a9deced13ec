"""Ctrl-C during blocking work inside a coroutine."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """asyncio turns Ctrl-C into a cancellation at the next `await`, which reading a terminal would never reach."""
    if threading.current_thread() is not threading.main_thread():  # no other gets signals
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)

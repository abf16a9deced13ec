"""Ctrl-C during blocking work inside a coroutine."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def interruptible() -> Iterator[None]:
    """Lets Ctrl-C raise KeyboardInterrupt inside the block.

    asyncio would turn it into a cancellation at the next `await`, which code that blocks on a terminal never reaches.
    """
    if threading.current_thread() is not threading.main_thread():  # no other gets signals
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)

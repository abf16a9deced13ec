"""Calling a store's blocking methods from the event loop."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple

from headend.operations.blobstores.store import Alive, Store

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class _StoppedError(Exception):
    """Ends a thread's work after its caller was cancelled."""


async def run_read(store: Store, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Runs work that changes nothing in the store's threads. A cancel abandons it."""
    return await asyncio.get_running_loop().run_in_executor(store.threads, work, *arguments)


async def run_write(store: Store, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Runs work in the store's threads.

    A cancel waits for it, so that nothing changes after an operation has been reported as ended.
    """
    return await _wait_despite_cancel(
        asyncio.get_running_loop().run_in_executor(store.threads, work, *arguments), lambda: None
    )


async def run_long_write(store: Store, work: Callable[[Alive], T], alive: Alive) -> T:
    """Works as `run_write`, but a cancel stops the work when it next reports activity."""
    stopped = threading.Event()

    def report_activity() -> None:
        if stopped.is_set():
            raise _StoppedError
        alive()

    return await _wait_despite_cancel(
        asyncio.get_running_loop().run_in_executor(store.threads, work, report_activity), stopped.set
    )


async def _wait_despite_cancel(running: asyncio.Future[T], stop: Callable[[], None]) -> T:
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop()
        with suppress(Exception):
            await running
        raise

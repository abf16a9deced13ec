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
    pass


async def run_read(store: Store, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """For work that changes nothing, and so may be abandoned."""
    return await asyncio.get_running_loop().run_in_executor(store.threads, work, *arguments)


async def run_write(store: Store, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """A cancel waits for the thread, so that nothing changes after an operation has been reported as ended."""
    return await _wait_despite_cancel(
        asyncio.get_running_loop().run_in_executor(store.threads, work, *arguments), lambda: None
    )


async def run_long_write(store: Store, work: Callable[[Alive], T], alive: Alive) -> T:
    """As `act`, but a cancel stops the work at its next sign of life."""
    stopped = threading.Event()

    def sign() -> None:
        if stopped.is_set():
            raise _StoppedError
        alive()

    return await _wait_despite_cancel(
        asyncio.get_running_loop().run_in_executor(store.threads, work, sign), stopped.set
    )


async def _wait_despite_cancel(running: asyncio.Future[T], stop: Callable[[], None]) -> T:
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        stop()
        with suppress(Exception):
            await running
        raise

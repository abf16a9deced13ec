"""Starts background tasks so that the death of one is always seen.

async with background(supervise("following tokens", follow)):  # logged and restarted
    await serve()
async with background(watch_disk()):  # its error ends the block
    await export()
await race(publish(writer), writer.deposed())  # the first to end stops the other
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from headend.tasks.retries import Backoff, retry

log = logging.getLogger(__name__)

Work = Coroutine[Any, Any, object]
_RESTART = Backoff(1, 30, reset_after=60)
_detached: set[asyncio.Task[object]] = set()  # the loop itself keeps only weak references


async def supervise(name: str, work: Callable[[], Awaitable[object]], *, pause: float | Backoff = _RESTART) -> None:
    """Run `work` until it returns. Whatever it raises is logged with its traceback, and it is started again.

    This suits work that builds its state anew at each start. Let any other work fail, and end its service.
    """

    def report(error: Exception) -> None:
        log.error("%s failed; starting it again", name, exc_info=error)

    await retry(work, on=Exception, pause=pause, on_error=report)


@asynccontextmanager
async def background(*work: Work) -> AsyncIterator[None]:
    """Run each of `work` as a task while the block runs. At the block's end they are cancelled and awaited.

    A task may return early. If one fails, the block is cancelled and the error is raised in its place. Unlike a task
    group's, errors come as they are and not in a group, so a plain `except` catches them.
    """
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(part) for part in work]
            yield
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        first, *others = failures.exceptions
    else:
        return
    _log_others(others)
    raise first


async def race(*work: Work) -> None:
    """Run each of `work` as a task until one ends, then cancel and await the others. Raise its error if it failed."""
    tasks = [asyncio.create_task(part) for part in work]
    raised = None
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:  # in the order given, so that the same error wins in every run
            if task.done():
                raised = task
                task.result()
                raised = None
    finally:
        for task in tasks:
            task.cancel()
        ends = await asyncio.gather(*(task for task in tasks if task is not raised), return_exceptions=True)
        _log_others([end for end in ends if isinstance(end, Exception)])


def detach(name: str, work: Work) -> None:
    """Start a short piece of work from a callback, which cannot wait for it. Its error is logged."""

    def ended(task: asyncio.Task[object]) -> None:
        _detached.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("%s failed", name, exc_info=error)

    _detached.add(task := asyncio.create_task(work))
    task.add_done_callback(ended)


def _log_others(errors: list[BaseException] | list[Exception]) -> None:
    for error in errors:
        log.warning("a task failed while it was being stopped: %r", error)

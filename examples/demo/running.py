"""Starts processes and tasks, waits for them, and leaves none behind."""

import asyncio
import inspect
import os
import random
import socket
import sysconfig
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

HEADEND = Path(sysconfig.get_path("scripts")) / "headend"
TIMEOUT_SECONDS = 90
# The settings of a real cluster, such as HEADEND_DATABASE, must not draw the demo into it.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("HEADEND_", "MTX_"))}

StartTask = Callable[[Coroutine[None, None, None]], asyncio.Task[None]]


class DemoError(Exception):
    pass


async def keep_running(log: Path, *command: object) -> None:
    """Run a program until cancelled, which is kill -9 for it."""
    with log.open("a") as output:
        streams = {"stdin": asyncio.subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = await asyncio.create_subprocess_exec(
            *map(str, command), env=ENVIRONMENT, start_new_session=True, **streams
        )
    try:
        await process.wait()
    finally:
        await end(process)
    raise DemoError(f"{log.stem} ended:\n{await asyncio.to_thread(log.read_text)}")


async def output_of(*command: object) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=pipe, stderr=pipe, env=ENVIRONMENT)
    try:
        output, errors = await process.communicate()
    finally:
        await end(process)
    if process.returncode:
        raise DemoError(f"{command[0]} failed:\n{errors.decode()}")
    return output.decode()


async def end(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()  # its data is about to be deleted, so there is nothing to drain
    await process.wait()


@asynccontextmanager
async def background() -> AsyncIterator[StartTask]:
    started: list[asyncio.Task[None]] = []

    def start_task(work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        started.append(tasks.create_task(work))
        return started[-1]

    async with asyncio.TaskGroup() as tasks:
        yield start_task
        for task in started:
            task.cancel()


async def until(what: str, condition: Callable[[], object], *, wanted: bool = True) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while bool(await state if inspect.isawaitable(state := condition()) else state) != wanted:
        if time.monotonic() > deadline:
            raise DemoError(f"waited {TIMEOUT_SECONDS} s in vain for {what}")
        await asyncio.sleep(0.05)


def free_ports(count: int) -> range:
    """Below the ports that the kernel hands out by itself."""
    for first in random.sample(range(4000, 12_000, 100), 80):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return range(first, first + count)
    raise DemoError(f"found no {count} free ports in a row")

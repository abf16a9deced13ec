"""Starts programs so that none outlives this process, however it ends."""

import asyncio
import os
import shutil
import subprocess
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

# MediaMTX takes settings from the last two, and the others may hold passwords.
_HIDDEN_VARIABLES = ("HEADEND_", "AWS_", "AZURE_", "MTX_", "RTSP_")
_LOOPBACK_HOSTS = "localhost,127.0.0.1,::1"
_TERMINATE_SECONDS = 5.0
_NICE = shutil.which("nice", path=os.defpath) or "nice"  # PATH may hold ffmpeg alone


class Children:
    """Starts child processes in a watchdog shell's process group. `close` kills all that still run."""

    def __init__(self) -> None:
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN_VARIABLES)
        }
        # ffmpeg sends even a request for loopback to `http_proxy`. Programs differ in which spelling they read.
        exempt = ",".join(filter(None, map(os.environ.get, ("no_proxy", "NO_PROXY"))))
        exempt = "*" if "*" in exempt.split(",") else f"{exempt},{_LOOPBACK_HOSTS}".lstrip(",")
        self._environment |= {"no_proxy": exempt, "NO_PROXY": exempt}
        script = "trap '' HUP INT TERM; read -r _; kill -s KILL 0"
        self._watchdog = subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, env={}, process_group=0)

    def close(self) -> None:
        self._watchdog.communicate()

    @asynccontextmanager
    async def running(
        self,
        *command: str,
        graceful: bool = False,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        piped: bool = False,
        descriptors: Sequence[int] = (),
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """Run a program while the block runs. Its stderr is merged into `stdout`. With `piped` it has a `stdin`.

        At the end it is killed. With `graceful`, it first gets SIGTERM and time to finish its files.
        It inherits `descriptors` under their own numbers.
        """
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=subprocess.PIPE if piped else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            pass_fds=descriptors,
            env={**self._environment, **(environment or {})},
            process_group=self._watchdog.pid,
        )
        try:
            yield process
        finally:
            if graceful:
                with suppress(ProcessLookupError, TimeoutError):
                    process.terminate()
                    await asyncio.wait_for(process.communicate(), _TERMINATE_SECONDS)
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()


@asynccontextmanager
async def running_at_low_priority(*command: str, folder: Path) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a program under `nice`, so that heavy work does not delay heartbeats or live video on its machine."""
    with closing(Children()) as children:
        async with children.running(_NICE, "-n", "19", *command, folder=folder) as process:
            yield process


async def lines(process: asyncio.subprocess.Process) -> AsyncIterator[str]:
    """Yield a process's output line by line, skipping lines that are empty or too long."""
    assert process.stdout is not None
    while not process.stdout.at_eof():
        with suppress(ValueError):  # a camera can make a line too long to read
            if line := (await process.stdout.readline()).decode(errors="replace").strip():
                yield line

"""The real command and server under a memory cap, past which an allocation fails."""

import contextlib
import resource
import sys

import grpc
import psutil

from tests.support.processes import HEADEND, Server
from tests.support.programs import needs_a_process, spawn

MIB = 2**20


def capped(mebibytes, *arguments, lowered=None):
    """The command line. `lowered` sets constants, by full name, that would take minutes to reach."""
    needs_a_process()
    lines = [f"import resource, runpy; resource.setrlimit({resource.RLIMIT_DATA}, ({mebibytes * MIB},) * 2)"]
    for name, value in (lowered or {}).items():
        lines.append(f"import {name.rpartition('.')[0]}; {name} = {value}")
    lines.append(f"runpy.run_path({str(HEADEND)!r}, run_name='__main__')")
    return [sys.executable, "-c", "\n".join(lines), *map(str, arguments)]


class CappedServer(Server):
    """The cap counts the stack of each thread in full, so it is well above what the process really touches."""

    def __init__(self, folder, *flags, lowered=None):
        super().__init__(folder, "up", *flags)
        self._command = capped(1536, *self.arguments, lowered=lowered)

    def start(self):
        with self.log.open("ab") as output:
            self.popen = spawn(self._command, stdout=output, stderr=output)
        return self

    @property
    def memory(self):
        return psutil.Process(self.popen.pid).memory_info().rss


@contextlib.asynccontextmanager
async def capped_up(folder, *flags, lowered=None):
    """The server must still answer at the end, and have met no error of its own."""
    async with CappedServer(folder, *flags, lowered=lowered) as server:
        yield await server.ready()
        assert await server.serving()
        assert "Traceback" not in server.output()


async def outcome(call):
    """`OK`, or the status and its text."""
    try:
        await call
    except grpc.aio.AioRpcError as error:
        return f"{error.code().name}: {error.details()}"
    return "OK"

"""Real `headend` processes on loopback.

async with running_up(tmp_path, "--offline-after", "4s") as server:
    await server.inventory.CreateStream(...)
    done = await run_headend("layout", "--server", server.address)
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import aiohttp
import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from headend.rpc.channel import Target, open_channel
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.operations_pb2_grpc import OperationsServiceStub
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from tests.support.forks import fork_server
from tests.support.ports import free_port
from tests.support.programs import needs_a_process, spawn
from tests.support.waiting import eventually

HEADEND = Path(sys.executable).with_name("headend")


async def run_headend(*arguments, **options):
    needs_a_process()
    command = [HEADEND, *map(str, arguments)]
    if fork_server.can_fork(options.get("env")):
        return await asyncio.to_thread(fork_server.run, command, timeout=120, **options)
    return await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, timeout=120, **options)


class Process:
    """One `headend` command that runs until it is stopped, and can be started again."""

    def __init__(self, folder, *arguments, env=None, cwd=None):
        needs_a_process()
        self.arguments = list(arguments)
        self.log = Path(folder) / f"{arguments[0]}-{uuid.uuid4().hex[:6]}.log"
        self.env, self.cwd = env, cwd
        self.launcher = None  # the command of another `headend` than this tree's
        self.popen = None

    def start(self):
        command = [*(self.launcher or [HEADEND]), *self.arguments]
        with open(os.devnull) as nothing, self.log.open("ab") as output:
            if not self.launcher and fork_server.can_fork(self.env):
                self.popen = fork_server.start(command, nothing, output, output, env=self.env, cwd=self.cwd)
            else:
                self.popen = spawn(command, stdin=nothing, stdout=output, stderr=output, env=self.env, cwd=self.cwd)
        return self

    def send(self, number):
        self.popen.send_signal(number)

    async def stop(self, number=signal.SIGTERM):
        self.send(number)
        return await asyncio.to_thread(self.popen.wait, 30)

    async def kill(self):
        await self.stop(signal.SIGKILL)

    def output(self):
        return self.log.read_text()

    async def __aenter__(self):
        return self.start()

    async def __aexit__(self, kind, *_):
        await self.kill()
        if kind is not None:
            print(f"--- headend {' '.join(map(str, self.arguments))}\n{self.output()[-4000:]}")


class Server(Process):
    """`headend up` or `headend serve SERVICE`, on free ports, with stubs."""

    def __init__(self, folder, *arguments, env=None):
        self.address, self.http = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
        self.data = Path(folder) / "data"
        places = ("--listen", self.address, "--http", self.http, "--data", self.data)
        super().__init__(folder, *arguments, *places, env=env)
        self.target = Target(self.address)
        self.channel = open_channel(self.target)
        self.inventory = InventoryServiceStub(self.channel)
        self.placement = PlacementServiceStub(self.channel)
        self.renderer = RendererServiceStub(self.channel)
        self.operations = OperationsServiceStub(self.channel)

    async def serving(self):
        assert self.popen.poll() is None, f"it exited with {self.popen.returncode}:\n{self.output()}"
        with contextlib.suppress(grpc.aio.AioRpcError):
            answer = await health_pb2_grpc.HealthStub(self.channel).Check(health_pb2.HealthCheckRequest(), timeout=2)
            return answer.status == answer.SERVING
        return False

    async def health(self):
        """The body of /healthz, with all the problems in one text."""
        async with aiohttp.ClientSession() as session, session.get(f"http://{self.http}/healthz") as response:
            body = await response.json()
        return body["status"], "; ".join(text for part in body["services"].values() for text in part["problems"])

    async def ready(self):
        await eventually(self.serving, 90)
        return self

    async def restart(self, number=signal.SIGKILL):
        await self.stop(number)
        return await self.start().ready()

    async def __aexit__(self, *problem):
        await self.channel.close()
        await super().__aexit__(*problem)


@contextlib.asynccontextmanager
async def running_up(folder, *flags, env=None, launcher=None):
    server = Server(folder, "up", *flags, env=env)
    server.launcher = launcher
    async with server:
        yield await server.ready()

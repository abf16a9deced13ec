"""The whole cluster: brokers, databases, two of each service, three agents and a camera, and the links between them."""

import asyncio
import contextlib
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from headend.rpc.channel import Target, open_channel
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.operations_pb2_grpc import OperationsServiceStub
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from tests.chaos import programs
from tests.chaos.brokers import Brokers
from tests.chaos.database import Database
from tests.chaos.network import Network
from tests.chaos.nodes import Node, together
from tests.support.forks import fork_server
from tests.support.ports import free_port, free_ports
from tests.support.processes import HEADEND
from tests.support.video import Camera

STUBS = {
    "inventory": InventoryServiceStub,
    "placement": PlacementServiceStub,
    "renderer": RendererServiceStub,
    "operations": OperationsServiceStub,
    "console": lambda channel: None,
}
STREAMERS = ("streamer-1", "streamer-2", "streamer-3")
CLIENTS, CAMERA = "clients", "camera"
# Every streamer is given the same address for a camera or a peer, so those links have one caller.
PULLERS = "pullers"


@dataclass(frozen=True)
class Timing:
    """In seconds. The first two are the product's defaults."""

    offline_after: int = 20
    kafka_session: int = 8
    archive_grace: int = 60
    retention: int = 30  # of the cameras whose recordings expire during the run


class Program(Node):
    """A `headend` process. It starts as the release while `released` is true."""

    def __init__(self, name, cluster):
        super().__init__(name, cluster.folder)
        self.cluster, self.released = cluster, cluster.release is not None

    def arguments(self):
        raise NotImplementedError

    def launch(self, output):
        return self.cluster.launch(self, self.arguments(), output)


class Service(Program):
    def __init__(self, kind, number, cluster):
        super().__init__(f"{kind}-{number}", cluster)
        self.kind, self.number = kind, number
        self.port, self.web_port = free_port(), free_port()
        self.channel = open_channel(Target(f"127.0.0.1:{self.port}"))  # for the checks, which pass no proxy
        self.stub = STUBS[kind](self.channel)
        self.upstreams = []

    def arguments(self):
        cluster, timing = self.cluster, self.cluster.timing
        self.released &= not cluster.migrated  # the release refuses to start on later tables
        flags = ["--listen", f"127.0.0.1:{self.port}", "--http", f"127.0.0.1:{self.web_port}", *self.upstreams]
        flags += ["--data", cluster.folder / self.kind]  # the two operations share their blobs
        flags += ["--offline-after", f"{timing.offline_after}s", "--archive-grace", f"{timing.archive_grace}s"]
        if self.kind != "console":
            flags += ["--kafka", cluster.brokers.address_for(self.name)]
        if self.kind != "console" and not self.released:
            flags += ["--kafka-session-timeout", f"{timing.kafka_session}s"]
        if self.kind in ("inventory", "operations"):
            flags += ["--database", cluster.database.url_for(self.name, released=self.released)]
        return ["serve", self.kind, *flags]

    async def answers(self):
        return await self.health() is not None

    async def health(self):
        """The status and the problems that /healthz gives, or None."""
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with self.cluster.web.get(f"http://127.0.0.1:{self.web_port}/healthz") as response:
                body = await response.json()
            parts = body.get("services", {}).values()  # the release can leave them out while it starts
            return body["status"], "; ".join(text for part in parts for text in part["problems"])
        return None


class Agent(Program):
    def __init__(self, name, cluster):
        super().__init__(name, cluster)
        self.port, self.archive = free_ports(10)[0], cluster.folder / f"{name}-archive"
        self.archive.mkdir()
        self.upstreams, self.private_url, self._calls = [], "", 0

    def arguments(self):
        self._calls = self._calls_to_inventory()
        places = ["--data", self.cluster.folder / f"{self.name}-data", "--archive", self.archive]
        return ["agent", "--name", self.name, "--base-port", self.port, *places, *self.upstreams]

    async def answers(self):
        return self._calls_to_inventory() > self._calls

    def _calls_to_inventory(self):
        return sum(self.cluster.network.connections[self.name, node.name] for node in self.cluster.of("inventory"))


class Cluster:
    """With `upgrade` it starts on the release. `bug` names one of `tests.chaos.bugs.BUGS`."""

    def __init__(self, folder, timing, *, upgrade=False, bug=None):
        self.folder, self.timing = folder, timing
        self.release = programs.released(folder / "release") if upgrade else None
        self._planted = programs.planted(folder / "planted", bug) if bug else None
        self.migrated = False
        self.network, self.brokers, self._camera = Network(), Brokers(folder), Camera(folder, gop_seconds=1)
        self._database_files = tempfile.TemporaryDirectory(prefix="headend-postgres-")
        self.database = Database(folder, Path(self._database_files.name))
        self.web = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10))
        self.services = [Service(kind, number, self) for kind in STUBS for number in (1, 2)]
        self.agents = [Agent(name, self) for name in STREAMERS]
        nodes = [*self.agents, *self.services, *self.database.nodes, *self.brokers.nodes]
        self.nodes = {node.name: node for node in nodes}
        self.camera_url = ""

    def of(self, *kinds):
        return [service for service in self.services if service.kind in kinds]

    async def start(self):
        await self._connect()
        await together(self.brokers.start(), self.database.start(), self._camera.start())
        await together(*(node.start() for node in [*self.services, *self.agents]))

    async def close(self):
        for node in self.nodes.values():
            await node.kill()
        self._camera.stop()
        await asyncio.gather(self.network.close(), self.web.close(), *(node.channel.close() for node in self.services))
        self._database_files.cleanup()

    async def address(self, caller, server):
        return f"127.0.0.1:{await self.network.link(caller, server.name, server.port)}"

    def launch(self, node, arguments, output):
        if program := self.release if node.released else self._planted:
            return node.spawn([*program, *arguments], output)
        if not fork_server.can_fork():
            return node.spawn([HEADEND, *arguments], output)
        with open(os.devnull) as nothing:
            return fork_server.start([HEADEND, *arguments], nothing, output, output)

    async def migrate(self):
        """Run this tree's `headend migrate`, while the release serves."""
        assert await self.database.primary.ask("SELECT version_num FROM inventory_schema") == "1", "not the release"
        self.migrated = True
        command = [HEADEND, "migrate", "--kafka", self.brokers.address_for(), "--timeout", "5m"]
        command += ["--database", self.database.url_for(CLIENTS, released=False)]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    async def leading_placement(self):
        for node in self.of("placement"):
            if node.running and (health := await node.health()) and health[0] != "not_ready":
                return node
        return None

    def has_failed(self, agent):
        """Whether the streamer is down or frozen, or a broken link of its own keeps it from every working inventory."""
        network, inventories = self.network, self.of("inventory")
        cut_off = {node for node in inventories if network.broken(agent.name, node.name)}
        primary = self.database.primary.name
        working = {node for node in inventories if node.running and not network.broken(node.name, primary)}
        return not agent.running or bool(cut_off and working <= cut_off)

    async def _connect(self):
        network = self.network
        await self.brokers.connect(network, [node.name for node in self.services if node.kind != "console"])
        await self.database.connect(network, [CLIENTS, *(node.name for node in self.of("inventory", "operations"))])
        self.camera_url = f"rtsp://127.0.0.1:{await network.link(PULLERS, CAMERA, self._camera.ports[0])}/open"
        flags = {"inventory": "--server", "placement": "--placement", "renderer": "--renderer"}
        for node in self.of("operations", "console"):
            for kind, flag in (flags | {"operations": "--operations"} if node.kind == "console" else flags).items():
                node.upstreams += [flag, await self.address(node.name, self.nodes[f"{kind}-{node.number}"])]
        for index, agent in enumerate(self.agents):
            agent.private_url = f"rtsp://{await self.address(PULLERS, agent)}"
            for kind in ("inventory", "renderer"):
                addresses = [await self.address(agent.name, node) for node in self.of(kind)]
                agent.upstreams += [flags[kind], ",".join(addresses[::-1] if index % 2 else addresses)]

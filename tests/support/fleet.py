"""Streamers without video, and the control plane in either of its shapes."""

import asyncio
import contextlib
from dataclasses import dataclass

from headend.client import Reporter, Watch
from headend.v1.inventory_pb2 import GetStreamerRequest, ListStreamersRequest
from headend.v1.layout_pb2 import Role
from headend.v1.placement_pb2 import ListAssignmentsRequest
from headend.v1.streamer_pb2 import STREAM_STATE_FAILING, STREAM_STATE_LIVE, Connection, Hardware, StreamStatus
from tests.support.processes import Server, running_up


def role_name(role):
    return Role.Name(role).removeprefix("ROLE_").lower()


class CountingWatch(Watch):
    snapshots = 0

    def _accept(self, chunks):
        self.snapshots += chunks[-1].snapshot
        return super()._accept(chunks)


class SimulatedStreamer:
    """Takes its config at once, says that all of it is live, and keeps an archive of whatever it records."""

    def __init__(self, name, inventories, renderers, *, archive_disks=1, knows_standby=False):
        self.name = name
        self.watch = CountingWatch(name, renderers, knows_standby=knows_standby)
        self.reporter = Reporter(name, inventories)
        self.reporter.update(hardware=Hardware(archive_disks=archive_disks, knows_standby=knows_standby))
        self.archives = set()
        self.error = ""  # set it, and every role of its later configs fails with it
        self.history = []  # the roles of every config that it was given
        self.configs = []
        self._tasks = []

    @property
    def roles(self):
        return {name: role_name(stream.role) for name, stream in self.watch.config.streams.items()}

    def start(self):
        self._tasks = [asyncio.create_task(self.reporter.run()), asyncio.create_task(self._follow())]
        return self

    async def stop(self):
        for task in self._tasks:
            task.cancel()
        for task in self._tasks:
            with contextlib.suppress(asyncio.CancelledError):
                await task

    async def _follow(self):
        async for update in self.watch:
            streams = update.config.streams.values()
            self.configs.append(update.config)
            if self.history[-1:] != [self.roles]:
                self.history.append(self.roles)
            self.archives |= {stream.name for stream in streams if stream.record}
            state = STREAM_STATE_FAILING if self.error else STREAM_STATE_LIVE
            running = [StreamStatus(name=s.name, role=s.role, state=state, error=self.error) for s in streams]
            self.reporter.update(archives=self.archives, streams=running, applied=update.config)


@dataclass
class ControlPlane:
    inventory: Server
    placement: Server
    renderer: Server

    @property
    def servers(self):
        return list(dict.fromkeys([self.inventory, self.placement, self.renderer]))

    @property
    def client_flags(self):
        return ["--server", self.inventory.address, "--placement", self.placement.address]

    @contextlib.asynccontextmanager
    async def streamers(self, *names, spare=None, **options):
        """They turn to the `spare` control plane's replicas when this one's fail."""
        planes = [self, spare] if spare else [self]
        inventories, renderers = [p.inventory.target for p in planes], [p.renderer.target for p in planes]
        fleet = {name: SimulatedStreamer(name, inventories, renderers, **options).start() for name in names}
        try:
            yield fleet
        finally:
            await asyncio.gather(*(streamer.stop() for streamer in fleet.values()))

    async def revision(self):
        return (await self.inventory.inventory.ListStreamers(ListStreamersRequest(), wait_for_ready=True)).revision

    async def assignments(self):
        """Once placement has planned all that inventory has stored."""
        request = ListAssignmentsRequest(min_revision=await self.revision(), page_size=10_000)
        return list((await self.placement.placement.ListAssignments(request, wait_for_ready=True)).assignments)

    async def layout(self):
        return {(a.stream, a.streamer): role_name(a.role) for a in await self.assignments()}

    async def is_followed_by(self, fleet):
        """Whether these streamers are in touch, and hold just what the layout gives them."""
        layout = {pair: role for pair, role in (await self.layout()).items() if pair[1] in fleet}
        held = {(stream, name): role for name, streamer in fleet.items() for stream, role in streamer.roles.items()}
        return held == layout and not any(s.watch.problem or s.reporter.problem for s in fleet.values())

    async def connection(self, name):
        streamer = (await self.inventory.inventory.GetStreamer(GetStreamerRequest(name=name))).streamer
        return Connection.Name(streamer.status.connection).removeprefix("CONNECTION_").lower()

    def connection_is(self, name, wanted):
        async def holds():
            return await self.connection(name) == wanted

        return holds


@contextlib.asynccontextmanager
async def embedded(folder, *flags):
    async with running_up(folder, *flags) as server:
        yield ControlPlane(server, server, server)


@contextlib.asynccontextmanager
async def separate(folder, *flags):
    async with (
        Server(folder, "serve", "inventory", *flags) as inventory,
        Server(folder, "serve", "placement", *flags) as placement,
        Server(folder, "serve", "renderer", *flags) as renderer,
    ):
        yield ControlPlane(*await asyncio.gather(inventory.ready(), placement.ready(), renderer.ready()))

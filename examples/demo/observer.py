"""What an operator sees of the cluster."""

from collections.abc import Collection
from contextlib import suppress

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from headend.v1.inventory_pb2 import GetStreamerRequest, ListStreamersRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.layout_pb2 import Change, Role
from headend.v1.placement_pb2 import ListUnmetDemandsRequest, WatchAssignmentsRequest
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2 import GetConfigRequest, StreamConfig
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, StreamerStatus


class Observer:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self.inventory, self.placement = InventoryServiceStub(channel), PlacementServiceStub(channel)
        self.renderer, self.health = RendererServiceStub(channel), HealthStub(channel)
        self.roles: dict[str, dict[str, Role.ValueType]] = {}  # by stream, then streamer
        self.changes: list[Change] = []

    async def serving(self) -> bool:
        with suppress(grpc.aio.AioRpcError):
            return (await self.health.Check(HealthCheckRequest(), timeout=1)).status == HealthCheckResponse.SERVING
        return False

    async def run(self) -> None:
        async for response in self.placement.WatchAssignments(WatchAssignmentsRequest()):
            self.changes += response.changes
            for layout in response.layouts:
                self.roles[layout.stream] = {held.streamer: held.role for held in layout.assignments}

    def holder(self, stream: str, role: Role.ValueType) -> str:
        return next((name for name, held in self.roles.get(stream, {}).items() if held == role), "")

    async def status(self, name: str) -> StreamerStatus:
        return (await self.inventory.GetStreamer(GetStreamerRequest(name=name))).streamer.status

    async def is_online(self, name: str) -> bool:
        return (await self.status(name)).connection == CONNECTION_ONLINE

    async def online(self, count: int) -> bool:
        return (
            await self.inventory.ListStreamers(ListStreamersRequest(filter="connection=online"))
        ).total_size == count

    async def has_archive(self, name: str, stream: str) -> bool:
        return stream in (await self.status(name)).archives.names

    async def has_every_archive(self, name: str) -> bool:
        """Whether this machine has reported an archive of each stream that it records."""
        recorded = {stream.name for stream in (await self.configs([name]))[name] if stream.record}
        return recorded <= set((await self.status(name)).archives.names)

    async def configs(self, names: Collection[str]) -> dict[str, list[StreamConfig]]:
        return {name: list((await self.renderer.GetConfig(GetConfigRequest(streamer=name))).streams) for name in names}

    async def settled(self, names: Collection[str]) -> bool:
        """Whether every stream has its roles, and each of these machines has confirmed its config."""
        unmet = await self.placement.ListUnmetDemands(ListUnmetDemandsRequest())
        for name in names:
            config = await self.renderer.GetConfig(GetConfigRequest(streamer=name, min_revision=unmet.revision))
            if (await self.status(name)).config_version != config.version:
                return False
        # A demand that names a streamer is for an archive on it, and waits for that machine.
        return all(demand.streamer for demand in unmet.unmet_demands)

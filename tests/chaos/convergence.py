"""Tells whether the cluster has converged, once the faults have ended and the clients have paused."""

import contextlib

import grpc

from headend.v1.inventory_pb2 import ListStreamersRequest, ListStreamsRequest
from headend.v1.layout_pb2 import ROLE_DVR_BACKUP, ROLE_INGEST
from headend.v1.operations_pb2 import OPERATION_STATE_SUCCEEDED, GetOperationRequest
from headend.v1.placement_pb2 import ListAssignmentsRequest
from headend.v1.renderer_pb2 import GetConfigRequest
from headend.v1.streamer_pb2 import CONNECTION_ONLINE, STREAM_STATE_LIVE
from tests.chaos.clients import redirects
from tests.chaos.history import COUNTED, WRITES
from tests.chaos.observers import counted_roles, segments

_DEADLINE = 10
_STANDBY = "this placement is on standby"  # and has no other problem


class NotYetError(Exception):
    """Says what has not converged."""


def _need(holds, otherwise):
    if not holds:
        raise NotYetError(otherwise)


class Convergence:
    def __init__(self, cluster, clients, history):
        self._cluster, self._clients, self._history = cluster, clients, history
        self._succeeded = 0  # how many of the operations

    async def require(self, since):
        """Raise NotYetError unless all is as it should be, and every recorder has written after the time `since`."""
        _need(not self._clients.unanswered, f"no answer to {sorted(self._clients.unanswered)}")
        _need(await self._cluster.database.is_replicated(), "the replica does not follow")
        try:
            layout, revision = await self._layout(await self._healthy())
            await self._streamers(layout, revision, since)
            await self._operations()
        except grpc.aio.AioRpcError as error:
            raise NotYetError(f"{error.code().name}: {error.details()}") from None
        for console in self._cluster.of("console"):
            _need(await redirects(self._cluster, console.web_port), f"{console.name} redirects no viewer")

    async def _healthy(self):
        """Return the one placement that leads."""
        healths = {node: await node.health() or ("silent", "") for node in self._cluster.services}
        leaders = [node for node in self._cluster.of("placement") if healths[node][0] != "not_ready"]
        _need(len(leaders) == 1, f"{len(leaders)} placements lead")
        for node, (status, problems) in healths.items():
            standby = node.kind == "placement" and problems == _STANDBY
            _need(status == "ok" or standby, f"{node.name} is {status}: {problems}")
        return leaders[0]

    async def _layout(self, placement):
        wanted = self._clients.streams
        for node in self._cluster.of("inventory"):
            listed = await node.stub.ListStreams(ListStreamsRequest(page_size=1000), timeout=_DEADLINE)
            stored = {(stream.name, stream.title) for stream in listed.streams}
            if wrong := stored ^ {(stream.name, stream.title) for stream in wanted.values()}:
                self._history.violate(WRITES, f"{node.name} and the acknowledged writes differ in {sorted(wrong)}")
                return [], None
        request = ListAssignmentsRequest(min_revision=listed.revision, page_size=1000)
        assignments = (await placement.stub.ListAssignments(request, timeout=_DEADLINE)).assignments
        layout = [each for each in assignments if each.role in COUNTED]
        demands = [(name, ROLE_INGEST) for name in wanted]
        demands += [(name, ROLE_DVR_BACKUP) for name, stream in wanted.items() if stream.dvr.backups]
        placed = sorted((each.stream, each.role) for each in layout)
        _need(placed == sorted(demands), f"the layout has {placed}, and not {sorted(demands)}")
        return layout, listed.revision

    async def _streamers(self, layout, revision, since):
        if revision is None:
            return
        listed = await self._cluster.of("inventory")[0].stub.ListStreamers(ListStreamersRequest(), timeout=_DEADLINE)
        statuses = {streamer.name: streamer.status for streamer in listed.streamers}
        for agent in self._cluster.agents:
            name, status = agent.name, statuses[agent.name]
            roles = {(each.stream, each.role) for each in layout if each.streamer == name}
            _need(status.connection == CONNECTION_ONLINE, f"{name} is not online")
            versions = set()  # the two releases give one config different versions
            for node in self._cluster.of("renderer"):
                request = GetConfigRequest(streamer=name, min_revision=revision)
                config = await node.stub.GetConfig(request, timeout=_DEADLINE)
                _need(counted_roles(config) == roles, f"{node.name} does not give {name} its roles")
                versions.add(config.version)
            _need(status.config_version in versions, f"{name} has not applied its config")
            live = {entry.name for entry in status.streams.entries if entry.state == STREAM_STATE_LIVE}
            for stream in {stream for stream, _ in roles} & self._history.retentions.keys():
                _need(stream in live, f"{stream} is not live on {name}")
                _need(_written_since(agent, stream, since), f"{name} does not record {stream}")

    async def _operations(self):
        for name in self._history.operations[self._succeeded :]:
            for node in self._cluster.of("operations"):
                answer = await node.stub.GetOperation(GetOperationRequest(id=name), timeout=_DEADLINE)
                _need(answer.operation.state == OPERATION_STATE_SUCCEEDED, f"the operation {name} has not succeeded")
            self._succeeded += 1


def _written_since(agent, stream, since):
    with contextlib.suppress(FileNotFoundError):
        return any(file.stat().st_mtime > since for file in segments(agent, stream))
    return False

"""The clients, which write through the proxies for as long as the faults last.

Each writer has streams of its own and repeats a request, under one id, until it is acknowledged. So what the database
must hold is known exactly. Each edit sends the etag of the last, and is refused if that one was lost.
"""

import asyncio
import contextlib
import itertools
import json
import random
import time

import aiohttp
import grpc
from google.protobuf.json_format import ParseDict

from headend.rpc.channel import Target, open_channel
from headend.v1 import inventory_pb2 as api
from headend.v1.operations_pb2 import SubmitOperationRequest
from headend.v1.stream_pb2 import Stream
from tests.chaos.cluster import CLIENTS, STUBS
from tests.chaos.history import WRITES, Write

DAY = 86_400
_WRITERS, _STREAMS_EACH = 3, 2
_DEADLINE = 5
_CODES = grpc.StatusCode
_OUTAGES = (_CODES.UNAVAILABLE, _CODES.DEADLINE_EXCEEDED, _CODES.CANCELLED)


class Clients:
    def __init__(self, cluster, history, seed):
        self._cluster, self._history, self._seed = cluster, history, seed
        self._stubs, self._consoles, self._channels = {}, [], []
        self._allowed = asyncio.Event()
        self.streams = {}  # as they were last acknowledged
        self.unanswered = set()

    async def connect(self):
        for node in self._cluster.of("inventory", "operations"):
            self._channels.append(channel := open_channel(Target(await self._cluster.address(CLIENTS, node))))
            self._stubs.setdefault(node.kind, []).append(STUBS[node.kind](channel))
        for node in self._cluster.of("console"):
            self._consoles.append(await self._cluster.network.link(CLIENTS, node.name, node.web_port))

    async def close(self):
        await asyncio.gather(*(channel.close() for channel in self._channels))

    def pause(self):
        """Begin no more requests. Those under way are still repeated."""
        self._allowed.clear()

    def resume(self):
        self._allowed.set()

    async def declare_fleet(self):
        """Declare the streamers, and cameras that no client touches again."""
        rng, limits = random.Random(self._seed), {"cpu_percent": 100, "dvr_percent": 100}
        streamers = [
            {"name": agent.name, "private_url": agent.private_url, "limits": limits} for agent in self._cluster.agents
        ]
        request = ParseDict({"streamers": streamers, "request_id": "fleet"}, api.ApplyRequest())
        await self._until_answered(rng, "inventory", "fleet", lambda stub: stub.Apply(iter([request]), timeout=60))
        short = self._cluster.timing.retention
        for number, (retention, backups) in enumerate([(short, 0), (short, 1), (DAY, 0)], 1):
            await self._create(rng, self._recorded(f"camera-{number}", retention, backups))

    async def run(self):
        await asyncio.gather(*map(self._write, range(_WRITERS)), self._submit(), self._play())

    def _recorded(self, name, retention, backups=0):
        self._history.retentions[name] = retention
        dvr = {"retention": {"seconds": retention}, "backups": backups}
        return Stream(name=name, title="new", sources=[self._cluster.camera_url], dvr=dvr)

    async def _write(self, writer):
        """The first writer's streams record. The others' wait for a push, which costs nothing."""
        rng, prefix = random.Random(f"{self._seed} {writer}"), f"writer-{writer}-"
        for step in itertools.count():
            await asyncio.sleep(rng.uniform(0.2, 1.8))
            await self._allowed.wait()
            own = [stream for name, stream in self.streams.items() if name.startswith(prefix)]
            name = f"{prefix}{step}"
            if len(own) < _STREAMS_EACH:
                pushed = Stream(name=name, title="new", sources=["publish://"])
                await self._create(rng, pushed if writer else self._recorded(name, DAY))
            elif rng.random() < 0.1:
                request = api.DeleteStreamRequest(name=own[0].name, etag=own[0].etag, request_id=name)
                await self._store(rng, "DeleteStream", request, request.name, None)
            else:
                old = rng.choice(own)
                stream = Stream(name=old.name, etag=old.etag, title=f"edit {step}")
                request = api.UpdateStreamRequest(stream=stream, update_mask={"paths": ["title"]}, request_id=name)
                await self._store(rng, "UpdateStream", request, stream.name, stream.title)

    async def _create(self, rng, stream):
        request = api.CreateStreamRequest(stream=stream, request_id=stream.name)
        await self._store(rng, "CreateStream", request, stream.name, stream.title)

    async def _store(self, rng, method, request, name, title):
        sent = time.time()
        answer = await self._until_answered(
            rng, "inventory", request.request_id, lambda stub: getattr(stub, method)(request, timeout=_DEADLINE)
        )
        if answer is None or title is None:
            self.streams.pop(name, None)
        else:
            self.streams[name] = answer.stream
        if answer is not None:
            self._history.writes.append(Write(name, title, answer.revision, sent))

    async def _submit(self):
        rng = random.Random(f"{self._seed} operations")
        for step in itertools.count():
            await asyncio.sleep(rng.uniform(1, 5))
            await self._allowed.wait()
            name = f"container-{step}"
            data = json.dumps({"storageAccountName": "local", "containerName": name, "operationContext": {}})
            request = SubmitOperationRequest(id=name, event_type="request.blob.container.create", data_json=data)
            if await self._until_answered(
                rng, "operations", name, lambda stub, request=request: stub.SubmitOperation(request, timeout=_DEADLINE)
            ):
                self._history.operations.append(name)

    async def _until_answered(self, rng, kind, request_id, call):
        """Return the answer, or None after a refusal, which no request here deserves."""
        self.unanswered.add(request_id)
        try:
            while True:
                try:
                    return await call(rng.choice(self._stubs[kind]))
                except grpc.aio.AioRpcError as error:
                    if error.code() not in _OUTAGES:
                        self._history.violate(WRITES, f"{request_id} got {error.code().name}: {error.details()}")
                        return None
                self._history.counts["requests repeated"] += 1
                await asyncio.sleep(0.5)
        finally:
            self.unanswered.remove(request_id)

    async def _play(self):
        for port in itertools.cycle(self._consoles):
            await asyncio.sleep(2)
            self._history.counts["viewers redirected"] += await redirects(self._cluster, port)


async def redirects(cluster, port):
    """Whether the console at this port sends a viewer to a streamer."""
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        url, host = f"http://127.0.0.1:{port}/play/camera-1", {"Host": "127.0.0.1"}
        async with cluster.web.get(url, headers=host, allow_redirects=False) as response:
            return "Location" in response.headers
    return False

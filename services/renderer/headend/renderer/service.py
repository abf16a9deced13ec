"""`headend.v1.RendererService`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from itertools import count

import grpc

from headend.eventlog.log import EventLog
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.renderer import locating, responses
from headend.renderer.entries import Surroundings
from headend.renderer.facts import Layout
from headend.renderer.feed import Feed
from headend.renderer.fleet import Fleet
from headend.rpc import paging
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.progress import Progress
from headend.rpc.refusal import RefusalError, invalid, not_found, unavailable
from headend.rpc.service import Health
from headend.v1.renderer_pb2 import (
    GetConfigRequest,
    GetConfigResponse,
    LocateArchiveRequest,
    LocateStreamRequest,
    LocateStreamResponse,
    WatchConfigRequest,
)
from headend.v1.stream_pb2 import Stream

DEFAULT_PAGE_SIZE = 1_000
MAX_PAGE_SIZE = 10_000


class Renderer:
    name = "headend.v1.RendererService"

    def __init__(self, events: EventLog, *, archive_grace: timedelta = timedelta(days=1)) -> None:
        self._events = events
        self._feed = Feed(events)
        self._fleet = Fleet(archive_grace)
        self._progress = Progress("the renderer has not yet read the settings and a layout of the same cluster")
        self._watches: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._turns = count()

    def register(self, server: grpc.aio.Server) -> None:
        # Not the generated registration, because the responses are already serialized.
        handlers: dict[str, grpc.RpcMethodHandler[object, object]] = {
            "WatchConfig": grpc.unary_stream_rpc_method_handler(self._watch_config, WatchConfigRequest.FromString),
            "GetConfig": grpc.unary_unary_rpc_method_handler(self._get_config, GetConfigRequest.FromString),
            "LocateStream": grpc.unary_unary_rpc_method_handler(self._locate_stream, LocateStreamRequest.FromString),
            "LocateArchive": grpc.unary_unary_rpc_method_handler(self._locate_archive, LocateArchiveRequest.FromString),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(self.name, handlers)])

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._feed.run())
                tasks.create_task(self._render())
        except ExceptionGroup as group:
            error: Exception = group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from None

    def health(self) -> Health:
        if self._events.refusal:
            return Health(ready=not self._progress.why_not, problems=(self._events.refusal,))
        if self._progress.why_not:
            return Health(ready=False, problems=(self._progress.why_not,))
        if self._feed.lost or not self._events.reachable:
            return Health(
                ready=True, problems=(f"cannot follow the event log: serving revision {self._fleet.revision}",)
            )
        return Health(ready=True)

    async def _render(self) -> None:
        fleet = self._fleet
        while True:
            cluster_id = fleet.cluster_id
            for _ in fleet.apply(await self._feed.step_after(cluster_id, fleet.revision)):
                await asyncio.sleep(0)
            if fleet.keyless:
                self._progress.suspend("the renderer cannot read the record of the cluster")
                continue
            self._progress.advance(fleet.revision)
            for streamer in fleet.changed if fleet.cluster_id == cluster_id else self._watches:
                for woken in self._watches.get(streamer, ()):
                    woken.set()

    async def _watch_config(self, request: WatchConfigRequest, _context: object) -> AsyncIterator[bytes]:
        streamer, version = _checked("streamer", request.streamer, valid_streamer_name), request.version
        await self._progress.reach(request.min_revision)
        fleet, woken, cluster_id = self._fleet, asyncio.Event(), ""
        self._watches[streamer].add(woken)
        try:
            while True:
                woken.clear()
                config = fleet.config(streamer)
                if config.version != version or fleet.cluster_id != cluster_id:
                    update, version, cluster_id = config.since(version), config.version, fleet.cluster_id
                    # gRPC's flow control holds a slow client here, with one update and no queue.
                    for chunk in responses.chunks(update, cluster_id, fleet.revision, CHUNK_BYTES):
                        yield chunk
                    del update, chunk  # they may be large, and the wait long
                await woken.wait()
        finally:
            self._watches[streamer].discard(woken)
            if not self._watches[streamer]:
                del self._watches[streamer]

    async def _get_config(self, request: GetConfigRequest, _context: object) -> bytes:
        streamer = _checked("streamer", request.streamer, valid_streamer_name)
        size = paging.page_size(request.page_size, DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        after = paging.key_after(request.page_token, streamer)
        await self._progress.reach(request.min_revision)
        if not self._fleet.knows(streamer):
            raise not_found("streamer", streamer)
        config = self._fleet.config(streamer)
        streams, last = responses.page(config, after, size, CHUNK_BYTES)
        rest = GetConfigResponse(
            version=config.version,
            revision=self._fleet.revision,
            next_page_token=last and paging.page_token(last, streamer),
            cluster_id=self._fleet.cluster_id,
        )
        return streams + rest.SerializeToString()

    async def _locate_stream(self, request: LocateStreamRequest, _context: object) -> bytes:
        return (await self.locate(request)).SerializeToString()

    async def locate(self, request: LocateStreamRequest) -> LocateStreamResponse:
        stream, layout, around = await self._stream(request.name, request.min_revision)
        if not request.publish:
            location = locating.locate_viewer(stream, layout, around, next(self._turns))
        elif locating.is_pushed(stream):
            location = locating.locate_encoder(stream, layout, around)
        else:
            message = f"the stream {stream.name!r} cannot be pushed to: add publish:// to its sources"
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, message)
        if location is None:
            why = "is disabled" if stream.disabled else "runs on no streamer that is online"
            raise unavailable(f"the stream {stream.name!r} {why}")
        return location

    async def _locate_archive(self, request: LocateArchiveRequest, _context: object) -> bytes:
        return locating.locate_archive(*await self._stream(request.name, request.min_revision)).SerializeToString()

    async def _stream(self, name: str, min_revision: int) -> tuple[Stream, Layout, Surroundings]:
        _checked("name", name, valid_stream_name)
        await self._progress.reach(min_revision)
        found = self._fleet.stream(name)
        if found is None:
            raise not_found("stream", name)
        return found


def _checked(field: str, name: str, valid: Callable[[str], str]) -> str:
    try:
        return valid(name)
    except ValueError as error:
        raise invalid(field, str(error)) from None

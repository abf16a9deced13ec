"""InventoryService: turns each RPC into one read or one write."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from sqlalchemy import Connection

from headend.events.topics import STREAMER_PREFIX
from headend.inventory import catalog
from headend.inventory.apply import Apply
from headend.inventory.relay import Relay
from headend.inventory.reports import Reports
from headend.inventory.restores import end_hold
from headend.inventory.shelf import timestamp
from headend.inventory.store import Retry, Store, Write
from headend.inventory.streamers import STREAMERS
from headend.inventory.streams import STREAMS
from headend.inventory.tables import CLUSTER
from headend.rpc.refusal import RefusalError, unavailable
from headend.rpc.service import Health
from headend.sql.database import DatabaseDownError
from headend.v1 import inventory_pb2 as api
from headend.v1.inventory_pb2_grpc import InventoryServiceServicer

EVERY_STREAMER = "-"

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class InventoryServicer(InventoryServiceServicer):
    def __init__(self, store: Store, reports: Reports, relay: Relay, health: Callable[[], Health]) -> None:
        self._health = health
        self.why_not = "inventory is opening its database"  # empty once it can answer
        self._store = store
        self._reports = reports
        self._relay = relay

    async def GetCluster(self, request: api.GetClusterRequest, context: Any) -> api.GetClusterResponse:
        cluster = await self._read(lambda sql: sql.execute(CLUSTER.select()).one())
        return api.GetClusterResponse(
            cluster_id=cluster.cluster_id,
            revision=cluster.revision,
            braking=self._reports.liveness.braking,
            restore_time=cluster.restore_time and timestamp(cluster.restore_time),
            problems=self._health().problems,
        )

    async def GetStream(self, request: api.GetStreamRequest, context: Any) -> api.GetStreamResponse:
        return api.GetStreamResponse(stream=await self._read(lambda sql: catalog.get(sql, STREAMS, request.name)))

    async def ListStreams(self, request: api.ListStreamsRequest, context: Any) -> api.ListStreamsResponse:
        page = await self._read(lambda sql: catalog.page(sql, STREAMS, request))
        return api.ListStreamsResponse(
            streams=page.entities,
            next_page_token=page.next_page_token,
            total_size=page.total_size,
            revision=page.revision,
        )

    async def CreateStream(self, request: api.CreateStreamRequest, context: Any) -> api.CreateStreamResponse:
        def work(write: Write) -> api.CreateStreamResponse:
            stream = catalog.create(write, STREAMS, request.stream)
            return api.CreateStreamResponse(stream=stream, revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.CreateStreamResponse, work)

    async def UpdateStream(self, request: api.UpdateStreamRequest, context: Any) -> api.UpdateStreamResponse:
        def work(write: Write) -> api.UpdateStreamResponse:
            stream = catalog.update(write, STREAMS, request.stream, request.update_mask.paths)
            return api.UpdateStreamResponse(stream=stream, revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.UpdateStreamResponse, work)

    async def DeleteStream(self, request: api.DeleteStreamRequest, context: Any) -> api.DeleteStreamResponse:
        def work(write: Write) -> api.DeleteStreamResponse:
            catalog.delete(write, STREAMS, request.name, request.etag)
            return api.DeleteStreamResponse(revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.DeleteStreamResponse, work)

    async def GetStreamer(self, request: api.GetStreamerRequest, context: Any) -> api.GetStreamerResponse:
        return api.GetStreamerResponse(streamer=await self._read(lambda sql: catalog.get(sql, STREAMERS, request.name)))

    async def ListStreamers(self, request: api.ListStreamersRequest, context: Any) -> api.ListStreamersResponse:
        page = await self._read(lambda sql: catalog.page(sql, STREAMERS, request))
        return api.ListStreamersResponse(
            streamers=page.entities,
            next_page_token=page.next_page_token,
            total_size=page.total_size,
            revision=page.revision,
        )

    async def CreateStreamer(self, request: api.CreateStreamerRequest, context: Any) -> api.CreateStreamerResponse:
        def work(write: Write) -> api.CreateStreamerResponse:
            streamer = catalog.create(write, STREAMERS, request.streamer)
            return api.CreateStreamerResponse(streamer=streamer, revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.CreateStreamerResponse, work)

    async def UpdateStreamer(self, request: api.UpdateStreamerRequest, context: Any) -> api.UpdateStreamerResponse:
        def work(write: Write) -> api.UpdateStreamerResponse:
            streamer = catalog.update(write, STREAMERS, request.streamer, request.update_mask.paths)
            return api.UpdateStreamerResponse(streamer=streamer, revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.UpdateStreamerResponse, work)

    async def DeleteStreamer(self, request: api.DeleteStreamerRequest, context: Any) -> api.DeleteStreamerResponse:
        def work(write: Write) -> api.DeleteStreamerResponse:
            catalog.delete(write, STREAMERS, request.name, request.etag)
            return api.DeleteStreamerResponse(revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.DeleteStreamerResponse, work)

    async def ApproveCleanup(self, request: api.ApproveCleanupRequest, context: Any) -> api.ApproveCleanupResponse:
        def work(write: Write) -> api.ApproveCleanupResponse:
            if request.name == EVERY_STREAMER:
                STREAMERS.approve_cleanup(write, write.sql.execute(STREAMERS.table.select()).all())
                end_hold(write)
            else:
                STREAMERS.approve_cleanup(write, [catalog.existing(write.sql, STREAMERS, request.name, "name")])
            return api.ApproveCleanupResponse(revision=write.settled_revision)

        return await self._write(None, api.ApproveCleanupResponse, work)

    async def Apply(self, request_iterator: AsyncIterator[api.ApplyRequest], context: Any) -> api.ApplyResponse:
        apply = Apply()
        async for part in request_iterator:
            await asyncio.to_thread(apply.add, part)
        # A call that was cut short ends the loop just as a finished one does, and its cancellation follows a moment
        # later. Sending the headers is a round trip through gRPC that fails on such a call.
        await context.send_initial_metadata(())
        return await self._write(await asyncio.to_thread(apply.retry), api.ApplyResponse, apply.store)

    async def ReportStatus(self, request: api.ReportStatusRequest, context: Any) -> api.ReportStatusResponse:
        self._check_open()
        return await self._reports.take(request)

    def _check_open(self) -> None:
        if self.why_not:
            raise unavailable(self.why_not)

    async def _read(self, work: Callable[[Connection], T]) -> T:
        self._check_open()
        try:
            return await self._store.database.read(work)
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None

    async def _write(self, retry: Retry | None, kind: type[M], work: Callable[[Write], M]) -> M:
        self._check_open()
        if self._relay.foreign:
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, self._relay.foreign)
        edited: list[str] = []

        def noting_edits(write: Write) -> M:
            response = work(write)
            edited.extend(key[len(STREAMER_PREFIX) :] for key in write.records if key.startswith(STREAMER_PREFIX))
            return response

        try:
            return await self._store.write_once(retry, kind, noting_edits)
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None
        finally:
            self._reports.forget(edited)

"""InventoryService: turns each RPC into one read or one write."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from sqlalchemy import Connection

from headend.access.callers import CURRENT_CALLER
from headend.access.keyring import TOKEN_ROLE_FROM_PROTO, token_of
from headend.audit.calls import sender_role
from headend.events.topics import STREAM_PREFIX, STREAMER_PREFIX, TOKEN_PREFIX
from headend.inventory.api import catalog, holds, rotation
from headend.inventory.api.apply import OpenApplies
from headend.inventory.api.edits import list_edits, list_writes
from headend.inventory.api.renaming import rename_stream
from headend.inventory.api.totals import Totals
from headend.inventory.api.undo import preview_undo, undo
from headend.inventory.audit import intake
from headend.inventory.audit.listing import list_records
from headend.inventory.audit.origins import explain_changes
from headend.inventory.audit.writes import audit_write
from headend.inventory.auth import tokens
from headend.inventory.auth.joining import join
from headend.inventory.auth.operator_limits import check_limits
from headend.inventory.auth.token_feed import DatabaseTokenFeed
from headend.inventory.heartbeats.answer_window import AnswerWindow
from headend.inventory.heartbeats.reports import Reports
from headend.inventory.outbox.backlog import Backlog
from headend.inventory.outbox.relay import Relay
from headend.inventory.storage import earlier_retentions
from headend.inventory.storage.edge_limit import check_edges
from headend.inventory.storage.repository import timestamp
from headend.inventory.storage.restores import end_deletion_hold
from headend.inventory.storage.store import Retry, Store, Write
from headend.inventory.storage.streamers import STREAMERS
from headend.inventory.storage.streams import STREAMS
from headend.inventory.storage.tables import CLUSTER
from headend.rpc.refusal import RefusalError, exhausted, unavailable
from headend.rpc.tokens import digest, new_token
from headend.serving.parts import next_part
from headend.serving.service import Health
from headend.sql.errors import DatabaseDownError
from headend.v1 import audit_pb2, edits_pb2, keys_pb2
from headend.v1 import inventory_pb2 as api
from headend.v1.inventory_pb2_grpc import InventoryServiceServicer

EVERY_STREAMER = "-"
_IF_LATE = "no part of the apply came for {seconds} s, and nothing was stored"
# A full outbox still takes these: they are few, and protect footage or shut out a leaked token.
_NEVER_PUT_OFF = (api.CreateHoldResponse, api.RevokeTokenResponse)

T = TypeVar("T")
M = TypeVar("M", bound=Message)


class InventoryServicer(InventoryServiceServicer):
    """Implements the RPCs. The server's interceptor has checked the caller's access before any of them runs."""

    def __init__(
        self,
        store: Store,
        reports: Reports,
        relay: Relay,
        backlog: Backlog,
        token_feed: DatabaseTokenFeed,
        health: Callable[[], Health],
        grace_seconds: float,
    ) -> None:
        self._grace_seconds = grace_seconds
        self._health = health
        self.why_not = "inventory is opening its database"  # empty once it can answer
        self.report_calls = 0  # that are open
        self._store = store
        self._reports = reports
        self._relay = relay
        self._backlog = backlog
        self._token_feed = token_feed
        self._answers = AnswerWindow()
        self._applies = OpenApplies()
        self._totals = Totals()
        # Callers' writes queue here and not at the database, where streamers' reports would wait behind them all.
        self._writing = asyncio.Semaphore(2)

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
        row = await self._read(lambda sql: catalog.existing(sql, STREAMS, request.name, "name"))
        pending = earlier_retentions.pending(row, self._grace_seconds)
        return api.GetStreamResponse(stream=STREAMS.view(row), pending_retention=pending)

    async def ListStreams(self, request: api.ListStreamsRequest, context: Any) -> api.ListStreamsResponse:
        caller = CURRENT_CALLER.get()
        page = await self._read(lambda sql: catalog.page(sql, STREAMS, request, caller, self._totals))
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

    async def RenameStream(
        self, request: edits_pb2.RenameStreamRequest, context: Any
    ) -> edits_pb2.RenameStreamResponse:
        retry = Retry.of(request.request_id, request)
        return await self._write(retry, edits_pb2.RenameStreamResponse, lambda write: rename_stream(write, request))

    async def RotateStreamKeys(
        self, request: keys_pb2.RotateStreamKeysRequest, context: Any
    ) -> keys_pb2.RotateStreamKeysResponse:
        retry, kind = Retry.of(request.request_id, request), keys_pb2.RotateStreamKeysResponse
        return await self._write(retry, kind, lambda write: rotation.rotate_stream_keys(write, request))

    async def RotateLinkKey(
        self, request: keys_pb2.RotateLinkKeyRequest, context: Any
    ) -> keys_pb2.RotateLinkKeyResponse:
        retry, kind = Retry.of(request.request_id, request), keys_pb2.RotateLinkKeyResponse
        return await self._write(retry, kind, lambda write: rotation.rotate_link_key(write, request))

    async def ListWrites(self, request: edits_pb2.ListWritesRequest, context: Any) -> edits_pb2.ListWritesResponse:
        return await self._read(lambda sql: list_writes(sql, request))

    async def ListEdits(self, request: edits_pb2.ListEditsRequest, context: Any) -> edits_pb2.ListEditsResponse:
        return await self._read(lambda sql: list_edits(sql, request))

    async def PreviewUndo(
        self, request: edits_pb2.PreviewUndoRequest, context: Any
    ) -> AsyncIterator[edits_pb2.PreviewUndoResponse]:
        for part in await self._read(lambda sql: preview_undo(sql, request.revision)):
            yield part

    async def Undo(self, request: edits_pb2.UndoRequest, context: Any) -> edits_pb2.UndoResponse:
        retry = Retry.of(request.request_id, request)
        return await self._write(retry, edits_pb2.UndoResponse, lambda write: undo(write, request))

    async def ListAuditRecords(
        self, request: audit_pb2.ListAuditRecordsRequest, context: Any
    ) -> audit_pb2.ListAuditRecordsResponse:
        return await self._read(lambda sql: list_records(sql, request))

    async def AppendAuditRecords(
        self, request: audit_pb2.AppendAuditRecordsRequest, context: Any
    ) -> audit_pb2.AppendAuditRecordsResponse:
        self._check_open()
        records = intake.received(request, CURRENT_CALLER.get(), self._store.clock())
        try:
            await self._store.database.write(lambda sql: intake.store_received(sql, records))
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None
        return audit_pb2.AppendAuditRecordsResponse()

    async def ExplainChanges(
        self, request: audit_pb2.ExplainChangesRequest, context: Any
    ) -> audit_pb2.ExplainChangesResponse:
        return await self._read(lambda sql: explain_changes(sql, request))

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
            paths = set(request.update_mask.paths)
            if request.streamer.approved and (not paths or paths & {"approved", "*"}):
                tokens.approve(
                    write, catalog.existing(write.sql, STREAMERS, request.streamer.name, "streamer.name").name
                )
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
                end_deletion_hold(write)
            else:
                STREAMERS.approve_cleanup(write, [catalog.existing(write.sql, STREAMERS, request.name, "name")])
            return api.ApproveCleanupResponse(revision=write.settled_revision)

        return await self._write(None, api.ApproveCleanupResponse, work)

    async def ApproveRetention(
        self, request: api.ApproveRetentionRequest, context: Any
    ) -> api.ApproveRetentionResponse:
        def work(write: Write) -> api.ApproveRetentionResponse:
            row = catalog.existing(write.sql, STREAMS, request.name, "name", request.etag)
            if was_pending := earlier_retentions.pending(row, self._grace_seconds) is not None:
                STREAMS.end_retention_grace(write, math.inf, [row])
            return api.ApproveRetentionResponse(revision=write.settled_revision, was_pending=was_pending)

        return await self._write(None, api.ApproveRetentionResponse, work)

    async def CreateHold(self, request: api.CreateHoldRequest, context: Any) -> api.CreateHoldResponse:
        def work(write: Write) -> api.CreateHoldResponse:
            return api.CreateHoldResponse(hold=holds.create(write, request.hold), revision=write.settled_revision)

        return await self._write(Retry.of(request.request_id, request), api.CreateHoldResponse, work)

    async def ListHolds(self, request: api.ListHoldsRequest, context: Any) -> api.ListHoldsResponse:
        return await self._read(lambda sql: holds.page(sql, request))

    async def ReleaseHold(self, request: api.ReleaseHoldRequest, context: Any) -> api.ReleaseHoldResponse:
        def work(write: Write) -> api.ReleaseHoldResponse:
            return api.ReleaseHoldResponse(hold=holds.release(write, request.id), revision=write.settled_revision)

        return await self._write(None, api.ReleaseHoldResponse, work)

    async def Apply(self, request_iterator: AsyncIterator[api.ApplyRequest], context: Any) -> api.ApplyResponse:
        with self._applies.begin() as apply:
            while (part := await next_part(request_iterator, _IF_LATE)) is not None:
                self._applies.reserve(apply, part)
                await asyncio.to_thread(apply.add, part)
                del part
            # A call that was cut short ends the loop just as a finished one does, and its cancellation follows a moment
            # later. Sending the headers is a round trip through gRPC that fails on such a call.
            await context.send_initial_metadata(())
            return await self._write(apply.retry(), api.ApplyResponse, apply.store)

    async def ReportStatus(self, request: api.ReportStatusRequest, context: Any) -> api.ReportStatusResponse:
        self._check_open()
        return await self._reports.take(request)

    async def KeepReporting(  # type: ignore[override]  # gRPC also takes a handler that writes its answers
        self, request_iterator: AsyncIterator[api.ReportStatusRequest], context: Any
    ) -> None:
        self._check_open()
        self.report_calls += 1
        try:
            async for report in request_iterator:
                answer = await self._reports.take(report)
                del report  # a large one must not be held until the next comes
                await self._answers.send(context.write, answer)
        finally:
            self.report_calls -= 1

    async def CreateToken(self, request: api.CreateTokenRequest, context: Any) -> api.CreateTokenResponse:
        wanted = tokens.wanted(request.token, self._store.clock())
        secret = new_token(TOKEN_ROLE_FROM_PROTO[wanted.role])

        def work(write: Write) -> api.CreateTokenResponse:
            token = tokens.add(write, wanted, digest(secret))
            return api.CreateTokenResponse(token=token, secret=secret, revision=write.settled_revision)

        return await self._write(None, api.CreateTokenResponse, work)  # a request id would have the answer stored

    async def ListTokens(self, request: api.ListTokensRequest, context: Any) -> api.ListTokensResponse:
        return await self._read(lambda sql: tokens.page(sql, request))

    async def RevokeToken(self, request: api.RevokeTokenRequest, context: Any) -> api.RevokeTokenResponse:
        def work(write: Write) -> api.RevokeTokenResponse:
            tokens.revoke(write, request.id)
            return api.RevokeTokenResponse(revision=write.settled_revision)

        return await self._write(None, api.RevokeTokenResponse, work)

    async def Join(self, request: api.JoinRequest, context: Any) -> api.JoinResponse:
        caller = self._token_feed.keyring.caller_of(context)

        def work(write: Write) -> api.JoinResponse:
            return api.JoinResponse(token=join(write, request, caller.token_id), revision=write.settled_revision)

        return await self._write(None, api.JoinResponse, work)

    async def GetCaller(self, request: api.GetCallerRequest, context: Any) -> api.GetCallerResponse:
        keyring = self._token_feed.keyring
        return api.GetCallerResponse(token=token_of(keyring.caller_of(context)), tokens_required=keyring.required)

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
        """Run a caller's write, then refresh what this process caches of the streamers and tokens that it changed."""
        self._check_open()
        if self._relay.cluster_mismatch:
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, self._relay.cluster_mismatch)
        edited: list[str] = []
        tokens_changed = False
        role = sender_role()

        def noting_edits(write: Write) -> M:
            nonlocal tokens_changed
            if self._backlog.full and kind not in _NEVER_PUT_OFF:
                raise exhausted(self._backlog.full)
            response = work(write)
            check_limits(write, role)
            keys = [key for key in write.records if not key.startswith(STREAM_PREFIX)]
            tokens_changed = any(key.startswith(TOKEN_PREFIX) for key in keys)
            edited.extend(key[len(STREAMER_PREFIX) :] for key in keys if key.startswith(STREAMER_PREFIX))
            if edited:
                check_edges(write.sql)
            audit_write(write, response)
            return response

        try:
            async with self._writing:
                return await self._store.write_once(retry, kind, noting_edits)
        except DatabaseDownError as error:
            raise unavailable(str(error)) from None
        finally:
            self._reports.forget(edited)
            if tokens_changed:
                await self._token_feed.refresh()

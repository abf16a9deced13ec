"""Serves `headend.v1.RendererService` from the configs that it renders as the topics change."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

import grpc

from headend.access.callers import CURRENT_CALLER
from headend.access.keyring import Keyring
from headend.audit.calls import call_record
from headend.audit.sender import AuditSender
from headend.encryption.key_file import NO_KEY_FILE, KeyFile
from headend.eventlog.log import EventLog
from headend.events.lag import lags
from headend.events.topics import ASSIGNMENTS, CLUSTER_CHANGES
from headend.model import bounds
from headend.model.names import valid_stream_name, valid_streamer_name
from headend.renderer import links, locating, responses
from headend.renderer.archive_list import archive_chunks
from headend.renderer.archive_moves import archive_move
from headend.renderer.auditing import record_archive_key, record_link, record_swap
from headend.renderer.clients import Clients
from headend.renderer.config import Config
from headend.renderer.entries import RenderContext
from headend.renderer.fleet import Fleet
from headend.renderer.holds import add_held_copies
from headend.renderer.inputs import Layout
from headend.renderer.pairing import Step
from headend.renderer.source_tests import create_source_test, open_ticket
from headend.renderer.step_reader import StepReader
from headend.renderer.watches import Watches, record_delivery
from headend.rpc.channel import CHUNK_BYTES
from headend.rpc.refusal import RefusalError, checked, exhausted, not_found, unavailable
from headend.serving import paging
from headend.serving.progress import Progress
from headend.serving.service import READING_TOKENS, Health
from headend.tasks.retries import repeat
from headend.tasks.supervision import race
from headend.telemetry.metrics import Gauge, Reading
from headend.telemetry.spans import next_trace_context, span
from headend.telemetry.trace_context import TRACEPARENT
from headend.v1.clients_pb2 import ListChannelsRequest, ListChannelsResponse, LocateClientRequest, LocateClientResponse
from headend.v1.renderer_pb2 import (
    CreateLinkRequest,
    CreateLinkResponse,
    CreateSourceTestRequest,
    GetConfigRequest,
    GetConfigResponse,
    GetLinkKeyRequest,
    ListArchiveMovesRequest,
    ListArchiveMovesResponse,
    ListArchivesRequest,
    ListStaleConfigsRequest,
    ListStaleConfigsResponse,
    LocateArchiveRequest,
    LocateArchiveResponse,
    LocateStreamRequest,
    LocateStreamResponse,
    OpenSourceTestRequest,
    WatchConfigRequest,
)
from headend.v1.stream_pb2 import Stream
from headend.wire.unreadable import unreadable_text

DEFAULT_PAGE_SIZE = 1_000
MAX_PAGE_SIZE = 10_000
_EXPIRE_SECONDS = 1.0
_MOVES_PER_PAGE = 100
_CRASHED = "the renderer is starting again after a fault"


class Renderer:
    """Runs the renderer: it applies each step, wakes the watches whose config changed, and answers the calls."""

    name = "headend.v1.RendererService"

    def __init__(
        self,
        events: EventLog,
        *,
        archive_grace: timedelta = timedelta(days=1),
        web_url: str = "",
        tokens_loaded: Callable[[], bool] = lambda: True,
        keyring: Keyring | None = None,
        key_file: KeyFile = NO_KEY_FILE,
        audit: AuditSender | None = None,
        chunk_bytes: int = CHUNK_BYTES,
        fleet_type: type[Fleet] = Fleet,
        progress_type: type[Progress] = Progress,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._clock = clock
        self._web_url = web_url
        self._audit = audit or AuditSender()
        self._started = clock()
        self._change_times: dict[str, float] = {}  # of each streamer's config
        self._tokens_loaded = tokens_loaded
        self._chunk_bytes = chunk_bytes
        self._events = events
        self._key_file = key_file
        self._reader = StepReader(events, key_file)
        self._new_fleet = partial(fleet_type, archive_grace)
        self._fleet = self._new_fleet()
        self._keyring = keyring or Keyring()
        self._progress = progress_type("the renderer has not yet read the settings and a layout of the same cluster")
        self._watches = Watches()
        self._clients = Clients(self._fleet, self._keyring, clock)
        self._rendering = asyncio.Lock()

    def register(self, server: grpc.aio.Server) -> None:
        # Not the generated registration, because the responses are already serialized.
        handlers: dict[str, grpc.RpcMethodHandler[object, object]] = {
            "WatchConfig": grpc.unary_stream_rpc_method_handler(self.watch_config, WatchConfigRequest.FromString),
            "GetConfig": grpc.unary_unary_rpc_method_handler(self._get_config, GetConfigRequest.FromString),
            "ListStaleConfigs": grpc.unary_unary_rpc_method_handler(
                self._list_stale_configs, ListStaleConfigsRequest.FromString
            ),
            "LocateStream": grpc.unary_unary_rpc_method_handler(self._locate_stream, LocateStreamRequest.FromString),
            "LocateClient": grpc.unary_unary_rpc_method_handler(self._locate_client, LocateClientRequest.FromString),
            "ListChannels": grpc.unary_unary_rpc_method_handler(self._list_channels, ListChannelsRequest.FromString),
            "LocateArchive": grpc.unary_unary_rpc_method_handler(self._locate_archive, LocateArchiveRequest.FromString),
            "ListArchives": grpc.unary_stream_rpc_method_handler(self._list_archives, ListArchivesRequest.FromString),
            "ListArchiveMoves": grpc.unary_unary_rpc_method_handler(
                self._list_archive_moves, ListArchiveMovesRequest.FromString
            ),
            "CreateLink": grpc.unary_unary_rpc_method_handler(self._create_link, CreateLinkRequest.FromString),
            "CreateSourceTest": grpc.unary_unary_rpc_method_handler(
                self._create_source_test, CreateSourceTestRequest.FromString
            ),
            "OpenSourceTest": grpc.unary_unary_rpc_method_handler(
                self._open_source_test, OpenSourceTestRequest.FromString
            ),
            "GetLinkKey": grpc.unary_unary_rpc_method_handler(self._get_link_key, GetLinkKeyRequest.FromString),
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(self.name, handlers)])

    async def run(self) -> None:
        """Render until cancelled. After an error it may be run again, and then starts from the log."""
        try:
            await race(self._reader.run(), self._render(), repeat(self._expire_holds, pause=_EXPIRE_SECONDS))
        except Exception:
            self._forget_everything()
            raise

    def _forget_everything(self) -> None:
        """Drop the configs and end the watches, because a step may be half applied. Streamers keep what they have."""
        self._progress.suspend(_CRASHED)
        self._reader, self._fleet = StepReader(self._events, self._key_file), self._new_fleet()
        self._clients = Clients(self._fleet, self._keyring, self._clock)
        self._started, self._change_times = self._clock(), {}
        self._watches.wake(self._watches.streamers(), {})

    def health(self) -> Health:
        if not (self._progress.why_not or self._tokens_loaded()):
            return READING_TOKENS
        if missing_key := self._reader.decryption.problem:
            return Health(ready=not self._progress.why_not, problems=(missing_key,))
        if self._events.refusal:
            return Health(ready=not self._progress.why_not, problems=(self._events.refusal,))
        if self._progress.why_not:
            return Health(ready=False, problems=(self._progress.why_not,))
        if self._reader.lost or not self._events.reachable:
            return Health(
                ready=True, problems=(f"cannot follow the event log: serving revision {self._fleet.revision}",)
            )
        return Health(ready=True)

    async def readings(self) -> AsyncIterator[Reading]:
        yield Reading(Gauge.WATCHES, len(self._watches))
        async for reading in lags(self._events, "renderer", lambda: self._fleet.revision, CLUSTER_CHANGES, ASSIGNMENTS):
            yield reading

    async def _render(self) -> None:
        while True:
            step = await self._reader.step_after(self._fleet.cluster_id, self._fleet.revision)
            async with self._rendering:
                self._fleet.holds.now = time.time_ns()
                await self._apply_step(step)
            del step  # it may be large, and the wait long

    async def _expire_holds(self) -> None:
        """Applies an empty step when a released hold's grace period ends, since no write marks that moment."""
        fleet = self._fleet
        async with self._rendering:
            fleet.holds.now = time.time_ns()
            if fleet.holds.any_expired():
                step = Step({}, {}, fleet.cluster_id, fleet.revision)
                await self._apply_step(step)

    async def _apply_step(self, step: Step) -> None:
        """Applies a step, letting calls run in between, and wakes the watches that it affects."""
        fleet, cluster_id = self._fleet, self._fleet.cluster_id
        traced = TRACEPARENT in step.trace
        with span("renderer.render", step.trace, {"headend.revision": step.revision}) if traced else nullcontext():
            await _with_pauses(fleet.apply(step))
            trace = next_trace_context(step.trace)
        self._change_times.update(dict.fromkeys(fleet.changed, self._clock()))
        for streamer in fleet.gone:
            self._change_times.pop(streamer, None)
        if fleet.secret_unreadable:
            self._progress.suspend("the renderer cannot read the record of the cluster")
            return
        self._progress.advance(fleet.revision)
        self._watches.wake(fleet.changed if fleet.cluster_id == cluster_id else self._watches.streamers(), trace)

    @asynccontextmanager
    async def _between_steps(self) -> AsyncIterator[Fleet]:
        """Gives the fleet at one revision, and holds up the next step."""
        async with self._rendering:
            if self._fleet.half_applied:
                raise unavailable(_CRASHED)
            if self._progress.why_not:
                raise unavailable(self._progress.why_not)
            yield self._fleet

    async def _config(self, streamer: str) -> Config:
        """Returns a streamer's config at the fleet's revision. The first call for a streamer renders it."""
        if not self._fleet.is_rendered(streamer):
            async with self._between_steps() as fleet:
                await _with_pauses(fleet.render_config(streamer))
                if fleet is not self._fleet:
                    raise unavailable(_CRASHED)
        return self._fleet.config(streamer)

    async def watch_config(self, request: WatchConfigRequest, _context: object) -> AsyncIterator[bytes]:
        """Serve `WatchConfig`. Each chunk is a serialized `WatchConfigResponse`."""
        streamer, version = checked("streamer", request.streamer, valid_streamer_name), request.version
        await self._progress.reach(request.min_revision)
        fleet, watch, cluster_id = self._fleet, self._watches.open(streamer), ""
        try:
            while fleet is self._fleet:
                config = await self._config(streamer)
                pending, revision = watch.take(), fleet.revision
                if config.version != version or fleet.cluster_id != cluster_id:
                    # After a downgrade, the agent's watch may come before its report does.
                    hides = not request.knows_standby and fleet.may_run_standbys(streamer)
                    update = config.since_without_standbys(version) if hides else config.since(version)
                    version, cluster_id = config.version, fleet.cluster_id
                    # gRPC's flow control holds a slow client here, with one update and no queue.
                    for chunk in responses.chunks(update, cluster_id, revision, self._chunk_bytes):
                        yield chunk
                    del update, chunk  # they may be large, and the wait long
                    if pending:
                        record_delivery(pending, streamer, revision)
                await watch.woken
            raise unavailable(_CRASHED)
        finally:
            self._watches.close(streamer, watch)

    async def _get_config(self, request: GetConfigRequest, _context: object) -> bytes:
        streamer = checked("streamer", request.streamer, valid_streamer_name)
        size = paging.page_size(request.page_size, DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
        after = paging.key_after(request.page_token, streamer)
        await self._progress.reach(request.min_revision)
        config = await self._config(streamer)
        if not self._fleet.knows(streamer):
            raise not_found("streamer", streamer)
        streams, last = responses.page(config, after, size, self._chunk_bytes)
        rest = GetConfigResponse(
            version=config.version,
            revision=self._fleet.revision,
            next_page_token=last and paging.page_token(last, streamer),
            cluster_id=self._fleet.cluster_id,
        )
        return streams + rest.SerializeToString()

    async def _list_stale_configs(self, request: ListStaleConfigsRequest, _context: object) -> bytes:
        if len(request.versions) > bounds.MAX_NAMES_PER_CALL:
            raise exhausted(f"versions: has {len(request.versions):,}; the limit is {bounds.MAX_NAMES_PER_CALL:,}")
        await self._progress.reach(0)
        due = self._clock() - bounds.MAX_APPLY_SECONDS
        stale = []
        for name, version in request.versions.items():
            if not self._fleet.is_rendered(name):
                await asyncio.sleep(0)  # a call may have to render a thousand configs
            if version != (await self._config(name)).version and self._change_times.get(name, self._started) <= due:
                stale.append(name)
        return ListStaleConfigsResponse(streamers=sorted(stale)).SerializeToString()

    async def _locate_stream(self, request: LocateStreamRequest, _context: object) -> bytes:
        return (await self.locate(request)).SerializeToString()

    async def locate(self, request: LocateStreamRequest) -> LocateStreamResponse:
        found = await self._stream(request.name, request.min_revision)
        return self._clients.encoder_location(found) if request.publish else self._clients.viewer_location(found)

    async def _locate_client(self, request: LocateClientRequest, _context: object) -> bytes:
        return (await self.locate_client(request)).SerializeToString()

    async def locate_client(self, request: LocateClientRequest) -> LocateClientResponse:
        checked("name", request.name, valid_stream_name)
        await self._progress.reach(0)
        await self._keyring.prepare(f"Bearer {request.credential.text}")
        located = self._clients.locate(request, datetime.now(UTC))
        await record_swap(self._audit, request, located.credential, self._keyring)
        return located

    async def _list_channels(self, request: ListChannelsRequest, _context: object) -> bytes:
        return (await self.list_channels(request)).SerializeToString()

    async def list_channels(self, request: ListChannelsRequest) -> ListChannelsResponse:
        await self._progress.reach(0)
        await self._keyring.prepare(f"Bearer {request.credential.text}")
        return self._clients.list_channels(request, datetime.now(UTC))

    async def _create_link(self, request: CreateLinkRequest, _context: object) -> bytes:
        await record_link(self._audit, made := await self.create_link(request))
        return made.SerializeToString()

    async def create_link(self, request: CreateLinkRequest) -> CreateLinkResponse:
        """Makes a link for a caller whose right to one has been checked. Raises RefusalError."""
        await self._stream(request.name, request.min_revision)
        return links.create_link(request, self._fleet.keys, self._web_url, datetime.now(UTC), CURRENT_CALLER.get())

    async def _create_source_test(self, request: CreateSourceTestRequest, _context: object) -> bytes:
        await self._progress.reach(0)
        fleet = self._fleet
        found = fleet.stream(request.name)
        stored = found[:2] if found else None
        return create_source_test(request, stored, fleet.machines, fleet.secret, time.time()).SerializeToString()

    async def _open_source_test(self, request: OpenSourceTestRequest, _context: object) -> bytes:
        await self._progress.reach(0)
        return open_ticket(request.ticket, request.streamer, self._fleet.secret, time.time()).SerializeToString()

    async def _get_link_key(self, _request: GetLinkKeyRequest, _context: object) -> bytes:
        await self._progress.reach(0)
        key = links.link_key(self._fleet.keys)
        await self._audit.record(call_record(key))
        return key.SerializeToString()

    async def _locate_archive(self, request: LocateArchiveRequest, _context: object) -> bytes:
        name = checked("name", request.name, valid_stream_name)
        await self._progress.reach(request.min_revision)
        if present := self._fleet.renamed_to(name):
            raise not_found("stream", name, f"It was renamed to {present}, which has its recordings.")
        found, held = self._fleet.stream(name), self._fleet.held(name)
        located = locating.locate_archive(*found) if found else LocateArchiveResponse()
        if held:
            add_held_copies(located, name, *held)
        stream, serving = found[0] if found else None, {peer.streamer for peer in located.peers}
        located.unreadable_archives.extend(
            locating.unreadable_archives(name, stream, self._fleet.machines, serving, held=bool(held))
        )
        if not (found or held):
            raise not_found("stream", name, unreadable_text(name, located.unreadable_archives))
        located.former_archives.extend(self._fleet.former_archives(name))
        await record_archive_key(self._audit, "LocateArchive", request)
        return located.SerializeToString()

    async def _list_archives(self, request: ListArchivesRequest, _context: object) -> AsyncIterator[bytes]:
        await self._progress.reach(request.min_revision)
        await record_archive_key(self._audit, "ListArchives")
        await _with_pauses(self._fleet.find_recording())
        for chunk in archive_chunks(self._fleet, request):
            yield chunk.SerializeToString()

    async def _list_archive_moves(self, request: ListArchiveMovesRequest, _context: object) -> bytes:
        streamer = checked("from_streamer", request.from_streamer, valid_streamer_name)
        if len(request.streams) > bounds.MAX_NAMES_PER_CALL:
            raise exhausted(f"streams: has {len(request.streams):,}; the limit is {bounds.MAX_NAMES_PER_CALL:,}")
        after = paging.key_after(request.page_token, streamer)
        await self._progress.reach(request.min_revision)
        if (machine := self._fleet.machines.get(streamer)) is None:
            raise not_found("streamer", streamer)
        if not (machine.online and machine.settings.draining):
            why = "is not draining" if machine.online else "is not online"
            raise RefusalError(grpc.StatusCode.FAILED_PRECONDITION, f"{streamer} {why}, so its footage cannot be moved")
        asked = machine.archives.intersection(request.streams) if request.streams else machine.archives
        names = sorted(name for name in asked if name > after)
        response = ListArchiveMovesResponse()
        async with self._between_steps() as fleet:
            if streamer not in fleet.machines:
                raise not_found("streamer", streamer)
            moves = [archive_move(fleet, streamer, name) for name in names[:_MOVES_PER_PAGE]]
        for move in moves:
            if not request.streamer or any(target.peer.streamer == request.streamer for target in move.targets):
                response.moves.append(move)
        if len(names) > _MOVES_PER_PAGE:
            response.next_page_token = paging.page_token(names[_MOVES_PER_PAGE - 1], streamer)
        return response.SerializeToString()

    async def _stream(self, name: str, min_revision: int) -> tuple[Stream, Layout, RenderContext]:
        checked("name", name, valid_stream_name)
        await self._progress.reach(min_revision)
        found = self._fleet.stream(name)
        if found is None:
            raise not_found("stream", name)
        return found


async def _with_pauses(work: Iterator[None]) -> None:
    """Does the work, and lets calls run wherever it yields."""
    for _ in work:
        await asyncio.sleep(0)

"""Answers `POST /v1/test-source`: tries a source that is not saved, and gives a frame and its codecs, or the error.

The request holds only a ticket. The agent takes that to the renderer, which says what to test. So a caller cannot
choose the address, and a password never crosses this port. The source then runs as any ingest does, under a name that
no stream can have.
"""

import asyncio
import secrets
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import grpc
from aiohttp import web
from google.protobuf.json_format import MessageToDict

from headend.agent.component import Component
from headend.agent.control.desired_config import DesiredConfig
from headend.agent.control.wire import media_to_proto
from headend.agent.reconcile.codecs import is_sound_only
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import TESTED_PREFIX, Observations, State, input_path
from headend.agent.reconcile.reconciler import Plan, Status
from headend.agent.snapshots.decoder import NoPictureError
from headend.agent.snapshots.live import LivePictures
from headend.client import Target
from headend.model import bounds
from headend.model.layout import Role
from headend.model.stream import PUBLISH_SOURCE
from headend.model.urls import redacted_source
from headend.rpc.channel import open_channel
from headend.v1.renderer_pb2 import OpenSourceTestRequest, OpenSourceTestResponse
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.wire.streams import source_options_from_proto

_FRAME_WIDTH = 640
_LONGEST_TICKET_BYTES = 32 << 10
_RENDERER_SECONDS = 5.0
_REFUSAL_PAUSE_SECONDS = 0.5  # strangers must not use up the calls that the renderer allows this machine
_WAITING_TICKETS = 8
_REMEMBERED_TICKETS = 1_024  # more than can be used in the minute for which one is valid
_NOT_A_TICKET = "only the control plane can ask for a test, with a ticket that is used once\n"


class SourceTests(Component):
    """Runs each tested source as one of `DesiredConfig.tested`. List it after `LivePictures`."""

    def __init__(
        self,
        name: str,
        renderers: Sequence[Target],
        desired: DesiredConfig,
        pictures: LivePictures,
        changed: Callable[[], None],
    ) -> None:
        self._name, self._renderers, self._desired, self._pictures = name, renderers, desired, pictures
        self._changed = changed
        self._statuses: dict[str, asyncio.Queue[Status]] = {}  # of the tests that run
        self._used: deque[str] = deque(maxlen=_REMEMBERED_TICKETS)
        self._asking, self._waiting = asyncio.Lock(), 0

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/test-source", self._answer)]

    async def observe(self, observed: Observations) -> Observations:
        for name in self._desired.tested.keys() - self._statuses.keys():
            paths = [observed.paths.get(path) for path in (name, input_path(name))]
            if all(seen and not seen.path.source for seen in paths):
                del self._desired.tested[name]
        return observed

    async def apply(self, plan: Plan) -> None:
        for name, statuses in self._statuses.items():
            if (status := plan.statuses.get(name)) and status.state in (State.LIVE, State.FAILING) and statuses.empty():
                statuses.put_nowait(status)

    async def _answer(self, request: web.Request) -> web.Response:
        if not 0 < (request.content_length or 0) <= _LONGEST_TICKET_BYTES:
            raise web.HTTPForbidden(text=_NOT_A_TICKET)
        asked = await self._redeemed((await request.read()).decode(errors="replace"))
        if self._desired.suspended:
            raise web.HTTPServiceUnavailable(text="another agent has its name, so it runs nothing\n")
        if len(self._statuses) >= bounds.MAX_SOURCE_TESTS:
            limit = f"it is testing {bounds.MAX_SOURCE_TESTS} sources, which is its limit: try again in a moment\n"
            raise web.HTTPTooManyRequests(text=limit)
        name, options = TESTED_PREFIX + secrets.token_hex(6), source_options_from_proto(asked.source_options)
        # Nobody is told the play token, so nobody can watch.
        stream = DesiredStream(name, Role.INGEST, (asked.source,), play_token=secrets.token_hex(16))
        self._desired.tested[name] = replace(stream, source_options=options)
        self._statuses[name] = asyncio.Queue()
        self._changed()
        try:
            return web.json_response(await self._result(name, asked.source))
        finally:
            del self._statuses[name]
            # MediaMTX's last config but one stays on the disk. So the source goes first, and `observe` ends the rest.
            self._desired.tested[name] = replace(stream, sources=(PUBLISH_SOURCE,))
            self._changed()

    async def _redeemed(self, ticket: str) -> OpenSourceTestResponse:
        if self._waiting >= _WAITING_TICKETS:
            raise web.HTTPTooManyRequests(text="it has too many requests for tests: try again in a moment\n")
        self._waiting += 1
        try:
            async with self._asking:
                asked = await self._ask_renderer(ticket)
                if asked is None or asked.id in self._used:
                    await asyncio.sleep(_REFUSAL_PAUSE_SECONDS)
                    raise web.HTTPForbidden(text=_NOT_A_TICKET)
                self._used.append(asked.id)
                return asked
        finally:
            self._waiting -= 1

    async def _ask_renderer(self, ticket: str) -> OpenSourceTestResponse | None:
        request = OpenSourceTestRequest(streamer=self._name, ticket=ticket)
        for renderer in self._renderers:
            try:
                async with open_channel(renderer) as channel:
                    stub = RendererServiceStub(channel)
                    asked: OpenSourceTestResponse = await stub.OpenSourceTest(request, timeout=_RENDERER_SECONDS)
                return asked
            except grpc.aio.AioRpcError as error:
                if error.code() is grpc.StatusCode.INVALID_ARGUMENT:
                    return None
        await asyncio.sleep(_REFUSAL_PAUSE_SECONDS)
        raise web.HTTPServiceUnavailable(text="it cannot reach the renderer\n")

    async def _result(self, name: str, source: str) -> dict[str, object]:
        result: dict[str, object] = {"frame": None, "media": None, "warnings": []}
        error = f"no video has come in {bounds.MAX_SOURCE_TEST_SECONDS} s"
        with suppress(TimeoutError):
            async with asyncio.timeout(bounds.MAX_SOURCE_TEST_SECONDS):
                while (status := await self._statuses[name].get()).details is not None:
                    result["media"] = MessageToDict(media_to_proto(status.details), preserving_proto_field_name=True)
                    result["warnings"] = [{"message": each.message, "cure": each.cure} for each in status.warnings]
                    if is_sound_only(status.details.tracks):
                        return result | {"error": ""}
                    error = f"it sends video, but no keyframe has come in {bounds.MAX_SOURCE_TEST_SECONDS} s"
                    try:
                        picture = await self._pictures.snapshot(name, _FRAME_WIDTH, enlarge=False)
                    except NoPictureError as cause:  # as when the source is changing to another route
                        error = str(cause)
                        continue
                    return result | {"frame": f"data:image/jpeg;base64,{b64encode(picture.jpeg).decode()}", "error": ""}
                error = status.error.removeprefix(f"source 1 ({redacted_source(source)}): ")
        return result | {"error": error}

"""Answers MediaMTX's access check for every client, so that a changed key needs no reload and disturbs nobody."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing
from dataclasses import replace
from datetime import UTC, datetime

from aiohttp import web

from headend.agent.component import Component
from headend.agent.mediamtx.shared_port import SharedPort
from headend.agent.reconcile.access import ClientKind, LocalKeys, Request, authorize, why_refused
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import Observations, stream_of
from headend.agent.reconcile.viewers import ViewerCount
from headend.agent.settings import LOOPBACK
from headend.client import Update
from headend.links import Refusal

# MediaMTX's name for each field of a request.
_FIELDS = {name: name for name in ("action", "path", "password", "query", "protocol")} | {
    "bearer": "token",
    "address": "ip",
}


class AuthServer(Component):
    """Serves `access.authorize` over HTTP on loopback, and notes when each stream last had a viewer or an encoder."""

    def __init__(self, streams: Mapping[str, DesiredStream], keys: LocalKeys, changed: Callable[[], None]) -> None:
        self._viewers: dict[str, float] = {}
        self._encoders: dict[str, float] = {}
        self.count = ViewerCount()
        self._streams, self._keys, self._changed = streams, keys, changed

    @asynccontextmanager
    async def listening(
        self, port: int, rtsp: Callable[[], asyncio.Protocol] = asyncio.Protocol
    ) -> AsyncIterator[None]:
        """Listen while the block runs. A client that speaks RTSP is passed to `rtsp`."""
        app = web.Application()
        app.router.add_post("/", self._handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        http, loop = runner.server, asyncio.get_running_loop()
        assert http is not None
        try:
            with closing(await loop.create_server(lambda: SharedPort(http, rtsp), LOOPBACK, port, backlog=1024)):
                yield
        finally:
            await runner.cleanup()

    def configure(self, update: Update) -> None:
        for name in update.removed:
            self._viewers.pop(name, None)
            self._encoders.pop(name, None)

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, viewers=self._viewers, encoders=self._encoders)

    def refusal(self, request: Request) -> Refusal | None:
        """Check a request to the HLS port, and return why it is refused, if it is."""
        return None if self._admit(request) else why_refused(request, self._streams, datetime.now(UTC))

    async def _handle(self, call: web.Request) -> web.Response:
        asked = await call.json()
        request = Request(player=None, **{name: asked.get(field) or "" for name, field in _FIELDS.items()})
        return web.Response(status=204 if self._admit(request, asked.get("id") or "") else 401)

    def _admit(self, request: Request, connection_id: str = "") -> bool:
        client = authorize(request, self._streams, self._keys, datetime.now(UTC))
        if connection_id:
            self.count.note_connection(connection_id, request, client, time.monotonic())
        elif client is ClientKind.VIEWER and request.player is not None:
            self.count.note_player(request.path, request.player, time.monotonic())
        if client is ClientKind.VIEWER:
            self._viewers[request.path] = time.monotonic()
        elif client is ClientKind.ENCODER:
            self._encoders[stream_of(request.path)] = time.monotonic()
            self._changed()
        return client is not None

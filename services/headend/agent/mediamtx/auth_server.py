"""Answers MediaMTX, which asks about every client. So a changed key needs no reload, and disturbs nobody."""

import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

from aiohttp import web

from headend.agent.reconcile.access import OwnKeys, Request, Visitor, admitted
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.reconcile.paths import stream_of
from headend.agent.settings import LOOPBACK


class AuthServer:
    def __init__(self, duties: Mapping[str, DesiredStream], own: OwnKeys, changed: Callable[[], None]) -> None:
        self.viewers: dict[str, float] = {}
        self.encoders: dict[str, float] = {}
        self._duties, self._own, self._changed = duties, own, changed

    @asynccontextmanager
    async def listening(self, port: int) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_post("/", self._answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, LOOPBACK, port, backlog=1024).start()
            yield
        finally:
            await runner.cleanup()

    def forget(self, stream: str) -> None:
        self.viewers.pop(stream, None)
        self.encoders.pop(stream, None)

    async def _answer(self, call: web.Request) -> web.Response:
        asked = await call.json()
        request = Request(*(asked.get(field) or "" for field in ("action", "path", "password", "token", "query")))
        visitor = admitted(request, self._duties, self._own)
        if visitor is Visitor.VIEWER:
            self.viewers[request.path] = time.monotonic()
        elif visitor is Visitor.ENCODER:
            self.encoders[stream_of(request.path)] = time.monotonic()
            self._changed()
        return web.Response(status=401 if visitor is None else 204)

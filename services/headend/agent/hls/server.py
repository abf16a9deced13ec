"""Answers HLS viewers at the addresses that MediaMTX would, and checks each request."""

import asyncio
import re
import ssl
from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from headend.agent.component import Component
from headend.agent.hls import players
from headend.agent.hls.cache import File, FileCache
from headend.agent.hls.renditions import RenditionFiles
from headend.agent.hls.warm_up import once_playable
from headend.agent.reconcile.access import Request
from headend.agent.settings import LOOPBACK, Settings, address
from headend.links import Refusal

STALLED_SECONDS = 15.0  # a viewer who takes longer than this over one chunk is disconnected
_CHUNK_BYTES = 2**19  # the most that is copied for a viewer who reads slowly
_IDLE_SECONDS = 60.0
_MUXER_SECONDS = 60.0  # the first playlist waits for a pull to start, and then for two keyframes
_FILE = re.compile(r"[\w-]{1,100}\.(?:m3u8|mp4?|ts)", re.ASCII)
_PLAYER_SCRIPT = "hls.min.js"  # of MediaMTX's own page, which asks for it without the token
_CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Credentials": "true"}
_PREFLIGHT = _CORS | {
    "Access-Control-Allow-Methods": "OPTIONS, GET",
    "Access-Control-Allow-Headers": "Authorization, Range",
}
_NO_RENDITIONS = RenditionFiles({}, {})

Check = Callable[[Request], Refusal | None]


class HlsServer(Component):
    """Serves the HLS port. `key` opens MediaMTX, and `check` decides on each viewer's request."""

    def __init__(
        self,
        settings: Settings,
        key: str,
        check: Check,
        tls: ssl.SSLContext | None = None,
        renditions: RenditionFiles = _NO_RENDITIONS,
    ) -> None:
        self._renditions = renditions
        self._settings, self._key, self._check, self._tls = settings, key, check, tls

    async def run(self) -> None:
        host, ports = self._settings.host, self._settings.ports
        muxer_url = f"http://{address(LOOPBACK, ports.hls_muxer)}"
        async with serving(host, ports.hls, muxer_url, self._key, self._check, self._tls, self._renditions):
            await asyncio.Future()


@asynccontextmanager
async def serving(
    host: str,
    port: int,
    muxer_url: str,
    key: str,
    check: Check,
    tls: ssl.SSLContext | None = None,
    renditions: RenditionFiles = _NO_RENDITIONS,
) -> AsyncIterator[None]:
    """Serve HLS while the block runs, from the MediaMTX at `muxer_url`, which `key` opens."""
    client = aiohttp.ClientSession(
        muxer_url,
        headers={"Authorization": f"Bearer {key}"},
        connector=aiohttp.TCPConnector(limit=0),  # or streams that wait for their sources would hold up the others
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=_MUXER_SECONDS),
    )
    async with client, asyncio.TaskGroup() as tasks:
        handler = _Handler(FileCache(client, tasks), renditions, check)
        server = web.Server(handler.answer, access_log=None, keepalive_timeout=_IDLE_SECONDS)
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls, backlog=4096).start()
            yield
        finally:
            await runner.cleanup()


class _Handler:
    """Answers each request from the cache, once `check` has let it in."""

    def __init__(self, cache: FileCache, renditions: RenditionFiles, check: Check) -> None:
        self._cache, self._renditions, self._check = cache, renditions, check

    async def answer(self, call: web.BaseRequest) -> web.StreamResponse:
        if call.path.endswith(".m3u8"):
            return await _send(call, await once_playable(lambda: self._file(call)))
        return await _send(call, await self._file(call))

    async def _file(self, call: web.BaseRequest) -> File:
        if call.method == "OPTIONS":
            return File(204, _PREFLIGHT, b"")
        if call.method not in ("GET", "HEAD"):
            return _text(405, "HLS is read with GET", {"Allow": "GET, HEAD, OPTIONS"})
        path, _, name = call.path[1:].rpartition("/")
        query = call.rel_url.raw_query_string
        if name == _PLAYER_SCRIPT:
            return await self._cache.get("_player", name)
        if call.path in ("/", "/favicon.ico"):
            return _text(404, "a stream is at /NAME/index.m3u8")
        if name and not _FILE.fullmatch(name):
            page = f"./{call.rel_url.raw_name}/{query and '?'}{query}"
            return _text(302, "the stream's page ends with a slash", {"Location": page})
        authorization = call.headers.get("Authorization", "")
        player = players.identity(name, query, call.remote or "", authorization, call.headers.get("User-Agent", ""))
        # Only the exact name of a path is let in, so nothing else that a client wrote reaches MediaMTX.
        request = Request("read", path, *_credentials(authorization), query, "hls", call.remote or "", player)
        query = players.onward_query(name, query) if name.endswith(".m3u8") else ""
        if refusal := self._check(request):
            challenge = {} if authorization else {"WWW-Authenticate": 'Basic realm="mediamtx"'}
            return _text(401, refusal.message, challenge)
        file = await self._renditions.get(self._cache, path, name) or await self._cache.get(path, name)
        return File(200, file.headers, file.playlist.with_query(query)) if file.playlist else file


def _credentials(authorization: str) -> tuple[str, str]:
    """Return the password and the bearer token of a header. MediaMTX also reads `Bearer USER:PASSWORD`."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() != "basic":
        return (value.partition(":")[2], value) if scheme.lower() == "bearer" else ("", "")
    try:
        return b64decode(value).decode().partition(":")[2], ""
    except ValueError:
        return "", ""


def _text(status: int, message: str, headers: Mapping[str, str] | None = None) -> File:
    plain = {"Content-Type": "text/plain; charset=utf-8", "Cache-Control": "no-store"}
    return File(status, {**plain, **(headers or {})}, f"{message}\n".encode())


async def _send(call: web.BaseRequest, file: File) -> web.StreamResponse:
    """Write the answer, and disconnect a viewer who stops reading it."""
    headers, transport = {**_CORS, **file.headers}, call.transport
    chunked = file.body if len(file.body) > 2**14 and call.method == "GET" else b""
    response: web.StreamResponse
    if chunked:  # written apart from the headers, which saves joining the two
        response = web.StreamResponse(status=file.status, headers=headers)
        response.content_length = len(chunked)
    else:
        response = web.Response(status=file.status, headers=headers, body=file.body)
    if transport is None:
        return response
    try:
        async with asyncio.timeout(STALLED_SECONDS) as deadline:
            await response.prepare(call)
            for start in range(0, len(chunked), _CHUNK_BYTES):
                if start:
                    deadline.reschedule(asyncio.get_running_loop().time() + STALLED_SECONDS)
                await response.write(memoryview(chunked)[start : start + _CHUNK_BYTES])
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        transport.abort()
    return response

"""How the viewer routes answer: refusals, the headers that players and CDNs expect, and limits on what viewers hold."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from aiohttp import hdrs, web

from headend.agent.viewing.sources import UnreadableError

# A viewer who takes no chunk in this time is cut off.
STALL_SECONDS = 15.0
_CHUNK_BYTES = 1 << 18
# A link is in the query and never in a cookie, so a page of any origin may use the one that it has.
_CORS = {
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "Accept-Ranges, Content-Disposition, Content-Length, Content-Range, Date, ETag",
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, HEAD",
    "Access-Control-Allow-Headers": "Authorization, If-Range, Range",
    "Access-Control-Max-Age": "86400",
}

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


class RefusedError(Exception):
    """A request is not served. The message is a sentence for the viewer that names the cause."""

    def __init__(self, status: int, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


class Slots:
    """Bounds how many of one kind of request run at once. A few more may wait briefly, and the rest are refused."""

    def __init__(self, count: int, what: str, *, wait_seconds: float = 0) -> None:
        self._free, self._wait_seconds, self._room = asyncio.Semaphore(count), wait_seconds, 8 * count
        self._sentence = f"this streamer is busy with {count} {what}, which is its limit: try again in a moment"

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[None]:
        if self._free.locked() and not (self._wait_seconds and self._room):
            raise RefusedError(503, self._sentence)
        self._room -= 1
        try:
            async with asyncio.timeout(self._wait_seconds or None):
                await self._free.acquire()
        except TimeoutError:
            raise RefusedError(503, self._sentence) from None
        finally:
            self._room += 1
        try:
            yield
        finally:
            self._free.release()


def viewer_routes(name: str, handler: Handler) -> list[web.RouteDef]:
    """Return the routes of `/v1/view/NAME`, with CORS, and with a RefusedError answered as its sentence."""

    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            response = await handler(request)
        except RefusedError as refusal:
            response = _refusal(refusal.status, str(refusal))
        except UnreadableError:
            response = _refusal(503, "a machine that may hold this part of the archive does not answer")
        if not response.prepared:
            response.headers.update(_CORS)
        return response

    async def preflight(_: web.Request) -> web.Response:
        return web.Response(status=204, headers=_CORS | _PREFLIGHT)

    return [web.get(f"/v1/view/{name}", answer), web.options(f"/v1/view/{name}", preflight)]


async def send(request: web.Request, body: bytes, headers: Mapping[str, str]) -> web.StreamResponse:
    """Answer with `body`, as `send_from` does."""

    async def read(size: int, position: int) -> bytes:
        return body[position : position + size]

    return await send_from(request, read, len(body), headers)


async def send_from(
    request: web.Request, read: Callable[[int, int], Awaitable[bytes]], size: int, headers: Mapping[str, str]
) -> web.StreamResponse:
    """Answer with `size` bytes, or the range of them that is asked for, and cut off a viewer who stops reading.

    `read` takes a size and a position. This returns once all is sent, so the caller's slot covers the sending.
    """
    response = web.StreamResponse(headers={**_CORS, **headers, "Accept-Ranges": "bytes"})
    first, last = 0, size
    if "ETag" in headers and request.headers.get(hdrs.IF_NONE_MATCH) == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    if hdrs.RANGE in request.headers and request.headers.get(hdrs.IF_RANGE) in (None, headers.get("ETag")):
        with suppress(ValueError):  # RFC 9110 lets a server ignore a range that it does not understand
            first, last, _ = request.http_range.indices(size)
            if first >= last:
                return web.Response(status=416, headers={"Content-Range": f"bytes */{size}"})
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {first}-{last - 1}/{size}"
    response.content_length = last - first
    try:
        # The end of an answer waits in the system's buffers, where no time-out below would notice a stall.
        if hasattr(socket, "TCP_USER_TIMEOUT") and (connection := request.get_extra_info("socket")):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(2000 * STALL_SECONDS))
        await response.prepare(request)
        for position in range(first, last, _CHUNK_BYTES) if request.method == hdrs.METH_GET else ():
            chunk = await read(min(_CHUNK_BYTES, last - position), position)
            async with asyncio.timeout(STALL_SECONDS):
                await response.write(chunk)
        async with asyncio.timeout(STALL_SECONDS):
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response


def _refusal(status: int, sentence: str) -> web.Response:
    headers = {"Cache-Control": "no-store"} | ({"Retry-After": "2"} if status == 503 else {})
    return web.Response(status=status, text=f"{sentence}\n", headers=headers)

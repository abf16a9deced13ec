"""The archive's HTTP interface, which docs/archive.md describes."""

import asyncio
import hmac
import json
import logging
import ssl
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web

from headend.agent.archive.folder import Folder
from headend.agent.archive.playback import play
from headend.agent.archive.segments import keyframes, quick_spans, recordings
from headend.archive.fmp4 import SECOND
from headend.archive.times import from_micros, from_text, to_micros, to_text

_MAX_REQUEST_BYTES = 4 << 20  # the names and keys of more streams than a machine can report
_STREAMS_PER_WRITE = 8
_LONGEST_KEYFRAME_LIST = 3600 * SECOND
log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ServedArchive:
    """One stream's archive on this machine."""

    key: bytes
    folders: Sequence[Folder]
    readable: bool
    other_keys: Sequence[bytes] = ()  # accepted too, during a rotation

    def __repr__(self) -> str:
        return f"ServedArchive({len(self.folders)} folders)"


@asynccontextmanager
async def serving(
    host: str,
    port: int,
    find: Callable[[str], ServedArchive | None],
    routes: Sequence[web.RouteDef] = (),
    *,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[None]:
    """Serve archives over HTTP while the block runs. `find` returns a stream's archive, if it is served here."""
    # Its own few threads, so that readers cannot hold up the rest of the agent.
    threads = ThreadPoolExecutor(4, "archive-read")
    handlers = _Handlers(find, threads)
    app = web.Application(client_max_size=_MAX_REQUEST_BYTES)
    app.router.add_get("/v1/spans", handlers.spans, allow_head=False)
    app.router.add_post("/v1/spans", handlers.spans_of_many)
    app.router.add_get("/v1/video", handlers.video, allow_head=False)
    app.router.add_get("/v1/keyframes", handlers.keyframes, allow_head=False)
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls).start()
        yield
    finally:
        await runner.cleanup()
        threads.shutdown(wait=False, cancel_futures=True)


class _Handlers:
    """The HTTP handlers, which read the disks in threads."""

    def __init__(self, find: Callable[[str], ServedArchive | None], threads: ThreadPoolExecutor) -> None:
        self._find = find
        self._threads = threads

    async def spans(self, request: web.Request) -> web.Response:
        served, start, end = self._authorize(request)
        loop = asyncio.get_running_loop()
        return web.json_response(await loop.run_in_executor(self._threads, _spans, served, start, end))

    async def spans_of_many(self, request: web.Request) -> web.StreamResponse:
        """Answer with a line for each stream, as it is read. Each stream is opened by its own key alone."""
        start, end = _range(request)
        try:
            keys = json.loads(await request.read())["keys"]
            asked = [(name, self._opened(name, key)) for name, key in keys.items()]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise web.HTTPBadRequest(text='the body must be {"keys": {"STREAM": "KEY"}}') from None
        loop = asyncio.get_running_loop()
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        with suppress(ConnectionError):
            await response.prepare(request)
            for first in range(0, len(asked), _STREAMS_PER_WRITE):
                some = asked[first : first + _STREAMS_PER_WRITE]
                await response.write(await loop.run_in_executor(self._threads, _lines, some, start, end))
        return response

    async def keyframes(self, request: web.Request) -> web.Response:
        served, start, end = self._authorize(request)
        if end - start > _LONGEST_KEYFRAME_LIST:
            raise web.HTTPBadRequest(text="keyframes are listed for an hour at most")
        loop = asyncio.get_running_loop()
        found, _ = await loop.run_in_executor(self._threads, search, recordings, served, start, end)
        try:
            times = await loop.run_in_executor(self._threads, keyframes, found, start, end)
        except OSError:
            raise web.HTTPServiceUnavailable(text="some of this archive cannot be read") from None
        return web.json_response({"keyframes": [to_text(from_micros(time)) for time in times]})

    async def video(self, request: web.Request) -> web.StreamResponse:
        served, start, end = self._authorize(request)
        loop = asyncio.get_running_loop()
        found, complete = await loop.run_in_executor(self._threads, search, recordings, served, start, end)
        fragments = play(found, start, end)
        response = web.StreamResponse(headers={"Content-Type": "video/mp4"})
        try:
            while data := await loop.run_in_executor(self._threads, next, fragments, b""):
                await response.prepare(request)
                await response.write(data)
        except ConnectionError:
            return response
        except OSError as error:
            log.warning("cannot read the archive of %s: %s", request.query["stream"], error)
            complete = False
        if response.prepared:
            return response
        if not complete:
            raise web.HTTPServiceUnavailable(text="some of this archive cannot be read")
        return web.Response(status=204)

    def _authorize(self, request: web.Request) -> tuple[ServedArchive, int, int]:
        """Check the request's key and range, and return the archive and the range in microseconds."""
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        served = self._opened(request.query.get("stream", ""), key)
        if not (served and scheme.lower() == "bearer"):
            raise web.HTTPUnauthorized(
                text="the key is wrong, or this machine does not serve that archive",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return served, *_range(request)

    def _opened(self, stream: str, key: str) -> ServedArchive | None:
        """Return a stream's archive, if it is served here and the key is its own."""
        given, served = key.encode(errors="replace"), self._find(stream)
        accepted = (served.key, *served.other_keys) if served else ()
        return served if any(hmac.compare_digest(given, each) for each in accepted) else None


def _range(request: web.Request) -> tuple[int, int]:
    """Return the range in a request's query, in microseconds."""
    try:
        start, end = (to_micros(from_text(request.query.get(name, ""))) for name in ("from", "to"))
    except ValueError:
        raise web.HTTPBadRequest(text="`from` and `to` must be times such as 2030-01-31T12:00:00Z") from None
    if start >= end:
        raise web.HTTPBadRequest(text="`from` must be before `to`")
    return start, end


def _spans(served: ServedArchive, start: int, end: int) -> dict[str, object]:
    found, complete = search(recordings, served, start, end)
    return _answer([(max(recording.start, start), min(recording.end, end)) for recording in found], complete)


def _lines(asked: Sequence[tuple[str, ServedArchive | None]], start: int, end: int) -> bytes:
    lines = []
    for name, served in asked:
        answer = _answer(*search(quick_spans, served, start, end)) if served else {"refused": True}
        lines.append(json.dumps({"stream": name, **answer}) + "\n")
    return "".join(lines).encode()


def _answer(spans: Iterable[tuple[int, int]], complete: bool) -> dict[str, object]:
    rows = [{"start": to_text(from_micros(first)), "end": to_text(from_micros(last))} for first, last in sorted(spans)]
    return {"spans": rows, "complete": complete}


def search(
    read: Callable[[Folder, int, int], Iterable[T]], served: ServedArchive, start: int, end: int
) -> tuple[list[T], bool]:
    """Return what `read` finds of a range in each folder, and whether all of the archive could be read."""
    found: list[T] = []
    complete = served.readable
    for folder in served.folders:
        try:
            found += read(folder, start, end)
            folder.root.stat()  # a segment that is not found was deleted only if its disk is still there
        except OSError as error:
            log.warning("cannot read the archive of %s: %s", folder.stream, error)
            complete = False
    return found, complete

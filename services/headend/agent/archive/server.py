"""The archive's HTTP interface, which docs/archive.md describes."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from headend.agent.archive.folder import Folder
from headend.agent.archive.playback import play
from headend.agent.archive.segments import Recording, recordings
from headend.archive.times import from_micros, from_text, to_micros, to_text

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ServedArchive:
    """One stream's archive on this machine."""

    key: bytes
    folders: Sequence[Folder]
    readable: bool

    def __repr__(self) -> str:
        return f"ServedArchive({len(self.folders)} folders)"


@asynccontextmanager
async def serving(host: str, port: int, find: Callable[[str], ServedArchive | None]) -> AsyncIterator[None]:
    """Serve archives over HTTP while the block runs. `find` returns a stream's archive, if it is served here."""
    # Its own few threads, so that readers cannot hold up the rest of the agent.
    threads = ThreadPoolExecutor(4, "archive-read")
    handlers = _Handlers(find, threads)
    app = web.Application()
    app.router.add_get("/v1/spans", handlers.spans, allow_head=False)
    app.router.add_get("/v1/video", handlers.video, allow_head=False)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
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
        found, complete = await asyncio.get_running_loop().run_in_executor(self._threads, _search, served, start, end)
        spans = sorted((max(recording.start, start), min(recording.end, end)) for recording in found)
        rows = [{"start": to_text(from_micros(first)), "end": to_text(from_micros(last))} for first, last in spans]
        return web.json_response({"spans": rows, "complete": complete})

    async def video(self, request: web.Request) -> web.StreamResponse:
        served, start, end = self._authorize(request)
        loop = asyncio.get_running_loop()
        found, complete = await loop.run_in_executor(self._threads, _search, served, start, end)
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
        served = self._find(request.query.get("stream", ""))
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if not (
            served and scheme.lower() == "bearer" and hmac.compare_digest(key.encode(errors="replace"), served.key)
        ):
            raise web.HTTPUnauthorized(
                text="the key is wrong, or this machine does not serve that archive",
                headers={"WWW-Authenticate": "Bearer"},
            )
        try:
            start, end = (to_micros(from_text(request.query.get(name, ""))) for name in ("from", "to"))
        except ValueError:
            raise web.HTTPBadRequest(text="`from` and `to` must be times such as 2030-01-31T12:00:00Z") from None
        if start >= end:
            raise web.HTTPBadRequest(text="`from` must be before `to`")
        return served, start, end


def _search(served: ServedArchive, start: int, end: int) -> tuple[list[Recording], bool]:
    """Return the recordings in a range, and whether all of the archive could be read."""
    found: list[Recording] = []
    complete = served.readable
    for folder in served.folders:
        try:
            found += recordings(folder, start, end)
            folder.root.stat()  # a segment that is not found was deleted only if its disk is still there
        except OSError as error:
            log.warning("cannot read the archive of %s: %s", folder.stream, error)
            complete = False
    return found, complete

"""Fetches HLS files from MediaMTX or an ingest, once for all the viewers who ask at about the same time."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

import aiohttp
from yarl import URL

from headend.agent.hls.playlists import Playlist
from headend.rpc.streamer_tls import streamer_context, untrusted

log = logging.getLogger(__name__)

MAX_CACHED_BYTES = 256 * 2**20
_SEGMENT_SECONDS = 10.0  # a segment never changes, and viewers who are further behind than this are few
_CHANGING_SECONDS = 0.2  # for what changes under one name, and so the most that the cache adds to a viewer's delay
_PASSED_HEADERS = ("Content-Type", "Cache-Control")
_ORIGIN_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=5, sock_read=30)


@dataclass(frozen=True, slots=True)
class Origin:
    """The HLS port of the ingest from which an edge takes a stream's renditions, and the key that opens it."""

    url: str
    key: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class File:
    """One answer of MediaMTX. `playlist` is set if it is a playlist."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    playlist: Playlist | None = None


def failure(status: int, message: str) -> File:
    return File(status, {"Content-Type": "text/plain", "Cache-Control": "no-store"}, f"{message}\n".encode())


class FileCache:
    """Keeps what `client` fetched from MediaMTX for a short time. A file that finds no room is fetched each time."""

    def __init__(self, client: aiohttp.ClientSession, tasks: asyncio.TaskGroup, room: int = MAX_CACHED_BYTES) -> None:
        self._client, self._tasks, self._room = client, tasks, room
        self._files: dict[tuple[str, str, Origin | None], asyncio.Task[File]] = {}
        self._complaints: set[str] = set()
        # MediaMTX 1.18 gives a path's other files only for the query that it put in the first playlist.
        self._sessions: dict[str, str] = {}

    async def get(self, path: str, name: str, origin: Origin | None = None) -> File:
        """Return a file of a MediaMTX path. Neither argument may need escaping in a URL."""
        if (fetch := self._files.get((path, name, origin))) is None:
            fetch = self._files[path, name, origin] = self._tasks.create_task(self._fetch_and_keep(path, name, origin))
        return fetch.result() if fetch.done() else await asyncio.shield(fetch)

    async def _fetch_and_keep(self, path: str, name: str, origin: Origin | None) -> File:
        file = await self._fetch(path, name, origin)
        size = len(file.body)
        seconds = _SEGMENT_SECONDS if file.status == 200 and "_seg" in name else _CHANGING_SECONDS
        if size > self._room:
            del self._files[path, name, origin]
        else:
            self._room -= size
            asyncio.get_running_loop().call_later(seconds, self._drop, path, name, origin, size)
        return file

    def _drop(self, path: str, name: str, origin: Origin | None, size: int) -> None:
        del self._files[path, name, origin]
        self._room += size

    async def _fetch(self, path: str, name: str, origin: Origin | None) -> File:
        first = name == "index.m3u8"
        url = URL.build(path=f"/{path}/{name}", query_string="" if first else self._sessions.get(path, ""))
        try:
            async with self._request(url, origin) as response:
                body = await response.read()
        except TimeoutError:
            return failure(504, "the stream gave no video in time: its source may be failing")
        except aiohttp.ClientConnectorCertificateError as error:
            if (why := untrusted(f"{error.host}:{error.port}", error.certificate_error)) not in self._complaints:
                self._complaints.add(why)
                log.warning("cannot fetch the renditions of %s: %s", path, why)
            return failure(503, "this streamer does not trust the certificate of the stream's ingest: see --media-ca")
        except (aiohttp.ClientError, ValueError):  # an ingest may report any text as its address
            silent = "the stream's ingest" if origin else "the media server of this streamer"
            return failure(503, f"{silent} does not answer: try again")
        if response.status != 200 or not body:
            why = "the stream has no video that HLS can carry at present" if first else "the stream has no such file"
            return failure(404, why)
        headers = {header: response.headers[header] for header in _PASSED_HEADERS if header in response.headers}
        playlist = Playlist.parse(body) if name.endswith(".m3u8") else None
        if first and playlist and playlist.query:
            self._sessions[path] = playlist.query
        return File(200, headers, body, playlist)

    def _request(self, url: URL, origin: Origin | None) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        if origin is None:
            return self._client.get(url)
        return self._client.get(
            URL(origin.url).join(url),
            headers={"Authorization": f"Bearer {origin.key}"},  # in place of the client's, which is for this machine
            ssl=streamer_context(),
            timeout=_ORIGIN_TIMEOUT,
        )

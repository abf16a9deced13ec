"""Answers `GET /v1/checksum`, with the SHA-256 of what `/v1/video` gives for the same query."""

import asyncio
import hashlib
import hmac
from collections.abc import Callable, Sequence
from contextlib import suppress

from aiohttp import web

from headend.agent.archive import Archives
from headend.agent.archive.folder import Folder
from headend.agent.archive.playback import play
from headend.agent.archive.segments import Recording, recordings
from headend.archive.times import from_text, to_micros
from headend.v1.renderer_pb2 import StreamConfig

_LONGEST_RANGE = 6 * 3600 * 10**6


class Checksums:
    """Reads a range again and hashes it. `config_of` gives a stream's config, or None if it is not served."""

    def __init__(self, archives: Archives, config_of: Callable[[str], StreamConfig | None]) -> None:
        self._archives, self._config_of = archives, config_of
        self._reading = asyncio.Semaphore(2)  # the rest of the agent needs threads too

    async def handle(self, request: web.Request) -> web.Response:
        stream = request.query.get("stream", "")
        require_key(request, self._config_of(stream))
        try:
            start, end = (to_micros(from_text(request.query.get(name, ""))) for name in ("from", "to"))
        except ValueError:
            raise web.HTTPBadRequest(text="`from` and `to` must be times such as 2030-01-31T12:00:00Z") from None
        if not 0 < end - start <= _LONGEST_RANGE:
            raise web.HTTPBadRequest(text="`from` must be before `to`, by 6 hours at most")
        try:
            async with self._reading:
                digest = await asyncio.to_thread(_sha256, self._archives.folders_of(stream), start, end)
        except OSError:
            raise web.HTTPServiceUnavailable(text="some of this archive cannot be read") from None
        return web.json_response({"sha256": digest})


def require_key(request: web.Request, config: StreamConfig | None) -> None:
    """Refuse a request that bears none of the config's archive keys."""
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    keys = filter(None, (config.archive_key, *config.other_archive_keys)) if config else ()
    matches = (hmac.compare_digest(given.encode(errors="replace"), key.encode()) for key in keys)
    if not (scheme.lower() == "bearer" and any(matches)):
        raise web.HTTPUnauthorized(
            text="the key is wrong, or this machine has no part in that archive", headers={"WWW-Authenticate": "Bearer"}
        )


def _sha256(folders: Sequence[Folder], start: int, end: int) -> str:
    digest = hashlib.sha256()
    found: list[Recording] = []
    for folder in folders:
        with suppress(OSError):  # `/v1/video` too gives what the other disks hold
            found += recordings(folder, start, end)
    for data in play(found, start, end):
        digest.update(data)
    return digest.hexdigest()

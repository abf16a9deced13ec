"""The route that gives a range as one MP4 download.

A clip is exported to the agent's data folder, as `headend clip` would export it, and unlinked at once. It stays open
for a minute after its last use, so that a player's range requests and a resumed download do not export it again.
"""

import asyncio
import hashlib
import logging
import os
import re
import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from aiohttp import web

from headend.agent.viewing.answers import RefusedError, Slots, send_from
from headend.agent.viewing.downloads import Downloads
from headend.agent.viewing.requests import Admission, Admitted, asked_range, nothing_recorded
from headend.agent.viewing.sources import Source, TimelineReader
from headend.archive import ExportError, NoRecordingError, Span, Stretch, Timeline
from headend.archive.errors import NotFoundError, TooManyFormatsError
from headend.archive.export import export_from
from headend.archive.timeline import merge
from headend.archive.times import from_micros, to_micros
from headend.model.bounds import MAX_DOWNLOAD_RANGE
from headend.tasks.supervision import race

EXPORTS_AT_ONCE, DOWNLOADS_AT_ONCE = 2, 8
_KEPT_SECONDS = 60
EXPORT_SECONDS = 900
# The agent's own files, and perhaps recordings, share the disk.
_LEFT_FREE_BYTES = 256 << 20
_NO_ROOM = "this streamer has no room on its disk for a clip of that length: ask for a shorter range"
log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Clip:
    """One range's file, which viewers who ask for it together share."""

    file: IO[bytes] | None = None
    size: int = 0
    digest: str = ""
    incomplete: bool = False  # it has a gap that a machine which did not answer might have filled
    final: bool = False  # another export of the range would hold no more
    users: int = 0
    expiry: asyncio.TimerHandle | None = None
    exporting: asyncio.Lock = field(default_factory=asyncio.Lock)


class ClipRoute:
    """Exports clips into `folder`, which is emptied of what a crash left there, and sends them."""

    def __init__(
        self, reader: TimelineReader, admission: Admission, folder: Path, downloads: Downloads | None = None
    ) -> None:
        self._downloads = downloads
        self._reader, self._admission, self._folder = reader, admission, folder
        self._clips: dict[tuple[str, datetime, datetime], _Clip] = {}
        self._exporting = Slots(EXPORTS_AT_ONCE, "clips")
        self._sending = Slots(DOWNLOADS_AT_ONCE, "downloads")
        shutil.rmtree(folder, ignore_errors=True)

    async def answer(self, request: web.Request) -> web.StreamResponse:
        wanted = asked_range(request, MAX_DOWNLOAD_RANGE, needs_end=True)
        admitted = self._admission.admit(request, wanted)
        assert wanted.end is not None
        async with self._sending.taken(), self._using((admitted.stream, wanted.start, wanted.end)) as clip:
            await race(self._export(clip, admitted, wanted.start, wanted.end), _left(request))
            if not clip.file:
                raise RefusedError(503, "the viewer left before the clip was ready")
            name = f"{re.sub(r'[^A-Za-z0-9._-]', '_', admitted.stream)}-{wanted.start:%Y%m%dT%H%M%SZ}"
            name += "-incomplete.mp4" if clip.incomplete else ".mp4"
            headers = {
                "Content-Type": "video/mp4",
                "Content-Disposition": f'attachment; filename="{name}"',
                "Cache-Control": admitted.cache_control(_KEPT_SECONDS if clip.final else 0),
                "ETag": f'"{clip.digest}"',
            }
            if self._downloads:
                await self._downloads.record(admitted, wanted.start, wanted.end, request.remote)
            read = partial(self._reader.in_thread, os.pread, clip.file.fileno())
            return await send_from(request, read, clip.size, headers)

    @asynccontextmanager
    async def _using(self, key: tuple[str, datetime, datetime]) -> AsyncIterator[_Clip]:
        clip = self._clips.setdefault(key, _Clip())
        clip.users += 1
        if clip.expiry:
            clip.expiry.cancel()
        for other in [other for other, idle in self._clips.items() if not idle.users][:-EXPORTS_AT_ONCE]:
            self._drop(other)
        try:
            yield clip
        finally:
            clip.users -= 1
            if not clip.users:
                kept = _KEPT_SECONDS if clip.final else 0
                clip.expiry = asyncio.get_running_loop().call_later(kept, self._drop, key)

    def _drop(self, key: tuple[str, datetime, datetime]) -> None:
        clip = self._clips.pop(key)
        if clip.expiry:
            clip.expiry.cancel()
        if clip.file:
            clip.file.close()

    async def _export(self, clip: _Clip, admitted: Admitted, start: datetime, end: datetime) -> None:
        async with clip.exporting:
            if clip.file:
                return
            asked = datetime.now(UTC)
            try:
                async with self._exporting.taken(), asyncio.timeout(EXPORT_SECONDS):
                    self._folder.mkdir(exist_ok=True)
                    with tempfile.TemporaryDirectory(dir=self._folder) as folder:
                        path, copies = Path(folder, "clip.mp4"), _Copies(self._reader, admitted.sources, self._folder)
                        exported = await export_from(copies, admitted.stream, start, end, path)
                        clip.incomplete = bool(exported.gaps and exported.unreachable)
                        clip.final = not clip.incomplete and end < asked
                        clip.file, clip.size, clip.digest = await self._reader.in_thread(_opened, path)
            except (NoRecordingError, NotFoundError) as error:
                raise nothing_recorded(isinstance(error, NoRecordingError)) from None
            except TooManyFormatsError as error:
                raise RefusedError(400, str(error)) from None
            except TimeoutError:
                raise RefusedError(503, "the clip took too long to export: ask for a shorter range") from None
            except (ExportError, OSError) as error:
                log.warning("cannot export a clip of %s: %s", admitted.stream, error)
                raise RefusedError(503, "this streamer could not export the clip; its log says why") from None


class _Copies:
    """Gives an export the sources of one stream, each named by its number."""

    def __init__(self, reader: TimelineReader, sources: Sequence[Source], folder: Path) -> None:
        self._reader, self._sources, self._folder = reader, list(sources), folder
        self._fetched = 0

    async def timeline(self, start: datetime, end: datetime) -> Timeline:
        held = await self._reader.held(self._sources, to_micros(start), to_micros(end))
        spans = {
            str(self._sources.index(source)): [Span(from_micros(first), from_micros(last)) for first, last in its]
            for source, its in held.spans.items()
        }
        return merge(spans, {} if held.complete else {"a machine": "it does not answer"}, start, end)

    async def download(self, stretch: Stretch, path: Path) -> None:
        video = self._reader.video(
            self._sources[int(stretch.streamer)], to_micros(stretch.start), to_micros(stretch.end)
        )
        with await self._reader.in_thread(path.open, "wb") as file:
            async with aclosing(video) as chunks:
                async for chunk in chunks:
                    self._fetched += len(chunk)
                    await self._reader.in_thread(self._write, file, chunk)

    def _write(self, file: IO[bytes], chunk: bytes) -> None:
        # Joining the pieces takes as much room again.
        if shutil.disk_usage(self._folder).free < EXPORTS_AT_ONCE * self._fetched + _LEFT_FREE_BYTES:
            raise RefusedError(507, _NO_ROOM)
        file.write(chunk)


async def _left(request: web.Request) -> None:
    """Return once the viewer has closed the connection."""
    while request.transport and not request.transport.is_closing():  # noqa: ASYNC110 (a transport has no event)
        await asyncio.sleep(0.25)


def _opened(path: Path) -> tuple[IO[bytes], int, str]:
    """Return a file, its size and a digest of it."""
    file = path.open("rb")
    return file, path.stat().st_size, hashlib.file_digest(file, "sha256").hexdigest()[:32]

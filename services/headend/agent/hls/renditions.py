"""Finds the HLS files of the streams that have renditions: in memory on the ingest, and at the ingest for an edge."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache

from headend.agent.hls.cache import File, FileCache, Origin, failure
from headend.agent.hls.playlists import Playlist
from headend.agent.reconcile.desired import DesiredStream
from headend.agent.transcode.pipes import Packager

_START_SECONDS = 20.0
_PLAYLIST = {"Content-Type": "application/vnd.apple.mpegurl", "Cache-Control": "no-cache"}
_MEDIA = {"Content-Type": "video/mp4", "Cache-Control": "max-age=3600"}


class RenditionFiles:
    """Answers for the streams that have renditions. Both mappings are changed in place by their owners.

    `copy_of` gives an edge's own copy of the renditions of a stream that has a standby.
    """

    def __init__(
        self,
        streams: Mapping[str, DesiredStream],
        packagers: Mapping[str, Packager],
        copy_of: Callable[[str, FileCache], Packager] | None = None,
    ) -> None:
        self._streams, self._packagers, self._copy_of = streams, packagers, copy_of

    async def get(self, cache: FileCache, stream: str, name: str) -> File | None:
        """Return a stream's file, or None if that is this machine's MediaMTX's to give."""
        if not name:  # its page
            return None
        packager = self._packagers.get(stream)
        if (desired := self._streams.get(stream)) is not None and desired.ingest_hls_url:
            if not (desired.standby_wanted and self._copy_of):
                return await cache.get(stream, name, Origin(desired.ingest_hls_url, desired.peer_key))
            packager = self._copy_of(stream, cache)
        if packager is None:
            return None
        if not packager.started.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(packager.started.wait(), _START_SECONDS)
        variants = packager.variants
        if text := variants.playlists.get(name):
            return File(200, _PLAYLIST, b"", _parsed(text))
        if data := variants.media.get(name):
            return File(200, _MEDIA, data)
        return failure(404, "the stream has no such file" if variants.playlists else "the stream has no video yet")


@lru_cache(maxsize=256)
def _parsed(text: str) -> Playlist:
    return Playlist.parse(text.encode())

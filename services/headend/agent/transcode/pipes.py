"""Reads each rendition's fragmented MP4 from ffmpeg, and keeps the result for the HLS port."""

import asyncio
import os
import secrets
import struct
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from headend.agent.transcode.variants import Fragment, Variants
from headend.archive.fmp4 import header_of, track_totals
from headend.model.stream import Rendition
from headend.tasks.supervision import background

_READ_AHEAD_BYTES = 1 << 20


class Packager:
    """Takes the renditions from one run of ffmpeg. `started` is set once they can be played, or never will be."""

    def __init__(self, renditions: Sequence[Rendition]) -> None:
        self.started = asyncio.Event()
        self.begin_run(renditions)

    def begin_run(self, renditions: Sequence[Rendition]) -> None:
        self.variants = Variants(renditions, secrets.token_hex(6))

    async def read(self, index: int, pipe: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError):
            file_type, movie = await _box(pipe), await _box(pipe)
            header = header_of(file_type, movie)
            self.variants.begin(index, header, file_type + movie)
            while (table := await _box(pipe))[4:8] == b"moof":
                ticks, size = track_totals(table, header.lead)
                fragment = Fragment(table + await _box(pipe), ticks / header.tracks[header.lead].scale, size)
                if ticks:  # the last one may hold only sound
                    self.variants.add(index, fragment, datetime.now(UTC))
                if self.variants.playlists:
                    self.started.set()


@asynccontextmanager
async def packaging(
    packagers: dict[str, Packager], stream: str, renditions: Sequence[Rendition]
) -> AsyncIterator[list[int]]:
    """Give a pipe for ffmpeg to write each rendition to. While the block runs, `packagers` has what is read."""
    if not renditions:
        yield []
        return
    packager, readers, pipes = Packager(renditions), [], []
    with ExitStack() as opened:
        for _ in renditions:
            reading, writing = os.pipe()
            opened.callback(os.close, writing)
            file, reader = opened.enter_context(os.fdopen(reading, "rb", 0)), asyncio.StreamReader(_READ_AHEAD_BYTES)
            protocol = partial(asyncio.StreamReaderProtocol, reader)
            transport, _protocol = await asyncio.get_running_loop().connect_read_pipe(protocol, file)
            opened.callback(transport.close)
            readers.append(reader)
            pipes.append(writing)
        packagers[stream] = packager
        try:
            async with background(*(packager.read(index, reader) for index, reader in enumerate(readers))):
                yield pipes
        finally:
            packager.started.set()
            if packagers.get(stream) is packager:  # the next run may have begun
                del packagers[stream]


async def _box(pipe: asyncio.StreamReader) -> bytes:
    heading = await pipe.readexactly(8)
    return heading + await pipe.readexactly(struct.unpack_from("!I", heading)[0] - 8)

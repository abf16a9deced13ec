"""Reads a stream's common timeline, from this machine's disks and from its peers. Times are in microseconds."""

import asyncio
import logging
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import IO, NamedTuple, TypeVar

import aiohttp

from headend.agent.archive.playback import play
from headend.agent.archive.segments import keyframes, quick_spans, recordings
from headend.agent.archive.server import ServedArchive, search
from headend.archive.fmp4 import SECOND, read_fragments, read_header
from headend.archive.machines import MachineError, answer_of
from headend.archive.times import from_micros, from_text, to_micros, to_text
from headend.v1.renderer_pb2 import StreamConfig

# A peer that is silent for this long is given up, and a player's buffer covers the wait.
_SILENT_SECONDS = 3.0
_LONGEST_WAIT_SECONDS = 20.0
# For this long after a silence, a peer is asked only if no other machine has the video.
_AVOID_SECONDS = 30.0
_MAX_DOWNLOAD_BYTES = 128 << 20
_CHUNK_BYTES = 1 << 18
# How much video of an agent that lists no keyframes is read to learn their interval.
_SAMPLE = 12 * SECOND
log = logging.getLogger(__name__)

T = TypeVar("T")
Interval = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Source:
    """One machine's archive of a stream, under its present name or a former one."""

    stream: str
    streamer: str = ""  # empty for this machine
    url: str = field(default="", compare=False)
    key: str = field(default="", repr=False, compare=False)


class Held(NamedTuple):
    """What each source holds of a range, best source first, and whether every one could say."""

    spans: dict[Source, list[Interval]]  # each is unbroken and of one format, and two may overlap
    complete: bool


class UnreadableError(Exception):
    """No machine that answered has the video, and some did not answer."""


def sources_of(config: StreamConfig) -> list[Source]:
    """Return where a stream's recordings may be. This machine comes first, since it costs no traffic."""
    own = [Source(config.name)] if config.serve_archive else []
    peers = [Source(config.name, peer.streamer, peer.archive_url, config.archive_key) for peer in config.archive_peers]
    former = [
        Source(archive.name, peer.streamer, peer.archive_url, archive.archive_key)
        for archive in config.former_archives
        for peer in archive.peers
    ]
    return own + peers + former


class TimelineReader:
    """Asks sources for spans, keyframes and video. `find` returns an archive that this machine serves."""

    def __init__(self, find: Callable[[str], ServedArchive | None]) -> None:
        self._find = find
        # Its own few threads, so that viewers cannot hold up the rest of the agent, nor its peers' requests.
        self._threads = ThreadPoolExecutor(4, "viewing")
        self._session: aiohttp.ClientSession | None = None
        self._silent_at: dict[str, float] = {}

    async def close(self) -> None:
        if self._session:
            await self._session.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def held(self, sources: Sequence[Source], start: int, end: int) -> Held:
        """Ask all sources at once what they hold of a range.

        One that was lately silent is asked only if the others hold nothing, so that it delays one viewer and not all.
        """
        prompt = [source for source in sources if not self._avoided(source)]
        answers = dict(zip(prompt, await asyncio.gather(*(self._spans(s, start, end) for s in prompt)), strict=True))
        if not any(spans for spans, _ in answers.values()):
            rest = [source for source in sources if source not in answers]
            answers |= zip(rest, await asyncio.gather(*(self._spans(s, start, end) for s in rest)), strict=True)
        complete = all(source in answers and answers[source][1] for source in sources)
        return Held({source: spans for source, (spans, _) in answers.items() if spans}, complete)

    def in_order(self, sources: Sequence[Source], preferred: Callable[[Source], bool]) -> list[Source]:
        """Return the sources in the order in which to try them."""
        return sorted(sources, key=lambda source: (self._avoided(source), not preferred(source)))

    @asynccontextmanager
    async def moment(self, config: StreamConfig, at: int) -> AsyncIterator[IO[bytes] | None]:
        """Yield a temporary fragmented MP4 that runs from the keyframe before `at` and ends with the frame at `at`.

        It is None if nothing is recorded at that time. Raises UnreadableError.
        """
        held = await self.held(sources_of(config), at, at + SECOND // 100)
        complete = held.complete
        for source in held.spans:
            try:
                async with self.downloaded(source, at, at + SECOND // 100) as file:
                    if read_header(file.fileno()):
                        yield file
                        return
            except MachineError:
                complete = False
        if not complete:
            raise UnreadableError
        yield None

    @asynccontextmanager
    async def downloaded(self, source: Source, start: int, end: int, *, enough: int = 0) -> AsyncIterator[IO[bytes]]:
        """Yield a temporary file with a short range of `video`, or `enough` bytes of it. Raises MachineError."""
        with tempfile.TemporaryFile() as file:
            async with aclosing(self.video(source, start, end)) as chunks:
                async for chunk in chunks:
                    await self.in_thread(file.write, chunk)
                    if 0 < enough <= file.tell():
                        break
                    if file.tell() > _MAX_DOWNLOAD_BYTES:
                        raise MachineError(f"a few seconds of video take over {_MAX_DOWNLOAD_BYTES >> 20} MiB")
            await self.in_thread(file.seek, 0)
            yield file

    async def video(self, source: Source, start: int, end: int) -> AsyncGenerator[bytes, None]:
        """Yield one source's MP4 from the keyframe at or before `start`, until `end` or a gap. Raises MachineError."""
        if source.streamer:
            async with self._get(source, "video", start, end) as response:
                async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                    yield chunk
            return
        found, complete = await self.in_thread(search, recordings, self._own(source), start, end)
        if not (found or complete):
            raise MachineError("this machine cannot read all of its archive folders")
        fragments = play(found, start, end)
        with _own_disks():
            while data := await self.in_thread(_next_chunk, fragments):
                yield data

    async def keyframes(self, source: Source, start: int, end: int) -> tuple[list[int], int]:
        """Return the times of keyframes from the one at or before `start` on, and until when the list is whole.

        That is before `end` for an agent that cannot list them. Raises MachineError.
        """
        if not source.streamer:
            found, _ = await self.in_thread(search, recordings, self._own(source), start, end)
            with _own_disks():
                return await self.in_thread(keyframes, found, start, end), end
        async with self._get(source, "keyframes", start, end, also=404) as response:
            if response.status == 200:
                return [to_micros(from_text(each)) for each in (await response.json())["keyframes"]], end
        end = min(end, start + _SAMPLE)
        async with self.downloaded(source, start, end) as file:
            return await self.in_thread(_keyframes_in, file.fileno()), end

    async def _spans(self, source: Source, start: int, end: int) -> tuple[list[Interval], bool]:
        try:
            if not source.streamer:
                return await self.in_thread(search, quick_spans, self._own(source), start, end)
            async with self._get(source, "spans", start, end) as response:
                answer = await response.json(content_type=None)
                rows = answer["spans"]
                spans = [(to_micros(from_text(row["start"])), to_micros(from_text(row["end"]))) for row in rows]
                return spans, bool(answer["complete"])
        except MachineError as error:
            log.debug("cannot list %s on %s: %s", source.stream, source.streamer or "this machine", error)
            return [], False

    def _own(self, source: Source) -> ServedArchive:
        if served := self._find(source.stream):
            return served
        raise MachineError("this machine does not serve that archive")

    def _avoided(self, source: Source) -> bool:
        return time.monotonic() < self._silent_at.get(source.streamer, -_AVOID_SECONDS) + _AVOID_SECONDS

    @asynccontextmanager
    async def _get(
        self, source: Source, what: str, start: int, end: int, also: int = 204
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        self._session = self._session or aiohttp.ClientSession()
        query = {"stream": source.stream, "from": to_text(from_micros(start)), "to": to_text(from_micros(end))}
        # A peer reads a header of every file in the range before it answers.
        patience = min(_SILENT_SECONDS + (end - start) / (3600 * SECOND), _LONGEST_WAIT_SECONDS)
        asked, answered = time.monotonic(), False
        try:
            async with answer_of(
                self._session, "GET", source.url, what, query, patience, key=source.key, also=also
            ) as response:
                answered = True
                self._silent_at.pop(source.streamer, None)
                yield response
        except MachineError:
            if not answered and time.monotonic() - asked >= _SILENT_SECONDS:
                self._silent_at[source.streamer] = time.monotonic()
            raise
        except (ValueError, KeyError, TypeError):
            raise MachineError(f"what answers at {source.url} is not an archive server") from None


@contextmanager
def _own_disks() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MachineError(f"this machine cannot read its archive: {error.strerror}") from None


def _next_chunk(fragments: Iterator[bytes]) -> bytes:
    chunk = bytearray()
    for fragment in fragments:
        chunk += fragment
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)


def _keyframes_in(file: int) -> list[int]:
    if not (header := read_header(file)):
        return []
    return [s.start for samples in read_fragments(file, header) for s in samples if s.key and s.track == header.lead]

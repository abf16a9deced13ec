"""Reads one stream from another machine's archive, at a limited rate and checked against a SHA-256."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import aiohttp

from headend.agent.replication.ranges import Range
from headend.archive.times import from_micros, from_text, to_micros, to_text
from headend.rpc.streamer_tls import streamer_context, untrusted

_CHUNK_BYTES = 1 << 18
_TIMEOUT = aiohttp.ClientTimeout(connect=5, sock_read=60)


class CopyError(Exception):
    """Footage cannot be copied for now. The message says why, and holds no key."""


class UnreachableError(CopyError):
    """The peer does not answer, so it would not for another stream either."""


@dataclass(frozen=True, slots=True)
class Source:
    """One stream's archive on another machine."""

    stream: str
    streamer: str
    url: str
    key: str = field(repr=False)


class PeerClient:
    """Makes the requests to peers. All downloads together keep to `kbps`."""

    def __init__(self, kbps: int) -> None:
        self._kbps = kbps
        self._paid_until = 0.0

    async def spans(self, source: Source, within: Range) -> tuple[list[Range], bool]:
        """Return what the peer holds of a range, and whether it could read all of its disks."""
        async with _get(source, "spans", within) as response:
            answer = await response.json(content_type=None)
            spans = [(to_micros(from_text(row["start"])), to_micros(from_text(row["end"]))) for row in answer["spans"]]
            return spans, bool(answer["complete"])

    async def download(self, source: Source, within: Range, write: Callable[[bytes], Awaitable[None]]) -> None:
        """Pass the video of a range to `write`. Raises CopyError unless it is exactly what the peer reads again."""
        received = await self._read(source, within, write)
        async with _get(source, "checksum", within, also=404) as response:
            expected = None if response.status == 404 else (await response.json(content_type=None))["sha256"]
        # An older agent gives no checksum, and so is read twice.
        if received != (expected or await self._read(source, within, None)):
            raise CopyError(f"the video from {source.streamer} does not match its checksum")

    async def _read(self, source: Source, within: Range, write: Callable[[bytes], Awaitable[None]] | None) -> str:
        digest, now = hashlib.sha256(), asyncio.get_running_loop().time
        async with _get(source, "video", within, also=204) as response:
            async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                digest.update(chunk)
                if write:
                    await write(chunk)
                # A moment of credit makes up for the time that reading and writing took.
                self._paid_until = max(self._paid_until, now() - 0.1) + 8 * len(chunk) / (1000 * self._kbps)
                await asyncio.sleep(self._paid_until - now())
        return digest.hexdigest()


@asynccontextmanager
async def _get(source: Source, what: str, within: Range, also: int = 200) -> AsyncIterator[aiohttp.ClientResponse]:
    name = source.streamer
    if not source.url:
        raise UnreachableError(f"{name} has no archive address")
    query = {"stream": source.stream, "from": to_text(from_micros(within[0])), "to": to_text(from_micros(within[1]))}
    url, headers = f"{source.url.rstrip('/')}/v1/{what}", {"Authorization": f"Bearer {source.key}"}
    try:
        async with aiohttp.request(
            "GET", url, params=query, headers=headers, allow_redirects=False, timeout=_TIMEOUT, ssl=streamer_context()
        ) as response:
            if response.status == 401:
                raise CopyError(f"{name} refused the key; its config may be behind")
            if response.status == 503:
                raise CopyError(f"{name} cannot read all of its archive folders")
            if response.status not in (200, also):
                raise CopyError(f"{name} answered with status {response.status}")
            yield response
    # The library's own errors are not chained, since they can hold the request's headers.
    except aiohttp.ClientConnectorCertificateError as error:
        raise UnreachableError(untrusted(name, error.certificate_error)) from None
    except (TimeoutError, aiohttp.ClientConnectorError):
        raise UnreachableError(f"{name} does not answer at {source.url}") from None
    except aiohttp.ClientError:
        raise CopyError(f"the answer from {name} broke off") from None
    except (ValueError, KeyError, TypeError):
        raise CopyError(f"what answers at {source.url} is not an archive server") from None

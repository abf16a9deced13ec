"""Opens what ffmpeg reads, and gives the options with which it reads it."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import aiohttp
import psutil

from headend.agent.reconcile.conversions import Conversion
from headend.agent.reconcile.sources import is_address
from headend.agent.remux.http_source import explained, http_source, read_up_to
from headend.agent.remux.manifests import Content, SourceError, sniff
from headend.agent.remux.proxy import ENTRY_URL, Proxy
from headend.agent.settings import address
from headend.agent.udp_buffers import WANTED_BYTES
from headend.model.urls import DatagramSource, datagram_source

_SEGMENT_FORMATS = "mpegts,mov,matroska,aac,ac3,eac3,mp3,webvtt"
_FIFO_PACKETS = 100_000  # of 188 bytes; memory is taken only as far as it fills
# What was read while ffmpeg probed is dropped. It would come in one burst, and a recorder would misplace it.
_LIVE = ("-fflags", "+nobuffer")


@dataclass(frozen=True, slots=True)
class Input:
    """An open input."""

    arguments: Sequence[str]
    content: Content | None = None  # of an HTTP source
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    data: AsyncIterator[bytes] | None = None  # for ffmpeg's standard input
    error: Callable[[], str] = str  # gives why the source failed, where the agent knows that better than ffmpeg


@asynccontextmanager
async def opened(conversion: Conversion, input_url: str) -> AsyncIterator[Input]:
    """Open the conversion's source, or else the stream's input path at `input_url`. Raises SourceError."""
    if not conversion.source:
        probe = [] if conversion.transcode else ["-fpsprobesize", "0"]  # only an encoder needs the frame rate
        yield Input(
            [*_LIVE, *probe, "-rtsp_transport", "tcp", "-timeout", "15000000", *_only("rtsp", "tcp", input_url)]
        )
    elif not conversion.source.startswith("http"):
        yield Input(_udp_arguments(datagram_source(conversion.source)))
    else:
        async with _opened_http(conversion) as http_input:
            yield http_input


@asynccontextmanager
async def _opened_http(conversion: Conversion) -> AsyncIterator[Input]:
    async with http_source(conversion.source, conversion.options) as source:
        async with await source.get(source.url) as response:
            head = await read_up_to(response)
            if (content := sniff(head)) is None:
                raise SourceError("it sends neither HLS, DASH, MPEG-TS, MJPEG nor FLV: is it a web page?")
            if content not in (Content.HLS, Content.DASH):
                # A server may begin with a burst. Reading a little fast keeps up with one whose clock is fast.
                pace = ["-readrate", "1.001"]
                if content is Content.MJPEG:
                    pace = [*_LIVE, "-use_wallclock_as_timestamps", "1", "-framerate", "60", "-fpsprobesize", "0"]
                yield Input([*pace, *_only(content, "pipe", "pipe:0")], content, data=_body(head, response))
                return
        proxy = Proxy(source)
        async with proxy.listening():
            arguments = ["-readrate", "1", *(["-http_persistent", "0"] if content is Content.HLS else [])]
            arguments += _only(content, "http,tcp,crypto,data", ENTRY_URL, _SEGMENT_FORMATS)
            yield Input(arguments, content, proxy.environment, error=lambda: proxy.error)


async def _body(head: bytes, response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    yield head
    with explained():
        async for chunk in response.content.iter_any():
            yield chunk


async def feed(data: AsyncIterator[bytes], pipe: asyncio.StreamWriter) -> None:
    """Copy `data` to ffmpeg until either ends. Raises SourceError."""
    with suppress(ConnectionError):
        async for chunk in data:
            pipe.write(chunk)
            await pipe.drain()
        pipe.close()


def _udp_arguments(source: DatagramSource) -> list[str]:
    # Left to itself, ffmpeg takes unicast on every interface.
    local = _interface_address(source.interface) if source.is_multicast else source.group
    query = {
        "buffer_size": WANTED_BYTES,
        "timeout": 10_000_000,
        "localaddr": local,
        "sources": ",".join(source.sources),
    }
    rtp = source.scheme == "rtp"
    if not rtp:
        query |= {"fifo_size": _FIFO_PACKETS, "overrun_nonfatal": 1}
    place = address(source.group or "0.0.0.0", source.port)
    url = f"{place}?{'&'.join(f'{name}={value}' for name, value in query.items() if value)}"
    return [*_LIVE, *(_only("rtp", "rtp,udp", f"rtp://{url}") if rtp else _only("mpegts", "udp", f"udp://{url}"))]


def _interface_address(name: str) -> str:
    if is_address(name):
        return name
    addresses = [entry.address for entry in psutil.net_if_addrs().get(name, ()) if entry.family == socket.AF_INET]
    if name and not addresses:
        raise SourceError(f"this machine has no interface {name} with an IPv4 address")
    return addresses[0] if addresses else ""


def _only(demuxer: str, protocols: str, url: str, inner_formats: str = "") -> list[str]:
    formats = f"{demuxer},{inner_formats}".rstrip(",")
    return ["-protocol_whitelist", protocols, "-format_whitelist", formats, "-f", demuxer, "-i", url]

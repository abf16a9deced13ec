"""Plays one path's video track from this machine's MediaMTX, over RTSP."""

import asyncio
import re
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_TIMEOUT_SECONDS = 10.0
_VIDEO_CONTROL = re.compile(r"^m=video.*?^a=control:\S*?(trackID=\d+)", re.MULTILINE | re.DOTALL)


class SampleError(Exception):
    """MediaMTX refused a sample or ended it, as it does when the path loses its source."""


class Sample:
    """One RTSP session."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, key: str) -> None:
        self._reader, self._writer = reader, writer
        self._headers = f"Authorization: Basic {b64encode(f'agent:{key}'.encode()).decode()}\r\n"
        self._sequence = 0

    async def play(self, url: str) -> None:
        """Ask for the first video track at `url`."""
        track = _VIDEO_CONTROL.search((await self._request("DESCRIBE", url))[1])
        if track is None:
            raise SampleError("it has no video track")
        transport = "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
        headers, _ = await self._request("SETUP", f"{url}/{track[1]}", transport)
        self._headers += f"Session: {headers['session'].partition(';')[0]}\r\n"
        await self._request("PLAY", url)

    async def packet(self) -> bytes:
        """Wait for the next RTP packet."""
        while True:
            heading = await self._reader.readexactly(4)
            packet = await self._reader.readexactly(int.from_bytes(heading[2:]))
            if heading[:2] == b"$\0":
                return packet

    async def _request(self, method: str, url: str, more: str = "") -> tuple[dict[str, str], str]:
        self._sequence += 1
        self._writer.write(f"{method} {url} RTSP/1.0\r\nCSeq: {self._sequence}\r\n{self._headers}{more}\r\n".encode())
        while (start := await self._reader.readexactly(4)).startswith(b"$"):  # a packet can overtake PLAY's answer
            await self._reader.readexactly(int.from_bytes(start[2:]))
        status, *lines = (start + await self._reader.readuntil(b"\r\n\r\n")).decode(errors="replace").splitlines()
        if not status.startswith("RTSP/1.0 200"):
            raise SampleError(status)
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        body = await self._reader.readexactly(int(headers.get("content-length", 0)))
        return headers, body.decode(errors="replace")


@asynccontextmanager
async def sampling(address: str, path: str, key: str) -> AsyncIterator[Sample]:
    """Play a path's video track from `HOST:PORT` during the block. Raises SampleError, also from within the block."""
    host, _, port = address.rpartition(":")
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS) as deadline:
            reader, writer = await asyncio.open_connection(host.strip("[]"), int(port))
            try:
                sample = Sample(reader, writer, key)
                await sample.play(f"rtsp://{address}/{path}")
                deadline.reschedule(None)
                yield sample
            finally:
                writer.close()
    except (OSError, EOFError) as error:
        raise SampleError(str(error)) from error

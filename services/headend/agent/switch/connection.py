"""Answers one RTSP connection on which this machine's MediaMTX, or a probe, pulls a stream from the switch."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Callable, Mapping
from hmac import compare_digest
from typing import cast
from urllib.parse import unquote, urlsplit

from headend.agent.reconcile.desired import DesiredStream
from headend.agent.switch.rtsp import Message, Parser, encoded
from headend.agent.switch.session import Session
from headend.agent.switch.tracks import description_of

_REQUEST_SECONDS = 10.0  # for each request until it plays
_MOST_WAITING_REQUESTS = 16
_MOST_UNSENT_BYTES = 32 << 20
_TRACK = re.compile(r"trackID=(\d{1,3})")
_CHANNEL = re.compile(r"interleaved=(\d{1,3})")
_METHODS = "OPTIONS, DESCRIBE, SETUP, PLAY, GET_PARAMETER, TEARDOWN"


class Connection(asyncio.Protocol):
    """Serves one stream to a client that has its peer key. `session_of` makes the session for a stream's name."""

    def __init__(
        self, streams: Mapping[str, DesiredStream], session_of: Callable[[str], Session], tasks: asyncio.TaskGroup
    ) -> None:
        self._streams, self._session_of, self._tasks = streams, session_of, tasks
        self._parser = Parser()
        self._requests: asyncio.Queue[Message] = asyncio.Queue(_MOST_WAITING_REQUESTS)
        self._session: Session | None = None
        self._track_count = 0
        self._channels: dict[int, int] = {}
        self._playing = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._task = self._tasks.create_task(self._serve())

    def connection_lost(self, exc: Exception | None) -> None:
        self._task.cancel()

    def data_received(self, data: bytes) -> None:
        try:
            for item in self._parser.read(data):
                if isinstance(item, Message) and self._playing:
                    self._answer(item, "200 OK")  # MediaMTX keeps the session alive, or ends it and hangs up
                elif isinstance(item, Message):
                    self._requests.put_nowait(item)
        except (ValueError, asyncio.QueueFull):
            self._transport.abort()

    async def _serve(self) -> None:
        try:
            while not self._playing:
                try:
                    request = await asyncio.wait_for(self._requests.get(), _REQUEST_SECONDS)
                except TimeoutError:
                    return
                await self._handle(request)
            assert self._session is not None
            await self._session.play(self._channels, self._write)
        finally:
            self._transport.abort()
            if self._session is not None:
                self._session.close()

    async def _handle(self, request: Message) -> None:
        method, url, *_ = request.words
        track, channel = _TRACK.search(url), _CHANNEL.search(request.headers.get("transport", ""))
        if method == "OPTIONS":
            self._answer(request, "200 OK", {"Public": _METHODS})
        elif method == "DESCRIBE" and self._session is None:
            await self._describe(request)
        elif method == "SETUP" and track and channel and int(track[1]) < self._track_count and int(channel[1]) < 255:
            first = self._channels[int(track[1])] = int(channel[1])
            self._answer(request, "200 OK", {"Transport": f"RTP/AVP/TCP;unicast;interleaved={first}-{first + 1}"})
        elif method == "PLAY" and self._channels:
            self._answer(request, "200 OK")
            self._playing = True
        else:
            self._answer(request, "400 Bad Request")

    async def _describe(self, request: Message) -> None:
        url = request.words[1].partition("?")[0]
        try:
            stream = self._streams.get(unquote(urlsplit(url).path).strip("/"))
            password = b64decode(request.headers.get("authorization", "").partition(" ")[2]).partition(b":")[2]
        except ValueError:
            stream, password = None, b""
        if stream is None or not stream.standby_wanted or not compare_digest(password, stream.peer_key.encode()):
            self._answer(request, "401 Unauthorized", {"WWW-Authenticate": 'Basic realm="switch"'})
            return
        self._session = self._session_of(stream.name)
        tracks = await self._session.begin()
        self._track_count = len(tracks)
        if tracks:
            headers = {"Content-Type": "application/sdp", "Content-Base": f"{url}/"}
            self._answer(request, "200 OK", headers, description_of(tracks))
        else:
            self._answer(request, "404 Not Found")

    def _answer(self, request: Message, status: str, headers: Mapping[str, str] | None = None, body: str = "") -> None:
        usual = {"CSeq": request.headers.get("cseq", 0), **({"Session": 1} if self._channels else {})}
        self._write(encoded(f"RTSP/1.0 {status}", {**usual, **(headers or {})}, body))

    def _write(self, data: bytes) -> None:
        if self._transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:  # MediaMTX hangs
            self._transport.abort()
        if not self._transport.is_closing():
            self._transport.write(data)

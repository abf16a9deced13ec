"""Pulls a stream from one peer, over RTSP with its packets on the same TCP or TLS connection."""

import asyncio
import os
import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from typing import cast
from urllib.parse import unquote, urlsplit

from headend.agent.reconcile.paths import NO_FRAME_SECONDS
from headend.agent.switch.choice import Activity
from headend.agent.switch.frames import HEADING, Frame, FrameAssembler, TrackClock
from headend.agent.switch.rtsp import Message, Parser, encoded
from headend.agent.switch.tracks import Track, lead_track, parse_tracks
from headend.rpc.streamer_tls import streamer_context, untrusted

_CONNECT_SECONDS = 8.0
_CHECK_SECONDS = 2.0
_KEEPALIVE_SECONDS = 20.0
_JOIN_SECONDS = 0.1  # a frame that comes this soon after PLAY may lack its beginning
_SHORTEST_PACKET = HEADING + 12
_ERROR_BY_STATUS = {"400": "it does not run the stream yet", "401": "it refuses the key", "404": "it has no video"}
_RECEIVED = memoryview(bytearray(1 << 17))  # shared: the event loop reads one connection at a time


class _FeedError(Exception):
    """The pull has failed. The text is for an operator."""


class Feed(asyncio.BufferedProtocol):
    """One pull, which `run` makes. `received` is given each whole frame. With `lead_only`, no other track is pulled."""

    def __init__(self, url: str, received: Callable[["Feed", Frame], None], *, lead_only: bool = False) -> None:
        self.activity = Activity(time.monotonic())
        self.tracks: list[Track] = []  # empty until the peer plays
        self.lead = 0
        self.error = ""  # why it has ended
        self.answered = False  # the peer has said anything at all
        self._url, self._received, self._lead_only = urlsplit(url), received, lead_only
        credentials, _, self._place = self._url.netloc.rpartition("@")
        self._headers: dict[str, object] = {
            "Authorization": f"Basic {b64encode(unquote(credentials).encode()).decode()}"
        }
        self._address = f"{self._url.scheme}://{self._place}{self._url.path}"
        self._parser, self._requests = Parser(), 0
        self._answers: asyncio.Queue[Message | _FeedError] = asyncio.Queue()
        self._assemblers: dict[int, FrameAssembler] = {}  # by channel
        self._whole_from = 0.0
        self._transport: asyncio.Transport | None = None

    @property
    def clocks(self) -> list[TrackClock]:
        return [assembler.clock for assembler in self._assemblers.values()]

    async def run(self) -> None:
        """Pull until the peer fails or has long been silent, and leave the reason in `error`."""
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self._play()
            await self._stay()
        except _FeedError as error:
            self.error = str(error)
        except TimeoutError:
            self.error = f"no answer from {self._place}"
        except ssl.SSLCertVerificationError as error:
            self.error = untrusted(self._place, error)
        except OSError as error:
            why = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error
            self.error = f"cannot reach {self._place}: {why}"
        except (ValueError, KeyError):
            self.error = f"{self._place} does not answer as a streamer does"
        finally:
            self.activity.closed = True
            if self._transport is not None:
                self._transport.abort()

    async def _play(self) -> None:
        secure = self._url.scheme == "rtsps"
        host, port = self._url.hostname or "", self._url.port or (322 if secure else 554)
        tls = streamer_context() if secure else None
        await asyncio.get_running_loop().create_connection(lambda: self, host, port, ssl=tls)
        described = await self._request("DESCRIBE", self._address, Accept="application/sdp")
        tracks = parse_tracks(described.body)
        if any(len(unit) > 0xFF00 for track in tracks for unit in track.parameter_sets):
            raise ValueError("a parameter set does not fit a packet")
        self.lead = lead_track(tracks)
        for index in [self.lead] if self._lead_only else range(len(tracks)):
            control = tracks[index].control
            url = control if "://" in control else f"{self._address}/{control}"
            transport = f"RTP/AVP/TCP;unicast;interleaved={2 * index}-{2 * index + 1}"
            answer = await self._request("SETUP", url, Transport=transport)
            self._headers["Session"] = answer.headers["session"].partition(";")[0]
            self._assemblers[2 * index] = FrameAssembler(index, tracks[index])
        self.tracks, self._whole_from = tracks, time.monotonic() + _JOIN_SECONDS  # a packet can overtake the answer
        await self._request("PLAY", self._address)

    async def _stay(self) -> None:
        asked = time.monotonic()
        while True:
            try:
                async with asyncio.timeout(_CHECK_SECONDS):
                    if isinstance(answer := await self._answers.get(), _FeedError):
                        raise answer
            except TimeoutError:
                pass
            now = time.monotonic()
            if now - max(self.activity.heard, self.activity.opened) >= NO_FRAME_SECONDS:
                raise _FeedError(f"no video frame has come from it for {NO_FRAME_SECONDS:g} s")
            if now - asked >= _KEEPALIVE_SECONDS:
                asked = now
                self._send("OPTIONS", self._address)

    def _send(self, method: str, url: str, **headers: str) -> None:
        assert self._transport is not None
        self._requests += 1
        self._transport.write(encoded(f"{method} {url} RTSP/1.0", {"CSeq": self._requests, **self._headers, **headers}))

    async def _request(self, method: str, url: str, **headers: str) -> Message:
        self._send(method, url, **headers)
        if isinstance(answer := await self._answers.get(), _FeedError):
            raise answer
        if (status := answer.words[1]) != "200":
            raise _FeedError(_ERROR_BY_STATUS.get(status, f"{self._place} does not answer as a streamer does"))
        return answer

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self._answers.put_nowait(_FeedError("it has ended the connection"))

    def get_buffer(self, sizehint: int) -> memoryview:
        return _RECEIVED

    def buffer_updated(self, nbytes: int) -> None:
        try:
            items = self._parser.read(_RECEIVED[:nbytes])
        except ValueError:
            self._answers.put_nowait(_FeedError(f"{self._place} does not answer as a streamer does"))
            return
        now, activity, lead_channel = time.monotonic(), self.activity, 2 * self.lead
        for item in items:
            if isinstance(item, Message):
                self.answered = True
                self._answers.put_nowait(item)
            elif len(item) >= _SHORTEST_PACKET and (assembler := self._assemblers.get(item[1])) and self.tracks:
                if item[1] == lead_channel:
                    activity.heard = now
                for frame in assembler.add(item, now):
                    if frame.track == self.lead:
                        activity.frame_seconds = assembler.clock.step / assembler.clock.rate
                        whole, self._whole_from = frame.time >= self._whole_from, 0.0
                        if not whole and self.tracks[self.lead].video_codec:
                            continue
                    self._received(self, frame)

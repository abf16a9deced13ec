"""Serves HTTP and RTSP on one port. All ten ports of an agent are spoken for, and the switch needs one on loopback."""

import asyncio
from collections.abc import Callable

_RTSP_STARTS = (b"OPTIONS rtsp", b"DESCRIBE rtsp")


class SharedPort(asyncio.Protocol):
    """Hands a new connection to `rtsp` if it begins as RTSP does, and otherwise to `http`."""

    def __init__(self, http: Callable[[], asyncio.Protocol], rtsp: Callable[[], asyncio.Protocol]) -> None:
        self._http, self._rtsp, self._start = http, rtsp, b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._start += data
        is_rtsp = self._start.startswith(_RTSP_STARTS)
        if is_rtsp or not any(start.startswith(self._start) for start in _RTSP_STARTS):
            protocol = self._rtsp() if is_rtsp else self._http()
            self._transport.set_protocol(protocol)
            protocol.connection_made(self._transport)
            protocol.data_received(self._start)

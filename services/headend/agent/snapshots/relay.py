"""Lets an edge get a live picture from the stream's ingest, which has the video anyway."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

import aiohttp

from headend.agent.component import Component
from headend.agent.snapshots.live import KEYFRAME_WAIT_SECONDS
from headend.agent.viewing.answers import RefusedError
from headend.rpc.streamer_tls import streamer_context
from headend.v1.renderer_pb2 import StreamConfig

_TIMEOUT = aiohttp.ClientTimeout(total=KEYFRAME_WAIT_SECONDS + 15, sock_connect=3)
_LARGEST_PICTURE_BYTES = 32 << 20


class Relayed(NamedTuple):
    """The ingest's picture, and the figures of its headers."""

    jpeg: bytes
    age_seconds: float
    refresh_seconds: float


class Relay(Component):
    """Asks ingests for pictures, with each stream's peer key. `taken` tells when the standby is to be asked instead."""

    def __init__(self, taken: Callable[[str], str]) -> None:
        self._taken = taken
        self._session: aiohttp.ClientSession | None = None

    async def run(self) -> None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=_TIMEOUT) as self._session:
            await asyncio.Future()

    async def picture(self, config: StreamConfig, query: Mapping[str, str]) -> Relayed | None:
        """Return the ingest's picture, or None if it cannot be asked. Raises RefusedError with the ingest's reason."""
        stands_in = config.HasField("standby") and config.standby.streamer == self._taken(config.name)
        peer = config.standby if stands_in else config.ingest
        if not (self._session and peer.archive_url):
            return None
        try:
            async with self._session.get(
                f"{peer.archive_url.rstrip('/')}/v1/view/snapshot.jpg",
                params={**query, "stream": config.name},
                headers={"Authorization": f"Bearer {config.peer_key}"},
                allow_redirects=False,
                ssl=streamer_context(),
            ) as answer:
                if answer.content_length is None or answer.content_length > _LARGEST_PICTURE_BYTES:
                    return None
                if answer.status == 503:
                    raise RefusedError(503, (await answer.text()).strip())
                if answer.status != 200:
                    return None
                age, refresh = (int(answer.headers.get(name, 0)) for name in ("Age", "Refresh"))
                return Relayed(await answer.read(), age, refresh)
        except (aiohttp.ClientError, TimeoutError, ValueError):
            return None

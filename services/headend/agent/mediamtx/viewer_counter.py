"""The component that keeps the count of viewers current, by asking MediaMTX which connections are still open."""

import time
from dataclasses import replace
from http import HTTPStatus

import aiohttp

from headend.agent.component import Component
from headend.agent.reconcile.paths import Observations
from headend.agent.reconcile.viewers import ViewerCount
from headend.agent.settings import LOOPBACK, address
from headend.tasks.retries import repeat

_PAUSE_SECONDS = 1.0
_ALL_ON_ONE_PAGE = {"itemsPerPage": 1_000_000}
# The API's lists of connections, by the protocol that an access check names.
_LISTS = {
    "rtsp": ("rtspconns", "rtspsconns"),
    "rtmp": ("rtmpconns", "rtmpsconns"),
    "srt": ("srtconns",),
    "webrtc": ("webrtcsessions",),
}


class ViewerCounter(Component):
    """Fills in `Observations.viewer_counts`. It asks only about the protocols on which a viewer has come."""

    def __init__(self, count: ViewerCount, api_port: int, api_key: str) -> None:
        self._count, self._api_port, self._api_key = count, api_port, api_key

    async def observe(self, observed: Observations) -> Observations:
        return replace(observed, viewer_counts=self._count.reported)

    async def run(self) -> None:
        async with aiohttp.ClientSession(
            f"http://{address(LOOPBACK, self._api_port)}",
            headers={"Authorization": f"Bearer {self._api_key}"},
            timeout=aiohttp.ClientTimeout(total=5),
        ) as api:
            await repeat(lambda: self._recount(api), pause=_PAUSE_SECONDS)

    async def _recount(self, api: aiohttp.ClientSession) -> None:
        open_ids: set[str] = set()
        try:
            for protocol in self._count.protocols:
                for kind in _LISTS.get(protocol, ()):
                    open_ids |= await _open_ids(api, kind)
        except (aiohttp.ClientError, TimeoutError):
            return  # MediaMTX is restarting or busy, and the last count stands
        self._count.recount(open_ids, time.monotonic())


async def _open_ids(api: aiohttp.ClientSession, kind: str) -> set[str]:
    """Return the ids in one list. An RTSP connection with no session has only asked what the stream holds."""
    async with api.get(f"/v3/{kind}/list", params=_ALL_ON_ONE_PAGE) as response:
        if response.status == HTTPStatus.NOT_FOUND:  # that listener is off
            return set()
        response.raise_for_status()
        return {item["id"] for item in (await response.json())["items"] if item.get("session", True)}

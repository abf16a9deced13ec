"""`/playlist.m3u`: the channels that the caller may watch, as an extended M3U playlist.

M3U has no escapes. So a character that would end a line or an attribute is replaced by one that reads the same.
"""

import asyncio
import math
import re
from urllib.parse import quote

from aiohttp import web

from headend.console.viewer_requests import HEADERS, ViewerError, Viewing, with_token
from headend.v1.clients_pb2 import ListChannelsRequest, ListedChannel

MAX_LISTS_AT_ONCE = 100  # they are made one at a time, so this many may be waiting

_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_PLAIN_IN_URL = "%/:?#[]@!$&'()*+,;=~"
_DAY_SECONDS = 86_400


class ChannelList:
    """Makes one list at a time, since anybody may ask for one and its cost grows with the fleet."""

    def __init__(self, viewing: Viewing) -> None:
        self._viewing = viewing
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def answer(self, request: web.Request) -> web.Response:
        if self._waiting >= MAX_LISTS_AT_ONCE:
            raise ViewerError(429, f"too many channel lists are asked for at once: the limit is {MAX_LISTS_AT_ONCE}")
        asked = ListChannelsRequest(
            credential=self._viewing.credential(request),
            namespace=request.query.get("namespace"),
            labels=filter(None, request.query.getall("label", [])),
        )
        base = self._viewing.public_url.rstrip("/") or _origin(request)
        self._waiting += 1
        try:
            async with self._turn:
                entries = await self._entries(asked, base)
        finally:
            self._waiting -= 1
        headers = HEADERS | {"Content-Disposition": 'inline; filename="playlist.m3u"'}
        return web.Response(text="".join(["#EXTM3U\n", *entries]), content_type="audio/x-mpegurl", headers=headers)

    async def _entries(self, asked: ListChannelsRequest, base: str) -> list[str]:
        entries: list[str] = []
        while True:
            page = await self._viewing.renderer.list_channels(asked)
            if page.refusal_status:
                raise ViewerError(page.refusal_status, page.refusal)
            entries += (m3u_entry(channel, base) for channel in page.channels)
            if not page.next_page_token:
                return entries
            asked.page_token = page.next_page_token
            await asyncio.sleep(0)  # a renderer in this process answers without letting other requests in


def m3u_entry(listed: ListedChannel, base: str) -> str:
    """Returns a channel's two lines. `base` is the address of the web port."""
    channel, play = listed.channel, f"{base}/play/{listed.name}"
    title = _one_line(listed.title) or listed.name
    attributes = {
        "tvg-id": channel.id,
        "tvg-chno": channel.number,
        "tvg-logo": quote(channel.logo_url, _PLAIN_IN_URL),
        "group-title": channel.group,
    }
    if listed.HasField("retention"):
        attributes["catchup"] = "default"
        attributes["catchup-days"] = str(math.ceil(listed.retention.seconds / _DAY_SECONDS))
        attributes["catchup-source"] = with_token(f"{play}?from={{utc}}&to={{utcend}}", listed.credential)
    written = "".join(f' {key}="{_unquoted(_one_line(value))}"' for key, value in attributes.items() if value)
    # Players look for `key="` anywhere in the line, so a title must not hold that either.
    shown = title.replace('="', '= "')
    return f"#EXTINF:-1{written},{shown}\n{with_token(play, listed.credential)}\n"


def _one_line(text: str) -> str:
    return _BREAKS.sub(" ", text).strip()


def _unquoted(text: str) -> str:
    return text.replace('"', "'")


def _origin(request: web.Request) -> str:
    try:
        return quote(str(request.url.origin()), "%/:[]")
    except ValueError:
        raise ViewerError(400, "the Host header is not a host name") from None

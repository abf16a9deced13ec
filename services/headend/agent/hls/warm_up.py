"""Holds back a new stream's list of segments until every player can start from it.

MediaMTX begins to make segments when the first viewer asks, and gives out its list once it has two. A live player is to
start three segments from the end (RFC 8216, section 6.3.3). Chromium's own, given fewer, never shows a frame.
"""

import asyncio
from collections.abc import Awaitable, Callable

from headend.agent.hls.cache import File

_FEWEST_SEGMENTS = 3
_LONGEST_WAIT_SECONDS = 30.0  # for one more keyframe
_PAUSE_SECONDS = 0.1


async def once_playable(fetch: Callable[[], Awaitable[File]]) -> File:
    """Return a playlist from `fetch`, which is called again for as long as it lists too few segments."""
    loop, file = asyncio.get_running_loop(), await fetch()
    deadline = loop.time() + _LONGEST_WAIT_SECONDS
    while 0 < file.body.count(b"#EXTINF:") < _FEWEST_SEGMENTS and loop.time() < deadline:
        await asyncio.sleep(_PAUSE_SECONDS)
        file = await fetch()
    return file

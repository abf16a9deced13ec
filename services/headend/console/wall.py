"""What the wall of thumbnails shows. The pictures themselves come from streamers."""

from headend.console.page_request import Json, PageRequest
from headend.console.search import or_search_problem
from headend.console.stream_search import find_streams
from headend.rpc.tokens import TokenRole
from headend.v1.placement_pb2 import ListStreamHealthRequest
from headend.web.auth_middleware import CALLER
from headend.wire.health import state_name

TILES = 100


async def wall(page_request: PageRequest) -> Json:
    """Returns one page of tiles, each with its stream's state."""
    return await or_search_problem(page_request, _page_of_tiles(page_request), {"tiles": []})


async def _page_of_tiles(page_request: PageRequest) -> Json:
    page = await find_streams(page_request, TILES)
    [answer] = await page_request.try_calls(
        ListStreamHealthRequest(streams=[each.name for each in page.streams], page_size=len(page.streams) or 1)
    )
    health = {each.stream: each for each in (answer.streams if answer else ())}
    tiles = []
    is_viewer = page_request.http[CALLER].role is TokenRole.VIEWER  # who is not told of a play token
    for stream in page.streams:
        its = health.get(stream.name)
        tiles.append(
            {
                "name": stream.name,
                "title": stream.title,
                "state": state_name(its.state) if its else "disabled" if stream.disabled else "unknown",
                "detail": its.detail if its else "",
                "sound_only": bool(its and its.media.audio and not its.media.HasField("video")),
                "needs_link": bool(stream.private or stream.play_token or is_viewer),
            }
        )
    return {"tiles": tiles, "total_size": page.total_size, "next_page_token": page.next_page_token}

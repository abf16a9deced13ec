"""`/watch/NAME`: what a player needs to know of a stream, as JSON."""

from typing import Any

from aiohttp import web

from headend.console.viewer_requests import HEADERS, Viewing, viewer_route, with_token
from headend.v1.clients_pb2 import CLIENT_PURPOSE_PLAYER, LocateClientRequest, LocateClientResponse
from headend.v1.health_pb2 import StreamHealth
from headend.wire.health import health_to_json, state_name


def watch_routes(viewing: Viewing) -> list[web.RouteDef]:
    async def watch(request: web.Request) -> web.Response:
        place = await viewing.locate(request, LocateClientRequest(purpose=CLIENT_PURPOSE_PLAYER))
        return web.json_response(_to_json(request.match_info["name"], place), headers=HEADERS)

    def refuse(status: int, message: str) -> web.Response:
        return web.json_response({"error": message}, status=status, headers=HEADERS)

    return viewer_route("GET", "/watch/{name:.+}", watch, refuse)


def _to_json(name: str, place: LocateClientResponse) -> dict[str, Any]:
    stream, token = place.stream, place.credential
    tracks = health_to_json(StreamHealth(media=stream.media if stream.HasField("media") else None))
    only = {"from": stream.start_time.ToJsonString(), "to": stream.end_time.ToJsonString()}
    return {
        "name": name,
        "title": stream.title,
        "state": state_name(stream.state),
        "cause": stream.cause,
        "cure": stream.cure,
        "video": tracks["video"],
        "audio": tracks["audio"],
        "records": stream.HasField("retention"),
        "retention_seconds": stream.retention.seconds or None,
        "live": not stream.live_refusal,
        "live_refusal": stream.live_refusal,
        "archive": not stream.archive_refusal,
        "archive_refusal": stream.archive_refusal,
        "archive_incomplete": stream.archive_incomplete,
        "range": only if stream.HasField("end_time") else None,
        "token": token,
        "expires": stream.expire_time.ToJsonString() if stream.HasField("expire_time") else None,
        "hls": with_token(url, token) if (url := place.urls.get("hls")) else None,
        "whep": with_token(url, token) if (url := place.urls.get("whep")) else None,
        "view": place.view_url or None,
    }

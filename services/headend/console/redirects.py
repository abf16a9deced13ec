"""The viewers' and encoders' entry points: stable addresses that lead to wherever a stream now is.

A request is checked for its own faults before the stream is looked up, so that those answers tell nothing of a stream.
"""

from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlencode

from aiohttp import web

from headend.console.channel_list import ChannelList
from headend.console.viewer_requests import HEADERS, ViewerError, Viewing, viewer_route, with_token
from headend.console.watch import watch_routes
from headend.links import Range, parse_range, parse_time
from headend.links.ranges import written
from headend.model import bounds
from headend.v1 import clients_pb2 as pb
from headend.v1.clients_pb2 import LocateClientRequest, LocateClientResponse
from headend.v1.health_pb2 import HEALTH_STATE_FAILING

_PLAY_PROTOCOLS = ("hls", "rtsp", "rtmp", "srt")
_PUBLISH_PROTOCOLS = ("rtmp", "rtsp", "srt")


def redirect_routes(viewing: Viewing) -> list[web.RouteDef]:
    return [
        *viewer_route("GET", "/play/{name:.+}", partial(_play, viewing)),
        *viewer_route("GET", "/clip/{name:.+}", partial(_clip, viewing)),
        *viewer_route("GET", "/snapshot/{name:.+}", partial(_snapshot, viewing)),
        *viewer_route("POST", "/whep/{name:.+}", partial(_whep, viewing)),
        *viewer_route("GET", "/publish/{name:.+}", partial(_publish, viewing)),
        *viewer_route("GET", "/playlist.m3u", ChannelList(viewing).answer),
        *watch_routes(viewing),
    ]


async def _play(viewing: Viewing, request: web.Request) -> web.Response:
    protocol = _protocol(request, _PLAY_PROTOCOLS)
    if "from" in request.query or "to" in request.query:
        if protocol not in ("", "hls"):
            raise ViewerError(400, "the archive is played over HLS alone: leave out protocol")
        wanted = _range(request, request.query.get("to"), bounds.MAX_PLAYLIST_RANGE)
        return await _to_archive(viewing, request, "archive.m3u8", wanted, _times(wanted))
    place = await viewing.locate(request, LocateClientRequest(purpose=pb.CLIENT_PURPOSE_LIVE, protocol=protocol))
    if "text/html" in request.headers.get("Accept", ""):  # a person, where a player would try again by itself
        _require_video(place)
    return _to_streamer(place, protocol, _PLAY_PROTOCOLS)


async def _clip(viewing: Viewing, request: web.Request) -> web.Response:
    wanted = _range(request, request.query.get("to", ""), bounds.MAX_DOWNLOAD_RANGE)
    return await _to_archive(viewing, request, "clip.mp4", wanted, _times(wanted))


async def _snapshot(viewing: Viewing, request: web.Request) -> web.Response:
    query = {key: request.query[key] for key in ("width", "thumbnail") if key in request.query}
    if "at" not in request.query:
        place = await viewing.locate(request, LocateClientRequest(purpose=pb.CLIENT_PURPOSE_SNAPSHOT))
        return _to_view(request, place, "snapshot.jpg", query)
    try:
        at, now = parse_time("at", request.query["at"]), datetime.now(UTC)
    except ValueError as error:
        raise ViewerError(400, str(error)) from None
    if at > now:
        raise ViewerError(400, f"at: {written(at)} is in the future, and it is {written(now)}")
    return await _to_archive(viewing, request, "snapshot.jpg", Range(at, at), {"at": _text(at)} | query)


async def _whep(viewing: Viewing, request: web.Request) -> web.Response:
    """A 307 has the client send its offer again. A browser drops `Authorization` then, so the token goes in the URL."""
    place = await viewing.locate(request, LocateClientRequest(purpose=pb.CLIENT_PURPOSE_LIVE, protocol="whep"))
    _require_video(place)
    return _to_streamer(place, "whep", ())


async def _publish(viewing: Viewing, request: web.Request) -> web.Response:
    """The caller's key is passed on for the streamer to check. No key is ever given out here."""
    protocol = _protocol(request, _PUBLISH_PROTOCOLS)
    if (output := request.query.get("output", "1")) not in ("1", "2"):
        raise ViewerError(400, "output must be 1 or 2")
    asked = LocateClientRequest(purpose=pb.CLIENT_PURPOSE_PUBLISH, second_output=output == "2")
    return _to_streamer(await viewing.locate(request, asked), protocol, _PUBLISH_PROTOCOLS)


def _protocol(request: web.Request, offered: tuple[str, ...]) -> str:
    asked = request.query.get("protocol", "").lower()
    if asked and asked not in offered:
        raise ViewerError(400, f"protocol must be one of {', '.join(offered)}")
    return asked


def _range(request: web.Request, end: str | None, longest: timedelta) -> Range:
    try:
        return parse_range(request.query.get("from"), end, datetime.now(UTC), longest)
    except ValueError as error:
        raise ViewerError(400, str(error)) from None


def _times(wanted: Range) -> dict[str, str]:
    return {"from": _text(wanted.start)} | ({"to": _text(wanted.end)} if wanted.end else {})


def _text(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


def _require_video(place: LocateClientResponse) -> None:
    if place.stream.state == HEALTH_STATE_FAILING:
        raise ViewerError(503, f"{place.stream.cause} {place.stream.cure}")


async def _to_archive(
    viewing: Viewing, request: web.Request, file: str, wanted: Range, query: dict[str, str]
) -> web.Response:
    asked = LocateClientRequest(purpose=pb.CLIENT_PURPOSE_ARCHIVE)
    asked.start_time.FromDatetime(wanted.start)
    if wanted.end:
        asked.end_time.FromDatetime(wanted.end)
    return _to_view(request, await viewing.locate(request, asked), file, query)


def _to_view(request: web.Request, place: LocateClientResponse, file: str, query: dict[str, str]) -> web.Response:
    asked = urlencode({"stream": request.match_info["name"]} | query, safe=":")
    return _redirect(with_token(f"{place.view_url}/v1/view/{file}?{asked}", place.credential))


def _to_streamer(place: LocateClientResponse, asked: str, otherwise: tuple[str, ...]) -> web.Response:
    for protocol in [asked] if asked else otherwise:
        if url := place.urls.get(protocol):
            return _redirect(with_token(url, place.credential))
    raise ViewerError(503, f"the streamer that has the stream has no address for {asked or 'it'}")


def _redirect(location: str) -> web.Response:
    return web.Response(status=307, text=f"{location}\n", headers=HEADERS | {"Location": location})

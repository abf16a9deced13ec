"""The viewers' and encoders' entry point: one stable address that leads to wherever a stream now is."""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from aiohttp import web

from headend.rpc.refusal import RefusalError
from headend.v1.renderer_pb2 import LocateStreamRequest, LocateStreamResponse

_PROTOCOLS = {"play": ("hls", "rtsp", "rtmp", "srt"), "publish": ("rtmp", "rtsp", "srt")}
# A stream moves, so no answer may be cached. Players on other sites must be able to follow it.
_HEADERS = {"Cache-Control": "no-store", "Access-Control-Allow-Origin": "*", "X-Content-Type-Options": "nosniff"}


def redirect_routes(locate: Callable[[LocateStreamRequest], Awaitable[LocateStreamResponse]]) -> list[web.RouteDef]:
    async def redirect(request: web.Request) -> web.Response:
        """The caller's `token` is passed on for the streamer to check. No key is ever given out here."""
        purpose, name = request.path.split("/")[1], request.match_info["name"]
        asked = request.query.get("protocol", "").lower()
        if asked and asked not in _PROTOCOLS[purpose]:
            return _text(400, f"protocol must be one of {', '.join(_PROTOCOLS[purpose])}")
        try:
            place = await locate(LocateStreamRequest(name=name, publish=purpose == "publish"))
        except UnicodeError:
            return _text(400, "the stream's name is not valid text")
        except RefusalError as error:
            return _text(error.http_status(otherwise=503), str(error))
        for protocol in [asked] if asked else _PROTOCOLS[purpose]:
            if url := getattr(place, f"{protocol}_url"):
                location = _with_token(url, request.query.get("token", ""))
                return web.Response(status=307, text=f"{location}\n", headers=_HEADERS | {"Location": location})
        return _text(503, f"{place.streamer} has the stream, and no address for {asked or 'it'}")

    return [web.get(f"/{purpose}/{{name:.+}}", redirect) for purpose in _PROTOCOLS]


def _with_token(url: str, token: str) -> str:
    if not token:
        return url
    # SRT has no query of its own: credentials go at the end of the stream id.
    return f"{url}:any:{quote(token, safe='')}" if url.startswith("srt:") else f"{url}?token={quote(token, safe='')}"


def _text(status: int, message: str) -> web.Response:
    return web.Response(status=status, text=f"{message}\n", headers=_HEADERS)

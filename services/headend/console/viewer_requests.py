"""What the viewers' addresses on the web port share: reading a request's token, asking the renderer, and headers."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

from aiohttp import web

from headend.rpc.refusal import RefusalError
from headend.v1.clients_pb2 import (
    ClientCredential,
    ListChannelsRequest,
    ListChannelsResponse,
    LocateClientRequest,
    LocateClientResponse,
)

# A stream moves and an answer depends on the token, so none may be cached. Players on other sites must read them.
HEADERS = {
    "Cache-Control": "no-store",
    "Access-Control-Allow-Origin": "*",
    "Access-Control-Expose-Headers": "Location",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "X-Content-Type-Options": "nosniff",
}
_PREFLIGHT = HEADERS | {
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Range",
    "Access-Control-Max-Age": "86400",
}

Handler = Callable[[web.Request], Awaitable[web.Response]]


class Locator(Protocol):
    """The renderer, in this process or in another."""

    async def locate_client(self, request: LocateClientRequest) -> LocateClientResponse: ...

    async def list_channels(self, request: ListChannelsRequest) -> ListChannelsResponse: ...


class ViewerError(Exception):
    """Turns a viewer away, with an HTTP status and a sentence."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Viewing:
    """Asks the renderer on a client's behalf. With `mutual`, an API token counts only with a client certificate."""

    renderer: Locator
    mutual: bool = False
    public_url: str = ""

    def credential(self, request: web.Request) -> ClientCredential:
        """Returns the `token` parameter, or else a bearer token."""
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        in_query, in_header = request.query.get("token", ""), bearer.strip() if scheme.lower() == "bearer" else ""
        uncertified = self.mutual and not request.get_extra_info("peercert")
        return ClientCredential(text=in_query or in_header, from_header=not in_query, ignore_role=uncertified)

    async def locate(self, request: web.Request, asked: LocateClientRequest) -> LocateClientResponse:
        """Completes `asked` with the request's stream and token, and returns the answer unless it is a refusal."""
        asked.name = request.match_info["name"]
        asked.credential.CopyFrom(self.credential(request))
        place = await self.renderer.locate_client(asked)
        if place.refusal_status:
            raise ViewerError(place.refusal_status, place.refusal)
        return place


def text_answer(status: int, message: str) -> web.Response:
    return web.Response(status=status, text=f"{message}\n", headers=HEADERS)


def viewer_route(
    method: str, path: str, handler: Handler, refuse: Callable[[int, str], web.Response] = text_answer
) -> list[web.RouteDef]:
    """Returns a route whose errors `refuse` words, and the route of its CORS preflight."""

    async def answer(request: web.Request) -> web.Response:
        try:
            return await handler(request)
        except UnicodeError:
            return refuse(400, "the address or the token is not valid text")
        except ViewerError as error:
            return refuse(error.status, str(error))
        except RefusalError as error:
            return refuse(error.http_status(otherwise=503), str(error))

    async def preflight(_: web.Request) -> web.Response:
        accepted = {"Accept-Post": "application/sdp"} if method == "POST" else {}
        return web.Response(status=204, headers=_PREFLIGHT | accepted | {"Access-Control-Allow-Methods": method})

    return [web.route(method, path, answer), web.options(path, preflight)]


def with_token(url: str, token: str) -> str:
    if not token:
        return url
    # SRT has no query of its own: credentials go at the end of the stream id.
    separator = ":any:" if url.startswith("srt:") else "&token=" if "?" in url else "?token="
    return f"{url}{separator}{quote(token, safe='')}"

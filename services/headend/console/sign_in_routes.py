"""The routes of a sign-in. They stand apart from its steps, whose libraries only a console with a provider loads."""

from contextlib import suppress
from typing import TYPE_CHECKING

import grpc
from aiohttp import web
from yarl import URL

from headend.console.page_request import Json
from headend.rpc.refusal import RefusalError, invalid

if TYPE_CHECKING:
    from headend.console.sign_in import SignIn


def sign_in_routes(sign_in: "SignIn | None") -> list[web.RouteDef]:
    """Returns the routes. Without a provider they say that there is none."""

    async def describe(_: web.Request) -> web.Response:
        return web.json_response({"provider": URL(sign_in.provider.settings.issuer).host if sign_in else ""})

    def route(name: str) -> web.RouteDef:
        async def handle(request: web.Request) -> web.Response:
            try:
                if sign_in is None:
                    raise RefusalError(grpc.StatusCode.NOT_FOUND, "this console was started without --oidc")
                # The middleware has checked that the origin is this server. Behind a proxy, only it has the scheme.
                home = f"{request.headers.get('Origin') or request.url.origin()}/"
                steps = {"begin": sign_in.begin, "finish": sign_in.finish, "renew": sign_in.renew, "end": sign_in.end}
                return web.json_response(await steps[name](await _sent(request), home))
            except RefusalError as error:
                return web.Response(status=error.http_status(otherwise=502), text=f"{error}\n")

        return web.post(f"/console/api/sign-in/{name}", handle)

    return [web.get("/console/api/sign-in", describe), *map(route, ("begin", "finish", "renew", "end"))]


async def _sent(request: web.Request) -> Json:
    with suppress(ValueError, LookupError, RecursionError):
        if isinstance(sent := await request.json(), dict):
            return sent
    raise invalid("body", "must be a JSON object")

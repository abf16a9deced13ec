"""What every web request passes through. `headend.rpc.access` says who may have which route."""

from contextlib import nullcontext, suppress

import grpc
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from headend.rpc.access import ANONYMOUS, ANYONE, Caller, require, rule_for
from headend.rpc.keyring import Keyring
from headend.rpc.loopback import is_loopback
from headend.rpc.refusal import RefusalError

CALLER = web.RequestKey("caller", Caller)

_STATUSES = {grpc.StatusCode.UNAUTHENTICATED: 401, grpc.StatusCode.UNAVAILABLE: 503}


def route_name(route: web.AbstractRoute) -> str:
    """As the table of rules has it."""
    return f"{'GET' if route.method == 'HEAD' else route.method} {route.resource.canonical if route.resource else ''}"


def guarding(keyring: Keyring, own_host: str, *, mutual: bool) -> Middleware:
    """A handler finds who asks in `request[CALLER]`. With `mutual`, no client certificate means anonymous."""

    def identify(request: web.Request) -> Caller:
        if mutual and not request.get_extra_info("peercert"):
            raise _forbidden("this route needs a client certificate")
        if not keyring.required and _is_foreign(request, own_host):
            raise _forbidden("without tokens, this route answers only at the server's own address")
        return keyring.identify(request.headers.get("Authorization", ""))

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.http_exception is not None:
            raise request.match_info.http_exception
        rule, caller = rule_for(route_name(request.match_info.route)), ANONYMOUS
        try:
            # A player may send its play token as a bearer token.
            with suppress(RefusalError) if rule is ANYONE else nullcontext():
                caller = identify(request)
            require(rule, caller)
        except RefusalError as error:
            status = _STATUSES.get(error.code, 403)
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return web.Response(status=status, text=f"{error}\n", headers=headers)
        request[CALLER] = caller
        return await handler(request)

    return guard


def _is_foreign(request: web.Request, own_host: str) -> bool:
    """Any page in an operator's browser can reach loopback, under its own site's name or with its own `Origin`."""
    try:
        host = request.url.host or ""
    except ValueError:
        return True
    ours = is_loopback(host) or host in (own_host.lower(), request.get_extra_info("sockname", ("",))[0])
    origin = request.headers.get("Origin")
    return not ours or (origin is not None and origin.partition("://")[2] != request.host)


def _forbidden(message: str) -> RefusalError:
    return RefusalError(grpc.StatusCode.PERMISSION_DENIED, message)

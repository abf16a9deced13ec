"""What every web request passes through. `headend.access.rules` says who may have which route."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

import grpc
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from headend.access.callers import CURRENT_CALLER
from headend.access.keyring import Keyring
from headend.access.rules import ANONYMOUS, ANYONE, TRUSTED, Caller, require, rule_for
from headend.rpc.refusal import RefusalError, denied
from headend.web.origins import is_console, why_foreign

CALLER = web.RequestKey("caller", Caller)

Identify = Callable[[str], Awaitable[Caller]]  # from the value of an `Authorization` header

# The other open routes do not ask who calls, which can take a call to inventory.
_TELL_READERS_MORE = ("GET /healthz",)


def route_name(route: web.AbstractRoute) -> str:
    """Return the route's key in the table of rules."""
    return f"{'GET' if route.method == 'HEAD' else route.method} {route.resource.canonical if route.resource else ''}"


def _authorization(request: web.Request) -> str:
    """Return the `Authorization` header, or make one of a token that is where senders of events put it.

    Only posting events takes a token in the address, since addresses reach logs and a browser's history.
    """
    if (header := request.headers.get("Authorization", "")) or route_name(request.match_info.route) != "POST /events":
        return header
    query = request.query
    if token := request.headers.get("aeg-sas-key") or query.get("aeg-sas-key") or query.get("access_token"):
        return f"Bearer {token.replace(' ', '+')}"  # a token has no spaces, and a query turns `+` into one
    if "aeg-sas-token" in request.headers:  # checking it takes the key itself, of which only a hash is kept
        raise RefusalError(grpc.StatusCode.UNAUTHENTICATED, "aeg-sas-token is not accepted: send a token as the key")
    return ""


def by_keyring(keyring: Keyring) -> Identify:
    """Identify callers with this process's own keyring, as opposed to asking inventory."""

    async def identify(authorization: str) -> Caller:
        await keyring.prepare(authorization)
        return keyring.identify(authorization)

    return identify


def auth_middleware(identify: Identify, own_hosts: Collection[str], *, mutual: bool) -> Middleware:
    """Make the middleware that checks each request against its route's rule.

    A handler finds the caller in `request[CALLER]`. With `mutual`, a request without a client certificate is anonymous.
    """

    async def caller_of(request: web.Request) -> Caller:
        if mutual and not request.get_extra_info("peercert"):
            raise denied("this route needs a client certificate")
        caller = await identify(_authorization(request))
        if caller == TRUSTED and (why := why_foreign(request, own_hosts)):
            raise denied(why)
        return caller

    @web.middleware
    async def authorize(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.http_exception is not None:
            raise request.match_info.http_exception
        route = route_name(request.match_info.route)
        rule, caller = rule_for(route), ANONYMOUS
        try:
            if is_console(request) and (why := why_foreign(request, own_hosts)):
                raise denied(why)
            if rule is not ANYONE:
                caller = await caller_of(request)
            elif route in _TELL_READERS_MORE:
                with suppress(RefusalError):
                    caller = await caller_of(request)
            require(rule, caller)
        except RefusalError as error:
            status = error.http_status(otherwise=403)
            headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return web.Response(status=status, text=f"{error}\n", headers=headers)
        request[CALLER] = caller
        CURRENT_CALLER.set(caller)
        return await handler(request)

    return authorize

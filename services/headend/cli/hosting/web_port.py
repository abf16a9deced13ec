"""The web port: its socket, its routes, and what guards them."""

import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Protocol, runtime_checkable

from aiohttp import web

from headend.cli.exits import CommandError
from headend.cli.flags.ports import DEFAULT_HTTP
from headend.cli.flags.security import Security
from headend.cli.flags.serving import Hosting
from headend.console.embed import embed_routes
from headend.console.redirects import redirect_routes
from headend.console.service import Console
from headend.console.viewer_requests import Locator, Viewing
from headend.rpc.loopback import host_of
from headend.serving.service import Service
from headend.telemetry.scraping import metrics_routes
from headend.web.auth_middleware import Identify, auth_middleware
from headend.web.health import Checked, health_routes
from headend.web.limits import MAX_BODY_BYTES, MAX_LINE_BYTES, limits_middleware
from headend.web.origins import add_console_headers


@runtime_checkable
class _HasRoutes(Protocol):
    """A service that also answers on the web port."""

    def routes(self) -> list[web.RouteDef]: ...


class WebPort:
    """Binds the web port at once, so that the services can be told its URL, and answers on it from `serve` on."""

    def __init__(self, hosting: Hosting, security: Security, stack: AsyncExitStack) -> None:
        self._tls = security.tls.web_context if security.tls else None
        self._stack = stack
        name, _, port = (hosting.http or DEFAULT_HTTP).rpartition(":")
        try:
            self._socket = _bound(name, int(port))
        except OSError as error:
            if hosting.http:
                raise CommandError(f"cannot listen on {hosting.http}: {error.strerror}") from None
            self._socket = _bound(name, 0)
        stack.callback(self._socket.close)
        self.url = f"{'https' if self._tls else 'http'}://{name}:{self._socket.getsockname()[1]}"

    async def serve(self, app: web.Application) -> None:
        runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=2, max_line_size=MAX_LINE_BYTES, max_field_size=MAX_LINE_BYTES
        )
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.SockSite(runner, self._socket, ssl_context=self._tls).start()


def _bound(name: str, port: int) -> socket.socket:
    return socket.create_server((name.strip("[]"), port), family=socket.AF_INET6 if ":" in name else socket.AF_INET)


def web_routes(
    services: Sequence[Service],
    console: Console | None = None,
    hosting: Hosting | None = None,
    checked: Sequence[Checked] = (),
) -> list[web.RouteDef]:
    """Collect the routes of everything in this process. Each needs a line in `headend.access.rules.RULES`.

    `checked` gives the health, if the services do not give it themselves.
    """
    from headend.renderer.service import Renderer

    def for_viewers(renderer: Locator) -> list[web.RouteDef]:
        flags = hosting or Hosting()
        return redirect_routes(Viewing(renderer, flags.tls_client_ca is not None, flags.public_url)) + embed_routes()

    if console and not services:
        return [*health_routes([console, *checked]), *metrics_routes([]), *for_viewers(console), *console.routes()]
    routes = health_routes(checked or services) + metrics_routes(services)
    for part in (*services, console):
        if isinstance(part, Renderer):
            routes += for_viewers(part)
        elif isinstance(part, _HasRoutes):
            routes += part.routes()
    return routes


def web_app(hosting: Hosting, identify: Identify, routes: Sequence[web.RouteDef]) -> web.Application:
    """Build the application, with the limits and the access check in front of every route."""
    own_hosts = {host_of(hosting.http or DEFAULT_HTTP).lower(), *hosting.host_names} - {"0.0.0.0", "::"}
    authorize = auth_middleware(identify, own_hosts, mutual=hosting.tls_client_ca is not None)
    app = web.Application(middlewares=[limits_middleware(), authorize], client_max_size=MAX_BODY_BYTES)
    app.on_response_prepare.append(add_console_headers)
    app.add_routes(routes)
    return app

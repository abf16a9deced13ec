"""The web console: its files, and the routes that its pages call. It keeps no state and no token of a user."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, cast

import grpc
from aiohttp import web
from google.protobuf.message import Message

from headend.access.keyring import caller_from
from headend.access.rules import ANONYMOUS, RULES, TRUSTED, Caller
from headend.console import alerts, edits, imports, links, operations, proposals, rotation, streamers, streams
from headend.console.audit import audit
from headend.console.page_request import Json, PageRequest, json_handler
from headend.console.sign_in_routes import sign_in_routes
from headend.console.source_test import try_source
from headend.console.uptime import uptime, uptime_csv
from headend.console.wall import wall
from headend.rpc.refusal import RefusalError, denied, unavailable
from headend.rpc.upstream import Upstream
from headend.serving.service import Health
from headend.v1.clients_pb2 import ListChannelsRequest, ListChannelsResponse, LocateClientRequest, LocateClientResponse
from headend.v1.inventory_pb2 import GetCallerRequest
from headend.web.auth_middleware import CALLER

if TYPE_CHECKING:
    from headend.console.sign_in import SignIn

_PAGES = Path(__file__).with_name("pages")
_IDENTIFY_SECONDS = 3.0


async def _caller(page_request: PageRequest) -> Json:
    """Returns who calls, and the routes that they may use, by which the pages choose what to offer."""
    caller, prefix = page_request.http[CALLER], " /console/api/"
    routes = [route.partition(prefix)[2] for route, rule in RULES.items() if prefix in route and rule.allows(caller)]
    return await page_request.call_as_json(GetCallerRequest()) | {"routes": routes}


_READS = {
    "caller": _caller,
    "fleet": streamers.fleet,
    "streamer": streamers.streamer,
    "assignments": streamers.assignments,
    "streams": streams.streams,
    "stream": streams.stream,
    "timeline": streams.timeline,
    "wall": wall,
    "unmet": streams.unmet,
    "uptime": uptime,
    "uptime-csv": uptime_csv,
    "alerts": alerts.alerts,
    "audit": audit,
    "operations": operations.operations,
    "operation": operations.operation,
}
_WRITES: dict[str, Callable[[PageRequest], Awaitable[Json]]] = {
    "preview": partial(proposals.preview, edits.propose),
    "save": partial(proposals.save, edits.propose),
    "preview-import": partial(proposals.preview, imports.propose),
    "save-import": partial(proposals.save, imports.propose),
    "cancel": operations.cancel,
    "link": links.link,
    "rotate-keys": rotation.rotate_keys,
    "test-source": try_source,
}


class Console:
    """The console as a service.

    `redirect_token` locates streams for viewers, who have no token. `exposed` says that the port is reachable beyond
    loopback.
    """

    name = "console"

    def __init__(self, upstream: Upstream, *, redirect_token: str = "", exposed: bool = False) -> None:
        self._upstream = upstream
        self._for_viewers = redirect_token and f"Bearer {redirect_token}"
        self._exposed = exposed
        self.sign_in: SignIn | None = None  # set before `routes`, if there is a provider

    def health(self) -> Health:
        return Health(ready=True, problems=tuple(f"cannot reach {name}" for name in self._upstream.unreachable()))

    def routes(self) -> list[web.RouteDef]:
        files = {file.name: file for file in _PAGES.iterdir()}

        async def send(request: web.Request) -> web.StreamResponse:
            file = files.get(request.match_info.get("file", "index.html"))
            return web.FileResponse(file) if file else web.Response(status=404, text="there is no such file\n")

        return [
            web.get("/", send),
            web.get("/console/{file}", send),
            *sign_in_routes(self.sign_in),
            *(web.get(f"/console/api/{name}", json_handler(read, self._upstream)) for name, read in _READS.items()),
            *(web.post(f"/console/api/{name}", json_handler(write, self._upstream)) for name, write in _WRITES.items()),
        ]

    async def identify(self, authorization: str) -> Caller:
        """Asks inventory who a token belongs to, for a process that has no keyring.

        Nothing is cached, so a revocation holds at once.
        """
        try:
            answer = await self._upstream.call(GetCallerRequest(), authorization, _IDENTIFY_SECONDS)
        except RefusalError as error:
            if error.code is grpc.StatusCode.UNAUTHENTICATED and not authorization:
                return ANONYMOUS
            raise
        if answer.tokens_required:
            return caller_from(answer.token)
        if self._exposed:
            message = "other machines can reach this console, and its cluster asks for no tokens: see --insecure"
            raise denied(message)
        return TRUSTED

    async def locate_client(self, request: LocateClientRequest) -> LocateClientResponse:
        """Asks the renderer where a stream is, for a viewer or an encoder."""
        return cast(LocateClientResponse, await self._call_for_viewer(request))

    async def list_channels(self, request: ListChannelsRequest) -> ListChannelsResponse:
        return cast(ListChannelsResponse, await self._call_for_viewer(request))

    async def _call_for_viewer(self, request: Message) -> object:
        try:
            return await self._upstream.call(request, self._for_viewers)
        except RefusalError as error:
            if error.code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
                raise unavailable("the console needs a read-only token in --server-token-file") from None
            if error.code is grpc.StatusCode.RESOURCE_EXHAUSTED:  # it is the console that asks too much, not the viewer
                raise unavailable(str(error)) from None
            raise

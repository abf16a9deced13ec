"""Serves locators. The token in the URL is the whole permission, and it is looked up for every file."""

from collections.abc import Callable

from aiohttp import web

from headend.operations.blobstores.registry import Stores
from headend.operations.blobstores.serving import SANDBOX_HEADERS, refusal, serve_blob
from headend.operations.errors import Code, OperationError
from headend.operations.media.packaging import KEY
from headend.operations.storage.locators import with_token
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.records import Locator
from headend.rpc.refusal import RefusalError
from headend.sql.database import DatabaseDownError

_ROUTE = r"/media/{token:[0-9a-f]+}/{file:[a-z0-9][a-z0-9_.-]*}"
_FOR_PLAYERS = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "Content-Range, Date"}


def url_of(public_url: str, locator: Locator, file: str) -> str:
    return f"{public_url}/media/{locator.token}/{file}"


def locator_routes(opened: Callable[[], OperationStore], stores: Stores) -> list[web.RouteDef]:
    """Returns the routes for published media. `opened` raises RefusalError while the store is not ready."""

    async def serve(request: web.Request) -> web.StreamResponse:
        token, file = request.match_info["token"], request.match_info["file"]
        try:
            if (locator := await opened().database.read(lambda sql: with_token(sql, token))) is None:
                raise OperationError(Code.NOT_FOUND, "there is no such locator")
            if file == KEY and locator.key:
                return web.Response(
                    body=locator.key, headers={**_FOR_PLAYERS, **SANDBOX_HEADERS, "Cache-Control": "no-store"}
                )
            blob = stores.folder(locator.folder).blob(file)
        except (RefusalError, DatabaseDownError) as error:
            return refusal(OperationError(Code.UNAVAILABLE, str(error)), _FOR_PLAYERS)
        except OperationError as error:
            return refusal(error, _FOR_PLAYERS)
        return await serve_blob(request, blob, _FOR_PLAYERS)

    return [web.get(_ROUTE, serve), web.options(_ROUTE, _allow_players)]


async def _allow_players(request: web.Request) -> web.Response:
    allowed = {"Access-Control-Allow-Methods": "GET", "Access-Control-Allow-Headers": "*"}
    return web.Response(status=204, headers={**_FOR_PLAYERS, **allowed, "Access-Control-Max-Age": "86400"})

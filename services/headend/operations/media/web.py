"""Serves locators. The token in the URL is the whole permission, and it is looked up for every file."""

import time
from collections.abc import Callable

from aiohttp import web

from headend.operations.blobstores.registry import Stores
from headend.operations.blobstores.serving import ANY_ORIGIN, SANDBOX_HEADERS, allow_any_origin, refusal, serve_blob
from headend.operations.errors import Code, OperationError
from headend.operations.media.segments import KEY
from headend.operations.storage.locators import with_token
from headend.operations.storage.operation_store import OperationStore
from headend.operations.storage.records import Locator
from headend.rpc.refusal import RefusalError
from headend.sql.errors import DatabaseDownError

CACHE_SECONDS = 3_600

_ROUTE = r"/media/{token:[0-9a-f]+}/{file:[a-z0-9][a-z0-9_.-]*}"


def url_of(public_url: str, locator: Locator, file: str) -> str:
    return f"{public_url}/media/{locator.token}/{file}"


def locator_routes(opened: Callable[[], OperationStore], stores: Stores) -> list[web.RouteDef]:
    """Returns the routes for published media. `opened` raises RefusalError while the store is not ready."""

    async def serve(request: web.Request) -> web.StreamResponse:
        token, file = request.match_info["token"], request.match_info["file"]
        try:
            if (locator := await opened().database.read(lambda sql: with_token(sql, token))) is None:
                raise OperationError(Code.NOT_FOUND, "there is no such locator")
            now = time.time()
            if now < (locator.start_time or 0) or (locator.end_time is not None and now >= locator.end_time):
                raise OperationError(Code.FORBIDDEN, "the locator has not begun, or has ended")
            if file == KEY and locator.key:
                return web.Response(
                    body=locator.key, headers={**ANY_ORIGIN, **SANDBOX_HEADERS, "Cache-Control": "no-store"}
                )
            blob = stores.folder(locator.folder).blob(file)
        except (RefusalError, DatabaseDownError) as error:
            return refusal(OperationError(Code.UNAVAILABLE, str(error)), ANY_ORIGIN)
        except OperationError as error:
            return refusal(error, ANY_ORIGIN)
        return await serve_blob(request, blob, {**ANY_ORIGIN, "Cache-Control": _caching(locator, file, now)})

    return [web.get(_ROUTE, serve), web.options(_ROUTE, allow_any_origin)]


def _caching(locator: Locator, file: str, now: float) -> str:
    """Lets a CDN keep a segment, but not past the locator's end.

    It must ask again for a manifest each time, so that a deleted locator starts for nobody.
    """
    if file.endswith((".m3u8", ".mpd")):
        return "public, no-cache"
    seconds = CACHE_SECONDS if locator.end_time is None else min(CACHE_SECONDS, int(locator.end_time - now))
    return f"public, max-age={seconds}, must-revalidate"

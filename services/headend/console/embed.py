"""Serves the player's page for other sites to frame, and the files that it loads.

The page is the same for every name and holds no data, so it tells nobody whether a stream exists. Its files have an
address apart from the console's, which answers only its own site.
"""

from datetime import UTC, datetime
from pathlib import Path

from aiohttp import web

from headend.links import parse_range
from headend.web.origins import PAGE_POLICY

PAGES = Path(__file__).with_name("pages")

_HEADERS = {
    "Access-Control-Allow-Origin": "*",  # a sandboxed frame has no origin of its own
    "Cache-Control": "no-cache",
    "Content-Security-Policy": PAGE_POLICY,
    "Referrer-Policy": "no-referrer",  # the page's address holds a token
    "X-Content-Type-Options": "nosniff",
}


def embed_routes() -> list[web.RouteDef]:
    files = {file.name: file for file in PAGES.iterdir() if file.suffix != ".html"}

    async def page(request: web.Request) -> web.StreamResponse:
        if "from" in request.query or "to" in request.query:
            try:
                parse_range(request.query.get("from"), request.query.get("to"), datetime.now(UTC))
            except ValueError as error:
                return web.Response(status=400, text=f"{error}\n", headers=_HEADERS)
        return web.FileResponse(PAGES / "embed.html", headers=_HEADERS)

    async def send(request: web.Request) -> web.StreamResponse:
        if file := files.get(request.match_info["file"]):
            return web.FileResponse(file, headers=_HEADERS)
        return web.Response(status=404, text="there is no such file\n", headers=_HEADERS)

    return [web.get("/embed/{name:.+}", page), web.get("/player/{file}", send)]

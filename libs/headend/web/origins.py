"""Whether a request comes from the server's own pages, and the headers that keep other sites out of those."""

from collections.abc import Collection

from aiohttp import web

from headend.rpc.loopback import is_loopback

# Video and pictures come from streamers, which may be anywhere. Scripts and styles come from this server alone.
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data: http: https:;"
    " connect-src 'self' http: https:; media-src blob: http: https:; base-uri 'none'; form-action 'none';"
    " require-trusted-types-for 'script'"
)
_HEADERS = {
    "Content-Security-Policy": f"{PAGE_POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_console(request: web.Request) -> bool:
    return request.path == "/" or request.path.startswith("/console/")


def why_foreign(request: web.Request, own_hosts: Collection[str]) -> str:
    """Return why the request seems to come from another site, or an empty string if it does not.

    Any page in a browser can reach loopback, under its site's name or with its own `Origin`.
    """
    try:
        host = request.url.raw_host or ""
    except ValueError:
        return "the Host header is not a host name"
    if not (is_loopback(host) or host in own_hosts or host == request.get_extra_info("sockname", ("",))[0]):
        return "the Host header does not name this server: if it should, start the server with --allowed-hosts NAME"
    origin = request.headers.get("Origin")
    # A link from a chat or an alert may open the page, which holds no data.
    opens_page = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    from_elsewhere = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not opens_page
    if from_elsewhere or (origin is not None and origin.partition("://")[2] != request.host):
        return "the request comes from another site"
    return ""


async def add_console_headers(request: web.Request, response: web.StreamResponse) -> None:
    if is_console(request):
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = "no-store" if request.path.startswith("/console/api/") else "no-cache"

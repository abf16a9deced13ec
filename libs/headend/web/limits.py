"""What the web port refuses: too many requests from one address, and requests that are too large."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from headend.access.throttle import Rate

REQUESTS_PER_SECOND = 1_000
REQUESTS_BURST = 20_000
MAX_BODY_BYTES = 2**20
MAX_LINE_BYTES = 8_190

# A probe often comes from the same proxy as the viewers, and a refusal would get a healthy process restarted.
_PROBES = ("/healthz", "/livez")


def limits_middleware() -> Middleware:
    rate = Rate(REQUESTS_PER_SECOND, REQUESTS_BURST)

    @web.middleware
    async def limit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path not in _PROBES and not rate.allows(request.remote):
            text = f"too many requests from this address: {rate}\n"
            return web.Response(status=429, text=text, headers={"Retry-After": "1"})
        if (request.content_length or 0) > MAX_BODY_BYTES:
            return web.Response(status=413, text=f"the request is too large: the limit is {MAX_BODY_BYTES:,} bytes\n")
        return await handler(request)

    return limit

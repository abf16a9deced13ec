"""`GET /metrics`, for Prometheus."""

from collections.abc import Sequence

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from headend.telemetry.metrics import measure


def metrics_routes(services: Sequence[object]) -> list[web.RouteDef]:
    async def metrics(_request: web.Request) -> web.Response:
        await measure(services)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    return [web.get("/metrics", metrics)]

"""Health over HTTP, for load balancers, probes and people."""

from collections.abc import Sequence
from typing import Protocol

from aiohttp import web

from headend.access.rules import READERS_IN_OUTAGE
from headend.serving.service import Health
from headend.web.auth_middleware import CALLER


class Checked(Protocol):
    """Anything whose health `/healthz` reports."""

    @property
    def name(self) -> str: ...

    def health(self) -> Health: ...


def health_routes(services: Sequence[Checked]) -> list[web.RouteDef]:
    async def healthz(request: web.Request) -> web.Response:
        """200 while every service in this process can answer, even if degraded, and otherwise 503."""
        healths = {service.name: service.health() for service in services}
        ready = all(health.ready for health in healths.values())
        degraded = any(health.problems for health in healths.values())
        body = {
            "status": "not_ready" if not ready else "degraded" if degraded else "ok",
            "services": {
                name: {"ready": health.ready, "problems": health.problems} for name, health in healths.items()
            },
        }
        if not READERS_IN_OUTAGE.allows(request[CALLER]):
            del body["services"]
        return web.json_response(body, status=200 if ready else 503)

    async def livez(request: web.Request) -> web.Response:
        """200 while the process runs. A standby is alive and not ready, and must not be restarted for it."""
        return web.json_response({"status": "ok"})

    return [web.get("/healthz", healthz), web.get("/livez", livez)]

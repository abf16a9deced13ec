"""One gRPC port for some services, with reflection, health and a graceful end."""

import asyncio
import contextlib
from collections.abc import Sequence

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from headend.access.keyring import Keyring
from headend.rpc.channel import HTTP2_OPTIONS, MAX_MESSAGE_BYTES
from headend.rpc.tls import Tls
from headend.serving.auth_interceptor import AuthInterceptor
from headend.serving.service import Service

DRAIN_SECONDS = 20
_HEALTH_SECONDS = 0.05

_OPTIONS = (
    *HTTP2_OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Otherwise a second server shares the port without a word.
    ("grpc.so_reuseport", 0),
    # A whole fleet opens its watches at once after a restart.
    ("grpc.server.max_pending_requests", 30_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    # Nothing serves channelz, whose records cost memory for each connection.
    ("grpc.enable_channelz", 0),
)


class Server:
    """Serves some services on one gRPC port. It binds the port at once, and answers from `serve` on."""

    def __init__(
        self, services: Sequence[Service], listen: str, *, keyring: Keyring | None = None, tls: Tls | None = None
    ) -> None:
        self._services = services
        self._interceptor = AuthInterceptor(keyring)
        self._server = grpc.aio.server(options=_OPTIONS, interceptors=[self._interceptor])
        self._health = health.aio.HealthServicer()
        for service in services:
            service.register(self._server)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = [*(service.name for service in services), health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self._server)
        try:
            self.port = _bind(self._server, listen, tls)
        except RuntimeError:
            raise OSError(f"cannot listen on {listen}: the port is taken, or the address is not ours") from None

    async def serve(self, stop: asyncio.Event) -> None:
        """Answer calls until `stop` is set, then let those in flight finish. Watches are cut, and resume elsewhere."""
        published: dict[str, bool] = {}
        await self._publish_health(published)
        await self._server.start()
        try:
            while not stop.is_set():
                await asyncio.sleep(_HEALTH_SECONDS)
                await self._publish_health(published)
            await self._health.enter_graceful_shutdown()
            async with asyncio.TaskGroup() as tasks:
                stopping = tasks.create_task(self._server.stop(DRAIN_SECONDS))
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._interceptor.idle.wait(), DRAIN_SECONDS)
                # A handler has returned a moment before its answer has left.
                await asyncio.wait([stopping], timeout=0.25)
                await self._server.stop(None)
        finally:
            await self._server.stop(None)

    async def _publish_health(self, published: dict[str, bool]) -> None:
        ready = {service.name: service.health().ready for service in self._services}
        for name, serving in (ready | {"": all(ready.values())}).items():
            if published.get(name) != serving:
                published[name] = serving
                states = health_pb2.HealthCheckResponse
                await self._health.set(name, states.SERVING if serving else states.NOT_SERVING)


def _bind(server: grpc.aio.Server, listen: str, tls: Tls | None) -> int:
    if tls is None:
        return server.add_insecure_port(listen)
    if tls.key is None or tls.cert is None:
        raise ValueError("a server needs a certificate and its key")
    credentials = grpc.ssl_server_credentials([(tls.key, tls.cert)], tls.ca, require_client_auth=tls.ca is not None)
    return server.add_secure_port(listen, credentials)

"""How the console and operations reach the other services: by flags when they run apart, else within the process."""

import asyncio
import logging
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack

from headend.access.keyring import Keyring
from headend.audit.sender import Send
from headend.cli.exits import CommandError
from headend.cli.flags.options import DefaultAddress
from headend.cli.flags.ports import DEFAULT_HTTP, DEFAULT_LISTEN
from headend.cli.flags.security import Security, upstream_security
from headend.cli.flags.serving import Hosting, Serving
from headend.console.service import Console
from headend.rpc.channel import Target
from headend.rpc.loopback import host_of, is_loopback
from headend.rpc.upstream import Upstream
from headend.serving.server import Server
from headend.serving.service import Service
from headend.tasks.supervision import background

log = logging.getLogger("headend")

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
_CLUSTER = ("inventory", "placement", "renderer")


def remote_console(serving: Serving, stack: AsyncExitStack) -> Console:
    """Build a console that reaches the other services at the addresses in the flags."""
    security = upstream_security(serving, insecure=serving.insecure)
    upstream = _new_upstream(stack)
    for service in (*_CLUSTER, "operations"):
        address = serving.address_of(service)
        security.check_private(address, "--server-tls-ca or --server-tls")
        upstream.connect(service, Target(address, tls=security.tls))
    exposed = not (serving.insecure or is_loopback(host_of(serving.http or DEFAULT_HTTP)))
    return Console(upstream, redirect_token=security.token, exposed=exposed)


def remote_cluster(serving: Serving, admin_token: str, stack: AsyncExitStack) -> Upstream:
    """Connect operations to the other services as an admin, with the process's own token unless given another."""
    security, upstream = upstream_security(serving, insecure=serving.insecure), _new_upstream(stack)
    token = security.token or admin_token
    for service in _CLUSTER:
        if token:
            security.check_private(serving.address_of(service), "--server-tls-ca or --server-tls")
        upstream.connect(service, Target(serving.address_of(service), token, security.tls))
    return upstream


def remote_audit(serving: Serving, admin_token: str, stack: AsyncExitStack) -> Send | None:
    """Return how to send audit records to inventory, or None with a warning. A service runs without them too."""
    try:
        if isinstance(serving.server, DefaultAddress):
            raise CommandError("--server does not name it")
        security = upstream_security(serving, insecure=serving.insecure)
        if token := security.token or admin_token:
            security.check_private(serving.server, "--server-tls-ca or --server-tls")
    except CommandError as error:
        log.warning("this service's audit records do not reach inventory: %s", error)
        return None
    upstream = _new_upstream(stack)
    upstream.connect("inventory", Target(serving.server, token, security.tls))
    return upstream.call


class LocalLinks:
    """Connects the services of `headend up` to each other.

    The links exist first, and connect once the port is known.
    """

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self.cluster = _new_upstream(stack)
        self._for_console = _new_upstream(stack)

    async def connect(
        self, hosting: Hosting, security: Security, port: int, services: Sequence[Service], keyring: Keyring
    ) -> Console:
        """Point the links at this process's own server, and return the console that uses them."""
        if security.tls:
            # A process may be unable to verify its own certificate, and has no client certificate to show itself.
            address = f"unix:{self._stack.enter_context(tempfile.TemporaryDirectory(prefix='headend-'))}/grpc"
            server = Server(services, address, keyring=keyring)
            await self._stack.enter_async_context(background(server.serve(asyncio.Event())))
        else:
            host = (hosting.listen or DEFAULT_LISTEN).rpartition(":")[0]
            address = f"{_LOOPBACK_OF.get(host, host)}:{port}"
        for service in _CLUSTER:
            self.cluster.connect(service, Target(address, security.token))
        for service in (*_CLUSTER, "operations"):
            self._for_console.connect(service, Target(address))
        return Console(self._for_console)


def _new_upstream(stack: AsyncExitStack) -> Upstream:
    upstream = Upstream()
    stack.push_async_callback(upstream.close)
    return upstream

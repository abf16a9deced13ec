"""How the console reaches the other services: by its flags when it runs apart, else within its own process."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import AsyncExitStack

from headend.cli.security import Security, console_security
from headend.cli.serve import DEFAULT_HTTP, DEFAULT_LISTEN, Hosting, Serving
from headend.console.service import Console
from headend.console.upstream import Targets, Upstream
from headend.rpc.channel import Target
from headend.rpc.keyring import Keyring
from headend.rpc.loopback import host_of, is_loopback
from headend.rpc.server import Server
from headend.rpc.service import Service

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


def console_apart(serving: Serving, stack: AsyncExitStack) -> Console:
    security = console_security(serving, insecure=serving.insecure)
    addresses = (serving.server, serving.placement or serving.server, serving.renderer or serving.server)
    for address in addresses:
        security.check_private(address, "--server-tls-ca or --server-tls")
    upstream = _opened(Targets(*(Target(address, tls=security.tls) for address in addresses)), stack)
    exposed = not (serving.insecure or is_loopback(host_of(serving.http or DEFAULT_HTTP)))
    return Console(upstream, redirect_token=security.token, exposed=exposed)


def console_within(
    hosting: Hosting,
    security: Security,
    port: int,
    services: Sequence[Service],
    keyring: Keyring,
    stack: AsyncExitStack,
) -> Console:
    if security.tls:
        # A process may be unable to verify its own certificate, and has no client certificate to show itself.
        address = f"unix:{stack.enter_context(tempfile.TemporaryDirectory(prefix='headend-'))}/grpc"
        serving = asyncio.create_task(Server(services, address, keyring=keyring).serve(asyncio.Event()))
        stack.push_async_callback(asyncio.wait, [serving])
        stack.callback(serving.cancel)
    else:
        host = (hosting.listen or DEFAULT_LISTEN).rpartition(":")[0]
        address = f"{_LOOPBACK_OF.get(host, host)}:{port}"
    return Console(_opened(Targets(*[Target(address)] * 3), stack))


def _opened(targets: Targets, stack: AsyncExitStack) -> Upstream:
    upstream = Upstream(targets)
    stack.push_async_callback(upstream.close)
    return upstream

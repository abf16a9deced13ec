"""Runs services on their ports until a signal comes."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from headend.access.keyring import Keyring
from headend.access.token_feed import LogTokenFeed
from headend.audit.sender import AuditSender, Send
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.flags.log import start_log
from headend.cli.flags.ports import DEFAULT_HTTP, DEFAULT_LISTEN
from headend.cli.flags.security import server_security
from headend.cli.flags.serving import Hosting, ServiceName, Serving
from headend.cli.hosting import assembly
from headend.cli.hosting.log_filters import filter_library_logs
from headend.cli.hosting.memory import Reclaimer, prepare_allocators
from headend.cli.hosting.restarts import Restarting
from headend.cli.hosting.upstreams import LocalLinks, remote_audit, remote_cluster, remote_console
from headend.cli.hosting.web_port import WebPort, web_app, web_routes
from headend.encryption.key_file import KeyFile, KeyFileError
from headend.eventlog.log import LogError
from headend.events.commits import NewerFormatError
from headend.programs.open_files import allow_many_open_files
from headend.rpc.upstream import Upstream
from headend.serving.server import Server
from headend.serving.service import Finishing, Service
from headend.sql.errors import UnusableDatabaseError
from headend.tasks.supervision import background
from headend.telemetry.exporting import TelemetryError, exporting, keep_measuring
from headend.web.auth_middleware import by_keyring
from headend.web.health import Checked

log = logging.getLogger("headend")

# Follows the drain, and the two must stay under the 30 s that supervisors allow.
_CLOSE_SECONDS = 5
# gRPC gives up the interpreter lock several times in each call. While a thread plans or stores, the event loop waits
# this long to get it back each time, and with Python's own 5 ms it would answer some 50 calls a second.
_SWITCH_SECONDS = 0.0002
# Placement can do without these. Where one of them has a process to itself, its supervisor restarts it.
_RESTARTED = ("headend.v1.OperationsService", "headend.v1.RendererService")


def host(hosting: Hosting, names: Sequence[ServiceName]) -> None:
    """Run the named services in this process until SIGTERM or SIGINT."""
    prepare_allocators()
    start_log(hosting.log_format, hosting.log_level)
    filter_library_logs()
    allow_many_open_files()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with exporting(f"headend-{names[0]}" if len(names) == 1 else "headend"):
            asyncio.run(_host(hosting, names))
    except (UnusableDatabaseError, NewerFormatError, LogError, TelemetryError, KeyFileError) as error:
        raise CommandError(str(error), BAD_INPUT) from None


async def _host(hosting: Hosting, names: Sequence[ServiceName]) -> None:
    security, only_console = server_security(hosting), list(names) == [ServiceName.CONSOLE]
    # The console has no RPCs, so it opens a gRPC port, for health checks, only when asked to.
    listen = hosting.listen or ("" if only_console else DEFAULT_LISTEN)
    if listen:
        security.check_listener("--listen", listen, own_tokens=not only_console)
    security.for_web_port.check_listener("--http", hosting.http or DEFAULT_HTTP, own_tokens=not only_console)
    keyring, stop = Keyring(security.token, revocation_timeout=hosting.revocation_timeout), asyncio.Event()
    if hosting.oidc and not (security.token or only_console):
        raise CommandError("--oidc needs --admin-token-file: without tokens, every caller is an admin", BAD_INPUT)
    oidc = None
    if hosting.oidc:
        from headend.cli.hosting.oidc import Oidc  # not at the top, since Authlib and PyJWT are slow to import

        oidc = Oidc(hosting.oidc, with_console=ServiceName.CONSOLE in names)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack, AsyncExitStack() as ports:
        has_pages = not {ServiceName.CONSOLE, ServiceName.OPERATIONS}.isdisjoint(names)
        web_port = WebPort(hosting, security.for_web_port, ports) if hosting.http or has_pages else None
        local = LocalLinks(stack)
        if oidc:
            await oidc.start(keyring, stack)

        def cluster() -> Upstream:
            return remote_cluster(hosting, security.token, stack) if isinstance(hosting, Serving) else local.cluster

        send_audit: Send | None = local.cluster.call
        if isinstance(hosting, Serving) and not {ServiceName.INVENTORY, ServiceName.CONSOLE}.issuperset(names):
            send_audit = remote_audit(hosting, security.token, stack)
        web_url = web_port.url if web_port else ""
        services = [] if only_console else await _services(names, hosting, keyring, cluster, send_audit, web_url, stack)
        runners = [Restarting(each) if len(names) > 1 and each.name in _RESTARTED else each for each in services]
        server = Server(services, listen, keyring=keyring, tls=security.tls) if listen else None
        console = None
        if only_console and isinstance(hosting, Serving):
            console = remote_console(hosting, stack)
        elif server and ServiceName.CONSOLE in names:
            console = await local.connect(hosting, security, server.port, services, keyring)
        if console and oidc:
            console.sign_in = oidc.sign_in
        if web_port:
            identify = console.identify if console and only_console else by_keyring(keyring)
            checked: list[Checked] = [*runners, oidc] if oidc else [*runners]
            await web_port.serve(web_app(hosting, identify, web_routes(services, console, hosting, checked)))
        gc.freeze()  # the modules stay for good, so no collection need walk them
        places = [f"gRPC on {listen.rpartition(':')[0]}:{server.port}"] if server else []
        log.info("%s: %s", ", ".join(names), ", ".join([*places, f"web on {web_url}"] if web_url else places))
        await _run(services, runners, server, stop)


async def _services(
    names: Sequence[ServiceName],
    hosting: Hosting,
    keyring: Keyring,
    cluster: Callable[[], Upstream],
    send_audit: Send | None,
    web_url: str,
    stack: AsyncExitStack,
) -> list[Service]:
    """Build the named services on one event log. Without inventory, the process also follows the tokens in that log."""
    key_file = KeyFile(None if list(names) == [ServiceName.PLACEMENT] else hosting.key_file)
    await stack.enter_async_context(background(key_file.run()))
    events = assembly.open_log(hosting, stack)
    if keyring.required and ServiceName.INVENTORY not in names:
        await stack.enter_async_context(background(LogTokenFeed(events, keyring).run()))
    audit = AuditSender(send_audit)
    await stack.enter_async_context(background(audit.run()))
    makers: dict[ServiceName, Callable[[], Service]] = {
        ServiceName.INVENTORY: lambda: assembly.inventory(hosting, events, keyring, stack, key_file),
        ServiceName.PLACEMENT: lambda: assembly.placement(hosting, events, keyring, audit),
        ServiceName.RENDERER: lambda: assembly.renderer(hosting, events, keyring, web_url, key_file, audit),
        ServiceName.OPERATIONS: lambda: assembly.operations(
            hosting, events, cluster(), web_url, stack, key_file, send_audit
        ),
    }
    return [make() for name, make in makers.items() if name in names]


async def _run(
    services: Sequence[Service], runners: Sequence[Service | Restarting], server: Server | None, stop: asyncio.Event
) -> None:
    """Run the services until `stop` is set, then let them finish and the server drain."""

    async def finish() -> None:
        await stop.wait()
        await asyncio.gather(*(service.finish() for service in services if isinstance(service, Finishing)))

    try:
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(runner.run()) for runner in runners]
            running += map(tasks.create_task, (keep_measuring(services), Reclaimer().run()))
            await asyncio.gather(finish(), *([server.serve(stop)] if server else []))
            _exit_soon()
            for task in running:
                task.cancel()
    except* (UnusableDatabaseError, NewerFormatError) as errors:
        cause: BaseException = errors
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        raise cause from None


def _exit_soon() -> None:
    """Force the exit after a few seconds.

    Python waits for its threads, and one may be in a query that hangs. Every answered write is already stored.
    """
    timer = threading.Timer(_CLOSE_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()

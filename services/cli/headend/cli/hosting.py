"""Wires services to their database, log and ports, and runs them until a signal comes."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from headend.cli.console_links import console_apart, console_within
from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.kafka_flags import kafka_security, refuse_unused
from headend.cli.log_filters import filter_library_logs
from headend.cli.log_flags import start_log
from headend.cli.security import Security, server_security
from headend.cli.serve import DEFAULT_HTTP, DEFAULT_LISTEN, Hosting, ServiceName, Serving
from headend.cli.token_tap import tapped
from headend.console.guard import Identify, by_keyring, guarding
from headend.console.health import health_routes
from headend.console.limits import MAX_BODY_BYTES, MAX_LINE_BYTES, limiting
from headend.console.origins import add_console_headers
from headend.console.redirects import redirect_routes
from headend.console.service import Console
from headend.eventlog.log import EventLog, LogError
from headend.events.commits import NewerFormatError
from headend.rpc.keyring import Keyring
from headend.rpc.loopback import host_of
from headend.rpc.server import Server
from headend.rpc.service import Service
from headend.sql.engine import UnusableDatabaseError
from headend.telemetry.exporting import TelemetryError, exporting, keep_measuring
from headend.telemetry.scraping import metrics_routes

log = logging.getLogger("headend")

# Follows the drain, and the two must stay under the 30 s that supervisors allow.
_CLOSE_SECONDS = 5
# gRPC gives up the interpreter lock several times in each call. While a thread plans or stores, the event loop waits
# this long to get it back each time, and with Python's own 5 ms it would answer some 50 calls a second.
_SWITCH_SECONDS = 0.0002


def host(hosting: Hosting, names: Sequence[ServiceName]) -> None:
    start_log(hosting.log_format, hosting.log_level)
    filter_library_logs()
    # The services hold a great many small objects and almost no cycles, and the default would walk them all too often.
    gc.set_threshold(50_000, 20, 100)
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with exporting(f"headend-{names[0]}" if len(names) == 1 else "headend"):
            asyncio.run(_host(hosting, names))
    except (UnusableDatabaseError, NewerFormatError, LogError, TelemetryError) as error:
        raise CommandError(str(error), BAD_INPUT) from None


async def _host(hosting: Hosting, names: Sequence[ServiceName]) -> None:
    security, only_console = server_security(hosting), list(names) == [ServiceName.CONSOLE]
    # The console has no RPCs, so it opens a gRPC port, for health checks, only when asked to.
    listen = hosting.listen or ("" if only_console else DEFAULT_LISTEN)
    for flag, address in (("--listen", listen), ("--http", hosting.http or DEFAULT_HTTP)):
        if address:
            security.check_listener(flag, address, own_tokens=not only_console)
    keyring, stop = Keyring(security.token), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        services = [] if only_console else _build_all(names, hosting, keyring, stack)
        server = Server(services, listen, keyring=keyring, tls=security.tls) if listen else None
        ports = [f"gRPC on {listen.rpartition(':')[0]}:{server.port}"] if server else []
        console = None
        if only_console and isinstance(hosting, Serving):
            console = console_apart(hosting, stack)
        elif server and ServiceName.CONSOLE in names:
            console = console_within(hosting, security, server.port, services, keyring, stack)
        if hosting.http or console:
            identify = console.identify if console and only_console else by_keyring(keyring)
            app = web_app(hosting, identify, web_routes(services, console))
            ports.append(f"web on {await _open_web(hosting, security, app, stack)}")
        where = ", ".join(ports)
        gc.freeze()  # the modules stay for good, so no collection need walk them
        log.info("%s: %s", ", ".join(names), where)
        try:
            async with asyncio.TaskGroup() as tasks:
                running = [tasks.create_task(service.run()) for service in services]
                running.append(tasks.create_task(keep_measuring(services)))
                await (server.serve(stop) if server else stop.wait())
                _exit_soon()
                for task in running:
                    task.cancel()
        except* (UnusableDatabaseError, NewerFormatError) as errors:
            cause: BaseException = errors
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise cause from None


def _exit_soon() -> None:
    """Python waits for its threads, and one may be in a query that hangs. Every answered write is already stored."""
    timer = threading.Timer(_CLOSE_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


def _data_file(hosting: Hosting, name: str) -> Path:
    # The files hold camera passwords.
    hosting.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = hosting.data.resolve() / name
    path.touch(mode=0o600)
    return path


def _open_log(hosting: Hosting) -> EventLog:
    if hosting.kafka:
        from headend.eventlog.kafka import KafkaLog

        return KafkaLog(hosting.kafka, prefix=hosting.kafka_prefix, security=kafka_security(hosting))
    refuse_unused(hosting)
    from headend.eventlog.sqlite import SqliteLog

    return SqliteLog(_data_file(hosting, "events.db"))


def _build_all(
    names: Sequence[ServiceName], hosting: Hosting, keyring: Keyring, stack: AsyncExitStack
) -> list[Service]:
    events = _open_log(hosting)
    stack.push_async_callback(events.close)
    if keyring.required and ServiceName.INVENTORY not in names:
        events = tapped(events, keyring)
    return [_build(name, hosting, events, keyring, stack) for name in names if name is not ServiceName.CONSOLE]


def _build(name: ServiceName, hosting: Hosting, events: EventLog, keyring: Keyring, stack: AsyncExitStack) -> Service:
    if name is ServiceName.PLACEMENT:
        from headend.placement.service import Placement

        return Placement(
            events, handover_seconds=hosting.handover_timeout.total_seconds(), moves_in_flight=hosting.moves_in_flight
        )
    if name is ServiceName.RENDERER:
        from headend.renderer.service import Renderer

        return Renderer(events, archive_grace=hosting.archive_grace)
    from headend.inventory.liveness import Timeouts
    from headend.inventory.service import Inventory
    from headend.sql.database import Database

    database = Database(hosting.database or _data_file(hosting, "inventory.db"))
    stack.callback(database.close)
    silences = (hosting.signal_lost_after, hosting.offline_after, hosting.mass_offline_after)
    return Inventory(
        database,
        events,
        Timeouts(*(silence.total_seconds() for silence in silences)),
        restored=hosting.restored,
        keyring=keyring,
    )


def web_routes(services: Sequence[Service], console: Console | None = None) -> list[web.RouteDef]:
    """Each needs a line in `headend.rpc.access.RULES`."""
    from headend.renderer.service import Renderer

    if console and not services:
        return [*health_routes([console]), *metrics_routes([]), *redirect_routes(console.locate), *console.routes()]
    routes = health_routes(services) + metrics_routes(services) + (console.routes() if console else [])
    for service in services:
        if isinstance(service, Renderer):
            routes += redirect_routes(service.locate)
    return routes


def web_app(hosting: Hosting, identify: Identify, routes: Sequence[web.RouteDef]) -> web.Application:
    own_hosts = {host_of(hosting.http or DEFAULT_HTTP).lower(), *hosting.host_names} - {"0.0.0.0", "::"}
    guard = guarding(identify, own_hosts, mutual=hosting.tls_client_ca is not None)
    app = web.Application(middlewares=[limiting(), guard], client_max_size=MAX_BODY_BYTES)
    app.on_response_prepare.append(add_console_headers)
    app.add_routes(routes)
    return app


async def _open_web(hosting: Hosting, security: Security, app: web.Application, stack: AsyncExitStack) -> str:
    tls = security.tls.web_context if security.tls else None
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=2, max_line_size=MAX_LINE_BYTES, max_field_size=MAX_LINE_BYTES
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    name, _, port = (hosting.http or DEFAULT_HTTP).rpartition(":")
    try:
        await web.TCPSite(runner, name.strip("[]"), int(port), ssl_context=tls).start()
    except OSError as error:
        if hosting.http:
            raise CommandError(f"cannot listen on {hosting.http}: {error.strerror}") from None
        await web.TCPSite(runner, name, 0, ssl_context=tls).start()
    return f"{'https' if tls else 'http'}://{name}:{runner.addresses[0][1]}"

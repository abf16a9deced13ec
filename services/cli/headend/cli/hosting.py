"""Wires services to their database, log and ports, and runs them until a signal comes."""

import asyncio
import gc
import logging
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from headend.cli.exits import BAD_INPUT, CommandError
from headend.cli.serve import DEFAULT_HTTP, Hosting, ServiceName
from headend.console.health import health_routes
from headend.console.redirects import redirect_routes
from headend.eventlog.log import EventLog, LogError
from headend.events.commits import NewerFormatError
from headend.rpc.channel import open_channel
from headend.rpc.server import Server
from headend.rpc.service import Service
from headend.sql.engine import UnusableDatabaseError

log = logging.getLogger("headend")


def host(hosting: Hosting, names: Sequence[ServiceName]) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    log.setLevel(logging.INFO)
    # The services hold a great many small objects and almost no cycles, and the default would walk them all too often.
    gc.set_threshold(50_000, 20, 100)
    try:
        asyncio.run(_host(hosting, names))
    except (UnusableDatabaseError, NewerFormatError, LogError) as error:
        raise CommandError(str(error), BAD_INPUT) from None


async def _host(hosting: Hosting, names: Sequence[ServiceName]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as stack:
        events = _open_log(hosting)
        stack.push_async_callback(events.close)
        services = [_build(name, hosting, events, stack) for name in names]
        server = Server(services, hosting.listen)
        where = f"gRPC on {hosting.listen.rpartition(':')[0]}:{server.port}"
        if hosting.http or len(names) > 1:
            routes = health_routes(services)
            if ServiceName.RENDERER in names:
                routes += redirect_routes(await stack.enter_async_context(open_channel(server.own_target)))
            where += f", web on http://{await _open_web(hosting, routes, stack)}"
        log.info("%s: %s", ", ".join(names), where)
        try:
            async with asyncio.TaskGroup() as tasks:
                running = [tasks.create_task(service.run()) for service in services]
                await server.serve(stop)
                for task in running:
                    task.cancel()
        except* (UnusableDatabaseError, NewerFormatError) as errors:
            cause: BaseException = errors
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            raise cause from None


def _data_file(hosting: Hosting, name: str) -> Path:
    # The files hold camera passwords.
    hosting.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = hosting.data.resolve() / name
    path.touch(mode=0o600)
    return path


def _open_log(hosting: Hosting) -> EventLog:
    if hosting.kafka:
        from headend.eventlog.kafka import KafkaLog

        return KafkaLog(hosting.kafka, prefix=hosting.kafka_prefix)
    from headend.eventlog.sqlite import SqliteLog

    return SqliteLog(_data_file(hosting, "events.db"))


def _build(name: ServiceName, hosting: Hosting, events: EventLog, stack: AsyncExitStack) -> Service:
    if name is ServiceName.PLACEMENT:
        from headend.placement.service import Placement

        return Placement(events, handover_seconds=hosting.handover_timeout.total_seconds())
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
        database, events, Timeouts(*(silence.total_seconds() for silence in silences)), restored=hosting.restored
    )


async def _open_web(hosting: Hosting, routes: Sequence[web.RouteDef], stack: AsyncExitStack) -> str:
    app = web.Application()
    app.add_routes(routes)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    name, _, port = (hosting.http or DEFAULT_HTTP).rpartition(":")
    try:
        await web.TCPSite(runner, name.strip("[]"), int(port)).start()
    except OSError as error:
        if hosting.http:
            raise CommandError(f"cannot listen on {hosting.http}: {error.strerror}") from None
        await web.TCPSite(runner, name, 0).start()
    return f"{name}:{runner.addresses[0][1]}"

"""Servers that ask for tokens, and certificates for them."""

import asyncio
import contextlib
from dataclasses import dataclass, replace

import grpc
import trustme

from headend.access.keyring import Keyring
from headend.access.token_feed import LogTokenFeed
from headend.cli.flags.serving import Hosting
from headend.cli.hosting import assembly
from headend.eventlog.sqlite import SqliteLog
from headend.inventory.heartbeats.liveness import Timeouts
from headend.inventory.service import Inventory
from headend.placement.service import Placement
from headend.renderer.service import Renderer
from headend.rpc.channel import Target, open_channel
from headend.rpc.upstream import Upstream
from headend.serving.server import Server
from headend.sql.database import Database
from headend.tasks.supervision import background
from headend.v1.inventory_pb2 import CreateTokenRequest, JoinRequest
from headend.v1.inventory_pb2_grpc import InventoryServiceStub
from headend.v1.operations_pb2_grpc import OperationsServiceStub
from headend.v1.placement_pb2_grpc import PlacementServiceStub
from headend.v1.renderer_pb2_grpc import RendererServiceStub
from headend.v1.token_pb2 import Token
from tests.support.waiting import eventually

ADMIN = "the-first-admin-token"


class Stubs:
    def __init__(self, channel):
        self.channel = channel
        for stub in (InventoryServiceStub, PlacementServiceStub, RendererServiceStub, OperationsServiceStub):
            vars(self).update(vars(stub(channel)))


@dataclass
class Port:
    target: Target
    services: list
    keyring: Keyring
    stack: contextlib.AsyncExitStack

    def using(self, token):
        channel = open_channel(replace(self.target, token=token))
        self.stack.push_async_callback(channel.close)
        return Stubs(channel)

    async def token(self, role, streamer="", **limits):
        wanted = Token(role=f"TOKEN_ROLE_{role}", streamer=streamer, **limits)
        return await self.using(ADMIN).CreateToken(CreateTokenRequest(token=wanted))

    async def join(self, name, secret):
        joiner = self.using((await self.token("JOIN")).secret)
        return await joiner.Join(JoinRequest(streamer=name, secret=secret))

    async def ready(self):
        await eventually(lambda: all(service.health().ready for service in self.services))
        return self


@contextlib.asynccontextmanager
async def serving(folder, *names, database=None, log="events.db", timeouts=None, keyring=None):
    """What one `headend serve` would run, in the test's own process."""
    keyring, names = keyring or Keyring(ADMIN), names or ("inventory", "placement", "renderer", "operations")
    async with contextlib.AsyncExitStack() as stack:
        events = SqliteLog(folder / log)
        stack.push_async_callback(events.close)
        services = []
        if "inventory" in names:
            database = Database(database or folder / "inventory.db")
            stack.callback(database.close)
            services.append(Inventory(database, events, timeouts or Timeouts(60, 120), keyring=keyring))
        else:
            await stack.enter_async_context(background(LogTokenFeed(events, keyring).run()))
        if "placement" in names:
            services.append(Placement(events, startup_delay_seconds=0))
        if "renderer" in names:
            services.append(Renderer(events, keyring=keyring))
        if "operations" in names:
            services.append(assembly.operations(Hosting(data=folder), events, Upstream(), "http://127.0.0.1:9", stack))
        server = Server(services, "127.0.0.1:0", keyring=keyring)
        work = [server.serve(asyncio.Event()), *(service.run() for service in services)]
        tasks = list(map(asyncio.create_task, work))
        try:
            port = Port(Target(f"127.0.0.1:{server.port}"), services, keyring, stack)
            await port.using("").channel.channel_ready()
            yield port
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def outcome(call):
    """The name of the status of a call, or OK for a watch that gives a message."""
    try:
        await (call.read() if hasattr(call, "read") else call)
    except grpc.aio.AioRpcError as error:
        return error.code().name
    call.cancel()
    return "OK"


def ends_as(code, attempt):
    async def holds():
        return await outcome(attempt()) == code

    return eventually(holds)


def certificates(folder):
    """Writes ca.pem, other-ca.pem, and NAME.pem and NAME.key for `server`, `client` and `stranger`."""
    ours, other = trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca.pem")
    other.cert_pem.write_to_path(folder / "other-ca.pem")
    for name, authority, subject in (("server", ours, "127.0.0.1"), ("client", ours, "c"), ("stranger", other, "s")):
        issued = authority.issue_cert(subject)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder

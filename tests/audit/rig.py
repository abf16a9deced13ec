"""A cluster with tokens, and its audit log."""

import contextlib
from dataclasses import replace

from google.protobuf import descriptor_pool, message_factory

from headend.access.rules import RULES
from headend.rpc.channel import open_channel
from tests.access.rig import ADMIN, Stubs
from tests.support.processes import run_headend, running_up
from tests.support.waiting import eventually

RPCS = {
    path.rpartition("/")[2]: descriptor_pool.Default().FindMethodByName(path[1:].replace("/", "."))
    for path in RULES
    if path.startswith("/headend.")
}


class Person:
    """Calls any RPC by its name, with the fields of its request."""

    def __init__(self, channel, token="", token_id=""):
        self.stubs, self.token, self.id = Stubs(channel), token, token_id

    async def __call__(self, rpc, /, **fields):
        method = RPCS[rpc]
        request = message_factory.GetMessageClass(method.input_type)(**fields)
        call = getattr(self.stubs, rpc)(iter([request]) if method.client_streaming else request)
        return [part async for part in call] if method.server_streaming else await call

    async def records(self, **filters):
        return list((await self("ListAuditRecords", **filters)).records)

    async def record(self, **filters):
        """The one record that matches, once it has arrived."""
        (found,) = await eventually(lambda: self.records(**filters))
        return found


class Cluster:
    def __init__(self, server, stack):
        self.server, self._stack = server, stack
        self.admin = self.using(ADMIN, "bootstrap")

    def using(self, token, token_id=""):
        channel = open_channel(replace(self.server.target, token=token))
        self._stack.push_async_callback(channel.close)
        return Person(channel, token, token_id)

    async def person(self, note, role="ADMIN", **more):
        made = await self.admin("CreateToken", token={"role": f"TOKEN_ROLE_{role}", "note": note, **more})
        return self.using(made.secret, made.token.id)

    async def headend(self, *arguments, token=ADMIN):
        return await run_headend(*arguments, "--server", self.server.address, "--token", token)


@contextlib.asynccontextmanager
async def locked_cluster(folder, *flags):
    (folder / "admin.token").write_text(ADMIN)
    async with (
        running_up(folder, "--admin-token-file", folder / "admin.token", *flags) as server,
        contextlib.AsyncExitStack() as stack,
    ):
        yield Cluster(server, stack)

"""A TCP proxy on loopback for each pair of processes, which can cut, delay or blackhole either direction.

A blackhole holds bytes and closes back, and delivers them when it ends, as TCP's retransmissions would. The proxy's own
kernel still answers TCP keepalives, so only an application's time-outs notice it.
"""

import asyncio
import contextlib
from collections import Counter

from tests.support.ports import free_port

CUT, BLACKHOLE = "cut", "blackhole"


class Network:
    def __init__(self):
        self.connections = Counter()  # accepted so far, by caller and server
        self._servers = {}  # the names of the servers that each caller has a link to
        self._listeners = []
        self._open = {}  # each connection's task, and its caller and server
        self._rules = []  # each is CUT, BLACKHOLE or a delay in seconds, and the pairs of sender and receiver
        self._healed = asyncio.Event()

    async def link(self, caller, server, port):
        """Return a port at which `caller` reaches the port `port` of `server`."""

        def accept(reader, writer):
            self.connections[caller, server] += 1
            task = asyncio.create_task(self._connect(caller, server, port, reader, writer))
            self._open[task] = caller, server
            task.add_done_callback(self._open.pop)
            task.add_done_callback(lambda _: writer.transport.abort())

        self._listeners.append(await asyncio.start_server(accept, "127.0.0.1", own := free_port()))
        self._servers.setdefault(caller, set()).add(server)
        return own

    def peers(self, name):
        callers = {caller for caller, servers in self._servers.items() if name in servers}
        return sorted((callers | self._servers.get(name, set())) - {name})

    def broken(self, one, other):
        """Whether either direction between the two delivers nothing."""
        return bool({CUT, BLACKHOLE} & {*self._effects(one, other), *self._effects(other, one)})

    @contextlib.contextmanager
    def disturbed(self, effect, directions):
        """Apply CUT, BLACKHOLE or a delay to the pairs of sender and receiver. A cut resets their connections."""
        self._rules.append(rule := (effect, frozenset(directions)))
        for task, pair in self._open.items():
            if self._is_cut(*pair):
                task.cancel()
        try:
            yield
        finally:
            self._rules.remove(rule)
            self._healed.set()
            self._healed = asyncio.Event()

    async def close(self):
        for listener in self._listeners:
            listener.close()
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _effects(self, sender, receiver):
        return [effect for effect, directions in self._rules if (sender, receiver) in directions]

    def _is_cut(self, one, other):
        return CUT in self._effects(one, other) or CUT in self._effects(other, one)

    async def _connect(self, caller, server, port, from_caller, to_caller):
        if self._is_cut(caller, server):
            return
        with contextlib.suppress(OSError):
            await self._travel(caller, server)
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            try:
                await asyncio.gather(
                    self._carry(caller, server, from_caller, to_server),
                    self._carry(server, caller, from_server, to_caller),
                )
            finally:
                to_server.transport.abort()

    async def _carry(self, sender, receiver, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 18):
                await self._travel(sender, receiver)
                writer.write(data)
                await writer.drain()
        await self._travel(sender, receiver)
        writer.close()
        with contextlib.suppress(OSError):
            await writer.wait_closed()

    async def _travel(self, sender, receiver):
        while BLACKHOLE in (effects := self._effects(sender, receiver)):
            await self._healed.wait()
        if delay := sum(effect for effect in effects if effect != CUT):
            await asyncio.sleep(delay)
